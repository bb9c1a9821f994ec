/* What the checks of "ringpostctl doctor" share: what is known of the node, and the findings. */
#ifndef CTL_DOCTOR_FINDINGS_H
#define CTL_DOCTOR_FINDINGS_H

#include "ctl/query.h"

enum level {
	LEVEL_OK,
	LEVEL_NOTE,    /* may well be meant */
	LEVEL_WARNING, /* messages pass, but slowly, not everywhere, or not for long */
	LEVEL_FAILURE, /* jobs on this node would fail */
};

struct doctor {
	const struct invocation *invocation;
	const char *root; /* "", or the directory that stands for / in the RDMA checks */
	uint64_t peers_max;
	int wait_ms;

	/* survey_node() fills these. */
	const char *socket; /* as for struct query */
	json_t *status;	    /* of the running daemon, or NULL */
	json_t *settings;   /* from "ringpostd --describe"; NULL unless the file is valid */
	uid_t uid;	    /* the daemon's */

	bool rdma_usable; /* check_rdma() sets it */
	json_t *findings;
};

/* @remedy is NULL only for LEVEL_OK. */
__attribute__((format(printf, 5, 6))) void doctor_find(struct doctor *doctor, enum level level,
						       const char *check, const char *remedy,
						       const char *format, ...);
/* The causes of the daemon and of queries read "what is wrong; the remedy". */
void doctor_find_cause(struct doctor *doctor, enum level level, const char *check,
		       const char *cause, const char *fallback);
enum level finding_level(const json_t *finding);
void finding_set_level(json_t *finding, enum level level);

/* A member of @object, which may be NULL; "" and 0 if there is none. */
const char *doctor_text(const json_t *object, const char *name);
uint64_t doctor_number(const json_t *object, const char *name);
/* The running daemon's, or else the configuration's, or else "auto". */
const char *doctor_transport(const struct doctor *doctor);
/* How bad it is for this node to be without RDMA. */
enum level doctor_level_without_rdma(const struct doctor *doctor);

#endif
