/* Which keys belong where, and what to say of one that does not. */
#ifndef MAIN_CONFIG_SCHEMA_H
#define MAIN_CONFIG_SCHEMA_H

#include "main/config_tree.h"

enum config_section {
	SECTION_TOP,
	SECTION_RDMA,
	SECTION_MEMORY,
	SECTION_METRICS,
	SECTION_LIMITS,
	SECTION_TENANT
};

/* Whether @node is a mapping. Fails if it is anything else but NULL or empty. */
bool config_mapping(struct config_reader *reader, const struct config_node *node,
		    const char *example);

/* Returns @node if it is a mapping whose keys all belong in @section, each once; or else NULL. */
const struct config_node *config_section(struct config_reader *reader,
					 const struct config_node *node,
					 enum config_section section);

#endif
