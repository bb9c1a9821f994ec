/* A server with handlers for every need of a test, and calls whose every byte is checked. */
#ifndef SYSTEM_CALLING_H
#define SYSTEM_CALLING_H

#include "system/harness/stream.h"

#define SERVER_OPTIONS(...)                                                                        \
	(&(const struct rp_server_options){ .size = sizeof(struct rp_server_options), __VA_ARGS__ })
#define CALL_OPTIONS(...)                                                                          \
	(&(const struct rp_call_options){ .size = sizeof(struct rp_call_options), __VA_ARGS__ })

enum {
	DO_ECHO = 1,
	DO_RETURN,  /* returns the int32_t that it is given */
	DO_NOTE,    /* checks the next of a numbered series, and returns how many came before */
	DO_HOLD,    /* defers */
	DO_RELEASE, /* echoes all that are held, last first, and returns how many were unwanted */
	DO_NAME,    /* replies with "uid@node" */
	DO_CLOSE
};

static inline void *as_context(uintptr_t number)
{
	return (void *)number; /* NOLINT(performance-no-int-to-ptr) */
}

/* The port is "calls". */
struct rp_server *must_serve(struct rp_client *client, const struct rp_server_options *options);
/* An app with those handlers, which counts their runs. It has its port when this returns. */
struct app *serve_on(struct daemon *daemon, const char *port, const struct user *user,
		     const struct rp_server_options *options);

struct rp_caller *must_reach(struct rp_client *client, const char *addresses,
			     const struct rp_channel_options *options);
/* As a new client of node a, to this user's port "calls" on b. */
struct rp_caller *reach(struct rig *rig);

/* What a call with no data gives. */
int try_call(struct rp_caller *caller, uint32_t handler, int timeout_ms);
/* The status of one, which must succeed. */
int32_t status_of(struct rp_caller *caller, uint32_t handler);
void start_numbered(struct rp_caller *caller, uint32_t handler, uint32_t number, size_t length,
		    const struct rp_call_options *options);
void expect_echo(struct rp_caller *caller, uint32_t number, size_t length);
struct rp_result next_of(struct rp_caller *caller, uint64_t group);
void check_reply(const struct rp_result *result, uint32_t number, size_t length);
/* Collects a result, which must have @error and @flags. */
void expect_failure(struct rp_caller *caller, int error, uint32_t flags);

/*
 * Runs in the background, with calls of all sizes and kinds, some of which are given up. The server
 * fails unless each call that was sent runs exactly once, in order.
 */
struct dialogue {
	struct app *server, *caller;
};

/* Starts the apps whose daemons run on this machine. */
void dialogue_start(struct rig *rig, struct dialogue *dialogue);
void dialogue_await_progress(struct dialogue *dialogue);
void dialogue_finish(struct dialogue *dialogue);

#endif
