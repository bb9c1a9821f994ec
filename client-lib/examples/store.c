/*
 * A key-value server, and its client, which calls every server of a list:
 *
 *	store serve PORT
 *	store put ADDRESSES KEY VALUE
 *	store get ADDRESSES KEY
 *	store await ADDRESSES KEY	as get, but waits until somebody puts the key
 *	store stop ADDRESSES
 */
#include <errno.h>
#include <ringpost.h>
#include <search.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEADLINE_MS 60000

/* The handlers' numbers. A request is a key and a NUL; for PUT, the value follows. */
enum {
	PUT,
	GET,
	AWAIT,
	STOP,
	VERBS
};

/* The statuses. */
enum {
	DONE,
	NO_SUCH_KEY,
	BAD_REQUEST,
	NO_ROOM,
	STATUSES
};

/* A copy of the PUT that made it. */
struct item {
	size_t length;
	char key[];
};

struct waiter {
	struct waiter *next;
	struct rp_incoming *request;
	char key[];
};

struct store {
	void *keys; /* a tsearch() tree of the items' keys */
	struct waiter *waiters;
	bool stopped;
};

static int compare(const void *left, const void *right)
{
	return strcmp(left, right);
}

static struct item *item_of(char *key)
{
	return (struct item *)(key - offsetof(struct item, key));
}

static void item_free(void *key)
{
	free(item_of(key));
}

static bool has_key(const struct rp_incoming *request)
{
	return request->length && memchr(request->data, 0, request->length);
}

/* Returns false, and leaves the request open, if the key has no value. */
static bool answer(struct store *store, struct rp_incoming *request, const char *key)
{
	char **found = tfind(key, &store->keys, compare);
	size_t skip = strlen(key) + 1;

	/* A reply over the caller's limit ends the request; one that finds no room does not. */
	if (found) {
		int err = rp_reply(request, DONE, *found + skip, item_of(*found)->length - skip);

		if (err == -ENOBUFS || err == -ENOMEM)
			rp_reply(request, NO_ROOM, NULL, 0);
	}
	return found;
}

/* Answers those who wait for a key that has come, and forgets those who have given up. */
static void review_waiters(struct store *store)
{
	struct waiter **link = &store->waiters, *waiter;

	while ((waiter = *link)) {
		if (rp_wanted(waiter->request)) {
			rp_reply(waiter->request, NO_SUCH_KEY, NULL, 0);
		} else if (!answer(store, waiter->request, waiter->key)) {
			link = &waiter->next;
			continue;
		}
		*link = waiter->next;
		free(waiter);
	}
}

static int32_t put(void *context, struct rp_incoming *request)
{
	struct store *store = context;
	struct item *item;
	char **place;

	if (!has_key(request))
		return BAD_REQUEST;
	item = malloc(sizeof(*item) + request->length);
	if (!item)
		return NO_ROOM;
	item->length = request->length;
	memcpy(item->key, request->data, request->length);
	place = tsearch(item->key, &store->keys, compare);
	if (!place) {
		free(item);
		return NO_ROOM;
	}
	if (*place != item->key)
		item_free(*place);
	*place = item->key;
	review_waiters(store);
	return DONE;
}

/* What a handler returns counts only if it has neither replied nor deferred. */
static int32_t get(void *context, struct rp_incoming *request)
{
	struct store *store = context;
	struct waiter *waiter;

	if (!has_key(request))
		return BAD_REQUEST;
	if (answer(store, request, request->data))
		return DONE;
	if (request->handler != AWAIT)
		return NO_SUCH_KEY;

	review_waiters(store);
	waiter = malloc(sizeof(*waiter) + request->length);
	if (!waiter || rp_defer(request, &waiter->request)) {
		free(waiter);
		return NO_ROOM;
	}
	memcpy(waiter->key, request->data, request->length);
	waiter->next = store->waiters;
	store->waiters = waiter;
	return DONE;
}

static int32_t stop(void *context, struct rp_incoming *request)
{
	(void)request;
	((struct store *)context)->stopped = true;
	return DONE;
}

static int complain(void)
{
	fprintf(stderr, "%s\n", rp_last_error());
	return 1;
}

static int serve(struct rp_client *client, const char *port)
{
	rp_handler *const handlers[VERBS] = { put, get, get, stop };
	struct store store = { 0 };
	struct rp_server *server = NULL;
	int result = rp_serve(client, port, NULL, &server);

	for (uint32_t verb = 0; result >= 0 && verb < VERBS; verb++)
		result = rp_handle(server, verb, handlers[verb], &store);
	while (result >= 0 && !store.stopped) {
		result = rp_dispatch(server, -1);
		/* A caller is kept waiting, and the others can still be served. */
		if (result == -ENOMEM || result == -EMFILE) {
			complain();
			result = 0;
		}
	}
	result = result < 0 ? complain() : 0;

	/* This frees the deferred requests, and their callers get -EPIPE. */
	rp_unserve(server, DEADLINE_MS);
	for (struct waiter *next; store.waiters; store.waiters = next) {
		next = store.waiters->next;
		free(store.waiters);
	}
	tdestroy(store.keys, item_free);
	return result;
}

/* Returns whether it is a failure. */
static bool show(struct rp_caller *caller, const struct rp_result *result)
{
	static const char *const texts[STATUSES] = { "done", "no such key", "bad request",
						     "no room" };
	const char *address = rp_caller_address(caller, result->target);

	if (result->error)
		return complain();
	if (result->length)
		printf("%s: %.*s\n", address, (int)result->length, (const char *)result->data);
	else if (result->status >= 0 && result->status < STATUSES)
		printf("%s: %s\n", address, texts[result->status]);
	return result->status != DONE;
}

static int call(struct rp_client *client, const char *addresses, uint32_t verb, const char *key,
		const char *value)
{
	struct rp_call_options options = { .size = sizeof(options),
					   .target = RP_EVERY_TARGET,
					   .deadline_ms = DEADLINE_MS };
	struct rp_caller *caller;
	struct rp_result result;
	bool failed = false;
	char *request;
	int err, length = asprintf(&request, "%s%c%s", key, 0, value);

	if (length < 0) {
		perror("store");
		return 1;
	}
	err = rp_caller_open(client, addresses, NULL, -1, &caller);
	if (!err)
		err = rp_call_start(caller, verb, request, (size_t)length, &options);
	free(request);
	while (!err && !(err = rp_call_next(caller, RP_ANY_GROUP, &result, -1)))
		failed |= show(caller, &result);
	return err == -ENOENT ? failed : complain();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		int words;
	} commands[VERBS + 1] = {
		{ "put", 5 }, { "get", 4 }, { "await", 4 }, { "stop", 3 }, { "serve", 3 },
	};
	struct rp_client *client;
	uint32_t verb = 0;
	int status;

	while (verb <= VERBS &&
	       (argc != commands[verb].words || strcmp(argv[1], commands[verb].name) != 0))
		verb++;
	if (verb > VERBS) {
		fprintf(stderr,
			"usage: %s serve PORT | put ADDRESSES KEY VALUE | get ADDRESSES KEY |\n"
			"       await ADDRESSES KEY | stop ADDRESSES\n",
			argv[0]);
		return 2;
	}
	if (rp_connect(NULL, &client))
		return complain();
	if (verb == VERBS)
		status = serve(client, argv[2]);
	else
		status = call(client, argv[2], verb, argc > 3 ? argv[3] : "",
			      argc > 4 ? argv[4] : "");
	/* This closes the caller too. */
	rp_disconnect(client);
	return status;
}
