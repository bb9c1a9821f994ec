/* Simulated apps, which use the library's own record writer and reader on their arenas. */
#ifndef SIM_APP_H
#define SIM_APP_H

#include "core/channel/channel_handle.h"
#include "ring/reader.h"
#include "ring/writer.h"
#include "sim/memory.h"

#define APPS_MAX 5
/* The note for each of these lies APP_SLOTS further on. */
#define APP_SLOTS 56
#define CONVERSATIONS_MAX 10
/* As many as fit into a real control socket. */
#define FILES_IN_FLIGHT 11
#define FIRST_PID 100
#define MESSAGE_MAX_BYTES (256 * KIB)
#define NOISE_BYTES (2 * MESSAGE_MAX_BYTES)

/* A request, as its caller sees it. */
struct call {
	enum rp_request_type type; /* 0 if there is none */
	uint32_t number, slot;
	bool withdrawn, answered;
	int result;
	uint32_t peer_uid;
	uint64_t local_id;
};

/* One thread of an app. */
struct task {
	struct actor actor;
	struct list node;
	struct app *app;
	uint32_t slot; /* these two say what it waits for */
	_Atomic uint32_t *bell;
	struct call call;
};

/* A request on a control socket. */
struct packet {
	struct list node;
	struct rp_request request;
	struct task *caller; /* NULL once it has had a reply */
	bool begun;
};

/* The file of a local channel, on its way to an app. */
struct sent_file {
	uint32_t number;
	uint64_t local_id;
	bool repeated; /* a daemon's successor has sent it again */
};

enum app_state {
	APP_UNBORN,
	APP_CONNECTING,
	APP_RUNNING,
	APP_DEAD
};

/* Who may open its port, besides its owner. */
enum admission {
	ADMITS_OWNER,
	ADMITS_USER,
	ADMITS_GROUP,
	ADMITS_ALL
};

/* Each listens on one port, which has its name. */
struct app {
	struct world *world;
	struct node *node;
	uint32_t index;
	char name[4];
	struct credentials credentials;
	enum app_state state;
	bool polls;    /* waits through marks, not on futexes */
	bool released; /* plays the first release's library, which has no queues */
	bool hostile, retiring;
	uint64_t stalled_until_ns;

	struct arena *arena;
	struct rp_control_area *control;
	struct rp_bitmap_cursor events;
	uint64_t slots_in_use;
	uint32_t request_count;
	struct list tasks;
	struct task main, poller, collector;
	struct rp_queue_end submissions, completions;

	uint64_t window_bytes;
	enum admission admits;
	uint32_t guest_uid, accepts_most, port_slot;
	bool port_closed;

	/* What the kernel and the descriptor store hold. */
	uint64_t client_id;
	struct list socket;
	struct sent_file files[FILES_IN_FLIGHT]; /* from the daemon, oldest first */
	uint32_t file_count, newest_file;
	bool wake_byte, hung_up, awaits_room;
};

enum side {
	OPENER,
	ACCEPTOR
};

enum party_state {
	PARTY_WAITING,
	PARTY_ASKING,
	PARTY_HOLDING,
	PARTY_GONE
};

/* All but the first leave as soon as they have had their say, or have heard enough. */
enum habit {
	HABIT_POLITE,
	HABIT_CLOSE,
	HABIT_ABORT,
	HABIT_CLOSE_AND_EXIT,
	HABITS
};

/* What a sender is in the middle of. */
enum sending_step {
	SEND_NEXT,
	SEND_WHOLE,
	SEND_PARTS,
	SEND_RESERVE,
	SEND_COMMIT,
	SEND_FLUSH_DELIVERED,
	SEND_FLUSH_CONSUMED
};

/* One app's end of a conversation: a sending thread and a receiving one. */
struct party {
	struct conversation *conversation;
	struct party *other;
	struct app *app;
	char name[24];
	uint32_t planned, size_most, reads_most;
	enum habit habit;
	uint64_t pause_period;

	enum party_state state;
	uint32_t slot;
	uint64_t local_id;
	struct task sender, receiver;
	bool sending, receiving, resting;
	bool refused; /* its last attempt to send was */
	struct rp_end end;
	struct rp_writer writer;
	struct rp_reader reader;
	enum sending_step step;
	size_t done;
	void *reserved;
	struct rp_message message; /* held, if @received is above @released */

	/* What it has done. A flush has said that the first @promised messages were delivered. */
	uint32_t sent, promised, received, released;
	bool held, shut, closed, aborted, killed;
};

struct conversation {
	uint32_t index;
	struct party parties[2];
	uint64_t start_ns, window_bytes;
	bool nowait, asynchronous;
	bool rests;	/* both fall silent halfway, until the world rouses them */
	bool opened;	/* the opener has seen that a listener was found */
	bool disrupted; /* by an admin, or by the loss of a node's state */
};

void app_init(struct app *app, struct node *node, uint32_t index);
void app_exit(struct app *app);
/* From now on it writes rubbish over its arena, and then it exits. */
void app_scribble(struct app *app);
/* Has it close its port. */
void app_retire(struct app *app);
/* Whether no app holds a port or a channel. */
bool apps_idle(struct world *world);
/* The daemon of @node has gone for good, and those that were connected to it exit. */
void apps_lose_daemon(struct node *node);
void app_wake_daemon(struct app *app);
void app_ring(struct app *app, uint32_t slot);
void app_put_slot(struct app *app, uint32_t slot);
/* Where the ring at @chunk_id lies, which must be within a region. */
unsigned char *app_ring_at(struct app *app, uint64_t chunk_id, bool writable);

/* Serves core_ops.client_provide. */
int keeper_provide(void *context, struct client *client);
int keeper_restore(struct node *node, struct client *client);
/* Drops from the store of @node the arenas that no daemon has claimed. */
void keepers_sweep(struct node *node);

/* Both ends can work out what message number @index of the @stream holds. */
struct rp_message noise_message(struct world *world, uint64_t stream, uint32_t index,
				uint32_t size_most);

void task_init(struct task *task, struct app *app, void (*run)(struct actor *actor));
/* Sets its bit in @bell and runs again to look once more; if the bit was set already, sleeps. */
void task_wait(struct task *task, uint32_t slot, _Atomic uint32_t *bell);
/* Claims a slot if @type needs one. The reply wakes @task. */
void task_request(struct task *task, enum rp_request_type type, struct rp_request *request);
/* It has made progress, which no daemon's timer may have caused unless it is @excused. */
void task_carry_on(struct task *task, const char *name, uint64_t pause_period, bool excused);
bool task_take_reply(struct task *task, struct call *call);
void tasks_wake_futex(struct app *app, const _Atomic uint32_t *bell);
/* For the sleepers whose bell a daemon had emptied when it died. */
void tasks_time_out(struct app *app);
void tasks_poll(struct actor *actor);

/* These play the library's side of the queues, for an app that is not @released. */
void queues_init(struct app *app);
void queues_submit(struct app *app, const struct rp_request *request);
/* Takes one completion; false if there is none. */
bool queues_collect(struct app *app);
/* The thread that does so for an app that waits on futexes. */
void queues_run_collector(struct actor *actor);
/* Takes back the request of @task, unless the daemon has begun it. */
void queues_withdraw(struct task *task);
/* Whether the daemon has taken every submission off the queue. */
bool queues_are_empty(const struct app *app);
/* What must hold at any instant, since the daemon may die at any. */
void queues_check(const struct app *app);
/* Serves core_ops.client_send_file. */
bool queues_send_file(struct app *app, uint32_t number, uint64_t local_id);
/* The formats that the library of @app offers. */
uint32_t app_formats(const struct app *app);

void party_init(struct party *party);
void party_rouse(struct party *party);
/* Takes up the channel that @call has given. */
void party_hold(struct party *party, const struct call *call);
void party_leave(struct party *party);
void party_die(struct party *party);
/* One step of each thread. False once it has finished. */
bool party_send(struct party *party);
bool party_receive(struct party *party);
void party_release(struct party *party);

void conversation_init(struct conversation *conversation, uint32_t index, struct app *opener,
		       struct app *listener);
bool conversation_was_short(const struct conversation *conversation);
/* Whether both parties are silent, with all that they said consumed. */
bool conversation_rests(const struct conversation *conversation);
/* Whether each has ended or rests, and every job has ended. */
bool conversations_over(struct world *world);

/* Each fails the run if what @party has been told is not true. Errors are positive. */
void judge_open(struct party *party);
void judge_repeated_open(struct party *party);
void judge_error(struct party *party, int error, const char *call);
void judge_end(struct party *party, int error);
void judge_flush(struct party *party, enum rp_stage stage);

static inline bool conversation_is_local(const struct conversation *conversation)
{
	return conversation->parties[OPENER].app->node == conversation->parties[ACCEPTOR].app->node;
}

#endif
