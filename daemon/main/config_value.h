/*
 * Reads single values. Each function gives @fallback, or leaves its output alone, if @node is NULL
 * or the value is refused.
 */
#ifndef MAIN_CONFIG_VALUE_H
#define MAIN_CONFIG_VALUE_H

#include "main/config_tree.h"

struct config_range {
	uint64_t least, most, fallback;
};

/* Fails with "KEY must be @wanted, not VALUE". */
void config_refuse(struct config_reader *reader, const struct config_node *node,
		   const char *wanted);

/* The text of a scalar, or NULL. @wanted describes it, for the refusal of anything else. */
const char *config_text(struct config_reader *reader, const struct config_node *node,
			const char *wanted);

/* An index into @choices, which ends with NULL. Any letter case will do. */
int config_choice(struct config_reader *reader, const struct config_node *node,
		  const char *const *choices, int fallback);
bool config_boolean(struct config_reader *reader, const struct config_node *node, bool fallback);

uint64_t config_count(struct config_reader *reader, const struct config_node *node,
		      struct config_range range);
uint64_t config_bytes(struct config_reader *reader, const struct config_node *node,
		      struct config_range range);
/* 0 for no cap. */
uint64_t config_bytes_per_s(struct config_reader *reader, const struct config_node *node,
			    uint64_t fallback);
/* Reads seconds. */
uint64_t config_duration_ns(struct config_reader *reader, const struct config_node *node,
			    struct config_range range);

/* A relative path starts from the directory of the configuration file. */
bool config_path(struct config_reader *reader, const struct config_node *node, char *path,
		 size_t size);

/* The id of the user or group that has this name or number. */
uint32_t config_account(struct config_reader *reader, size_t line, const char *name, bool is_group);

#endif
