/*
 * Counts the stream bytes that cross links, for each process and each user, since this daemon
 * started. The counts outlive the channels that carried the bytes, and for a while the process too,
 * so that whoever reads them now and then can account for everything in between.
 */
#ifndef CORE_CHANNEL_TRAFFIC_H
#define CORE_CHANNEL_TRAFFIC_H

#include "core/context.h"

/*
 * So many of the processes that have left are remembered. Their users' counts keep the rest. So
 * many users are remembered, too, of whom no process is.
 */
#define TRAFFIC_DEPARTED_MAX 1024

/* A process or a user has one from its first byte on. */
struct traffic {
	struct tree_entry by_key, by_user; /* users come first, by uid; then processes */
	struct traffic *user;		   /* NULL if it is a user's */
	uint32_t uid, pid;
	uint64_t client_id;
	uint64_t sent_bytes, received_bytes;
	/* How many of its parts can no longer be listed: a process's channels, a user's processes.
	 */
	uint64_t ended;
	struct list departed_node; /* once its client is no more, or a user's last process */
};

struct traffic_records {
	struct tree by_key, by_user;
	struct list departed, departed_users; /* oldest first */
	uint32_t departed_count, departed_user_count;
	uint64_t begun; /* how many processes have been counted */
};

/* NULL without memory. */
struct traffic_records *traffic_records_new(void);
void traffic_records_free(struct traffic_records *records);

/* Sets *@traffic, which was NULL, for this client's process. It stays NULL without memory. */
void traffic_begin(struct core *core, const struct saved_client *client, struct traffic **traffic);
/* Its client counts no more under it. Empties *@traffic, and is harmless if that is empty. */
void traffic_end(struct core *core, struct traffic **traffic);

/* NULL if that user has moved no byte. */
const struct traffic *traffic_of_user(const struct core *core, uint32_t uid);

static inline void traffic_add(struct traffic *process, uint64_t sent, uint64_t received)
{
	process->sent_bytes += sent;
	process->received_bytes += received;
	process->user->sent_bytes += sent;
	process->user->received_bytes += received;
}

#endif
