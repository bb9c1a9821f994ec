#include "system/harness/calling.h"

struct held {
	struct held *next;
	struct rp_incoming *request;
	size_t length;
	unsigned char data[];
};

struct desk {
	struct app *self;
	struct held *held;
	int32_t notes;
};

static void check_bytes(const void *data, size_t found, uint32_t number, size_t length)
{
	pattern_check(&(struct rp_message){ .data = data, .length = found, .tag = number }, number,
		      length);
}

static void hold(struct desk *desk, struct rp_incoming *request)
{
	struct held *held = malloc(sizeof(*held) + request->length);
	int err;

	EXPECT(held);
	*held = (struct held){ .next = desk->held, .length = request->length };
	memcpy(held->data, request->data, request->length);
	err = rp_defer(request, &held->request);
	if (err) {
		EXPECT_RESULT(err, err == -EPROTO ? err : -EDQUOT);
		free(held);
	} else {
		desk->held = held;
	}
}

static int32_t release(struct desk *desk)
{
	int32_t unwanted = 0;

	for (struct held *held; (held = desk->held); free(held)) {
		desk->held = held->next;
		unwanted += rp_wanted(held->request) == -ECANCELED;
		EXPECT_OK(rp_reply(held->request, 0, held->data, held->length));
	}
	return unwanted;
}

static int32_t attend(void *context, struct rp_incoming *request)
{
	struct desk *desk = context;
	char name[300];
	int err;

	desk->self->count++;
	switch (request->handler) {
	case DO_ECHO:
		err = rp_reply(request, 0, request->data, request->length);
		EXPECT_RESULT(err, err == -EMSGSIZE ? err : 0);
		return -1;
	case DO_RETURN:
		return request->length ? *(const int32_t *)request->data : 0;
	case DO_NOTE:
		check_bytes(request->data, request->length, desk->notes, request->length);
		return desk->notes++;
	case DO_HOLD:
		hold(desk, request);
		return -1;
	case DO_RELEASE:
		return release(desk);
	case DO_NAME:
		snprintf(name, sizeof(name), "%u@%s", request->uid, request->node);
		EXPECT_OK(rp_reply(request, 0, name, strlen(name) + 1));
		return -1;
	default:
		desk->self->stop = true;
		return 0;
	}
}

struct rp_server *must_serve(struct rp_client *client, const struct rp_server_options *options)
{
	struct rp_server *server;

	EXPECT_OK(rp_serve(client, "calls", options, &server));
	return server;
}

static void serve_until_stopped(struct rp_server *server, struct app *self)
{
	app_announce(self, 1);
	while (!self->stop)
		EXPECT_THAT(rp_dispatch(server, -1) >= 0, "rp_dispatch: %s", rp_last_error());
	EXPECT_OK(rp_unserve(server, PATIENCE_MS));
}

struct app *serve_on(struct daemon *daemon, const char *port, const struct user *user,
		     const struct rp_server_options *options)
{
	struct app *app;

	IN_APP(app, daemon->rig, user) {
		struct desk desk = { .self = app };
		struct rp_server *server;

		EXPECT_OK(rp_serve(rig_connect(daemon), port, options, &server));
		for (uint32_t number = DO_ECHO; number <= DO_CLOSE; number++)
			EXPECT_OK(rp_handle(server, number, attend, &desk));
		serve_until_stopped(server, app);
	}
	app_await(app, 1);
	return app;
}

struct rp_caller *must_reach(struct rp_client *client, const char *addresses,
			     const struct rp_channel_options *options)
{
	struct rp_caller *caller;

	EXPECT_OK(rp_caller_open(client, addresses, options, PATIENCE_MS, &caller));
	return caller;
}

struct rp_caller *reach(struct rig *rig)
{
	return must_reach(rig_connect(rig->a), address_of(rig, NULL, "calls"), NULL);
}

int try_call(struct rp_caller *caller, uint32_t handler, int timeout_ms)
{
	return rp_call(caller, handler, NULL, 0, NULL, NULL, timeout_ms);
}

int32_t status_of(struct rp_caller *caller, uint32_t handler)
{
	struct rp_result result;

	EXPECT_OK(rp_call(caller, handler, NULL, 0, NULL, &result, PATIENCE_MS));
	return result.status;
}

static void *numbered(uint32_t number, size_t length)
{
	void *data = malloc(length + 1);

	EXPECT(data);
	pattern_fill(data, length, number);
	return data;
}

void start_numbered(struct rp_caller *caller, uint32_t handler, uint32_t number, size_t length,
		    const struct rp_call_options *options)
{
	void *data = numbered(number, length);

	EXPECT_OK(rp_call_start(caller, handler, data, length, options));
	free(data);
}

void expect_echo(struct rp_caller *caller, uint32_t number, size_t length)
{
	void *data = numbered(number, length);
	struct rp_result result;

	EXPECT_OK(rp_call(caller, DO_ECHO, data, length, NULL, &result, PATIENCE_MS));
	free(data);
	check_reply(&result, number, length);
}

struct rp_result next_of(struct rp_caller *caller, uint64_t group)
{
	struct rp_result result;

	EXPECT_OK(rp_call_next(caller, group, &result, PATIENCE_MS));
	return result;
}

void check_reply(const struct rp_result *result, uint32_t number, size_t length)
{
	EXPECT_OK(result->error);
	EXPECT_NUMBER(result->status, ==, 0);
	check_bytes(result->data, result->length, number, length);
}

void expect_failure(struct rp_caller *caller, int error, uint32_t flags)
{
	struct rp_result result = next_of(caller, RP_ANY_GROUP);

	EXPECT_RESULT(result.error, error);
	EXPECT_NUMBER(result.flags, ==, flags);
	EXPECT_NUMBER(result.length, ==, 0);
}

#define DIALOGUE_WINDOW 24
#define DOOMED_GROUP 1

/* Each call of a dialogue starts with this, and its number decides the rest. */
struct turn {
	uint64_t number;
	unsigned char bytes[];
};

/* What the two ends must agree on: how many calls there were, and which. */
struct tally {
	uint64_t count, digest;
};

struct audit {
	struct app *self;
	uint64_t least; /* of the numbers that may still come */
	struct tally ran;
	struct rp_incoming *deferred;
	uint64_t deferred_number;
};

static void tally_add(struct tally *tally, uint64_t number)
{
	tally->count++;
	tally->digest += scramble(number);
}

static size_t length_of(uint64_t number)
{
	uint64_t dice = scramble(number);

	return (dice >> 8) % (UINT64_C(8) << dice % 14);
}

static void reply_numbered(struct rp_incoming *request, uint64_t number)
{
	void *data = numbered(number, length_of(~number));

	EXPECT_OK(rp_reply(request, 0, data, length_of(~number)));
	free(data);
}

static int32_t audit_turn(void *context, struct rp_incoming *request)
{
	const struct turn *turn = request->data;
	struct audit *audit = context;

	if (audit->deferred)
		reply_numbered(audit->deferred, audit->deferred_number);
	audit->deferred = NULL;
	if (request->handler == DO_CLOSE) {
		EXPECT_OK(rp_reply(request, 0, &audit->ran, sizeof(audit->ran)));
		audit->self->stop = true;
		return 0;
	}
	EXPECT_NUMBER(turn->number, >=, audit->least);
	check_bytes(turn->bytes, request->length - sizeof(*turn), turn->number,
		    length_of(turn->number));
	audit->least = turn->number + 1;
	tally_add(&audit->ran, turn->number);
	audit->self->count++;
	audit->deferred_number = turn->number;
	if (turn->number % 3)
		reply_numbered(request, turn->number);
	else
		EXPECT_OK(rp_defer(request, &audit->deferred));
	return 0;
}

static bool is_one_way(uint64_t number)
{
	return number % 7 == 0;
}

static bool is_hasty(uint64_t number)
{
	return number % 11 == 0;
}

static bool is_doomed(uint64_t number)
{
	return number % 13 == 0;
}

static void turn_start(struct rp_caller *caller, uint64_t number)
{
	size_t length = sizeof(struct turn) + length_of(number);
	struct turn *turn = malloc(length);

	EXPECT(turn);
	turn->number = number;
	pattern_fill(turn->bytes, length_of(number), number);
	EXPECT_OK(rp_call_start(caller, DO_NOTE, turn, length,
				CALL_OPTIONS(.flags = is_one_way(number) ? RP_CALL_ONE_WAY : 0,
					     .deadline_ms = is_hasty(number),
					     .group = is_doomed(number) ? DOOMED_GROUP : 0,
					     .context = as_context(number))));
	free(turn);
	if (is_doomed(number))
		EXPECT_OK(rp_call_cancel(caller, DOOMED_GROUP));
}

static void turn_collect(struct rp_caller *caller, struct tally *sent, struct app *self)
{
	struct rp_result result;
	uint64_t number;

	EXPECT_OK(rp_call_next(caller, RP_ANY_GROUP, &result, -1));
	number = (uintptr_t)result.context;
	if (!(result.flags & RP_RESULT_UNSENT))
		tally_add(sent, number);
	if ((result.error == -ETIMEDOUT && is_hasty(number)) ||
	    (result.error == -ECANCELED && is_doomed(number)))
		return;
	check_reply(&result, number, is_one_way(number) ? 0 : length_of(~number));
	self->count += !is_one_way(number);
}

static void converse(struct rp_caller *caller, struct app *self)
{
	struct tally sent = { 0 };
	struct rp_result ran;
	struct tally theirs;

	for (uint64_t number = 0; number < DIALOGUE_WINDOW || !self->stop; number++) {
		if (number >= DIALOGUE_WINDOW)
			turn_collect(caller, &sent, self);
		turn_start(caller, number);
	}
	EXPECT_OK(rp_call(caller, DO_CLOSE, NULL, 0, NULL, &ran, -1));
	EXPECT_NUMBER(ran.length, ==, sizeof(theirs));
	memcpy(&theirs, ran.data, sizeof(theirs));
	for (int i = 0; i < DIALOGUE_WINDOW; i++)
		turn_collect(caller, &sent, self);
	EXPECT_RESULT(rp_call_next(caller, RP_ANY_GROUP, &ran, 0), -ENOENT);
	EXPECT_NUMBER(theirs.count, ==, sent.count);
	EXPECT_NUMBER(theirs.digest, ==, sent.digest);
	rp_caller_close(caller);
}

void dialogue_start(struct rig *rig, struct dialogue *dialogue)
{
	*dialogue = (struct dialogue){ 0 };
	if (rig->b->pid) {
		IN_APP(dialogue->server, rig, NULL) {
			struct rp_server *server = must_serve(rig_connect(rig->b), NULL);
			struct audit audit = { .self = dialogue->server };

			EXPECT_OK(rp_handle(server, DO_NOTE, audit_turn, &audit));
			EXPECT_OK(rp_handle(server, DO_CLOSE, audit_turn, &audit));
			serve_until_stopped(server, dialogue->server);
		}
	}
	if (rig->a->pid)
		IN_APP(dialogue->caller, rig, NULL)
			converse(reach(rig), dialogue->caller);
	dialogue_await_progress(dialogue);
}

static bool has_passed(struct dialogue *dialogue, struct app *app, uint64_t mark)
{
	if (dialogue->server)
		app_expect_alive(dialogue->server);
	app_expect_alive(app);
	return app->count > mark;
}

void dialogue_await_progress(struct dialogue *dialogue)
{
	struct app *app = dialogue->caller ? dialogue->caller : dialogue->server;
	uint64_t mark = app->count + DIALOGUE_WINDOW;

	WAIT_UNTIL(has_passed(dialogue, app, mark));
}

void dialogue_finish(struct dialogue *dialogue)
{
	if (dialogue->caller) {
		dialogue->caller->stop = true;
		app_join(dialogue->caller);
	}
	if (dialogue->server)
		app_join(dialogue->server);
}
