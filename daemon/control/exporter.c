/*
 * libevent 2.1 neither counts a server's connections nor tells when one ends, and its time-outs
 * start again with each byte. So each connection gets an evhttp of its own, and freeing that ends
 * it, whatever its state. One more, the door, waits for the next connection.
 */
#include "control/exporter.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/host_event.h"
#include "control/metrics.h"
#include "engine/tcp_listener.h"

#define VISITORS_MAX 16
#define REQUEST_MAX_BYTES (8 * KIB)
#define INPUT_MAX_BYTES (2 * REQUEST_MAX_BYTES)
#define REQUEST_MAX_S 3
#define REPLY_MAX_S 30
#define CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct visitor {
	struct exporter *exporter;
	struct list node;
	struct evhttp *http;
	struct evconnlistener *listener; /* belongs to @http */
	struct bufferevent *connection;	 /* too, and is valid only within its callbacks */
	struct event *end;
	size_t input_bytes;
	bool asked;

	struct evhttp_request *request; /* while its text is being written */
	uint64_t cursor;
};

struct exporter {
	const struct admin_setup *setup;
	uint64_t started_ns, rested_ns;
	struct endpoint endpoint; /* of @fd */
	int fd;
	struct cause error;
	struct visitor *door;
	struct list visitors; /* oldest first */
	size_t visitor_count;
	struct event *tick, *turn;
};

static void visitor_destroy(struct visitor *visitor)
{
	if (visitor->http)
		evhttp_free(visitor->http);
	if (visitor->end)
		host_event_free(visitor->end);
	free(visitor);
}

static void visitor_free(struct visitor *visitor)
{
	list_remove(&visitor->node);
	visitor->exporter->visitor_count--;
	visitor_destroy(visitor);
}

static void on_end(evutil_socket_t fd, short what, void *context)
{
	(void)fd;
	(void)what;
	visitor_free(context);
}

static void on_complete(struct evhttp_request *request, void *context)
{
	struct visitor *visitor = context;

	(void)request;
	event_active(visitor->end, 0, 0);
}

/* evhttp's own limits leave out the lines that give the sizes of chunks. */
static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *context)
{
	struct visitor *visitor = context;

	(void)input;
	visitor->input_bytes += change->n_added;
	if (change->n_added && visitor->input_bytes > INPUT_MAX_BYTES)
		event_active(visitor->end, 0, 0);
}

static void schedule_turn(struct exporter *exporter)
{
	struct timeval rest = admin_time_until(exporter->rested_ns);

	if (!evtimer_pending(exporter->turn, NULL))
		evtimer_add(exporter->turn, &rest);
}

static void write_page(struct visitor *visitor)
{
	struct exporter *exporter = visitor->exporter;
	struct evhttp_request *request = visitor->request;
	struct admin_call call = { .setup = exporter->setup,
				   .started_ns = exporter->started_ns,
				   .uid = RP_OWN_UID, /* which no user has */
				   .privileged = exporter->setup->settings->metrics_per_user,
				   .request.id = visitor->cursor };
	int err = metrics_page(&call, evhttp_request_get_output_buffer(request));

	visitor->cursor = call.next;
	if (!err && call.next)
		return;
	visitor->request = NULL;
	if (err) {
		visitor_free(visitor);
		return;
	}
	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", CONTENT_TYPE);
	evhttp_send_reply(request, HTTP_OK, "OK", NULL);
}

static void on_turn(evutil_socket_t fd, short what, void *context)
{
	struct exporter *exporter = context;
	uint64_t start_ns = admin_clock_ns(CLOCK_THREAD_CPUTIME_ID);

	(void)fd;
	(void)what;
	list_for_each(node, &exporter->visitors) {
		struct visitor *visitor = container_of(node, struct visitor, node);

		if (!visitor->request)
			continue;
		write_page(visitor);
		exporter->rested_ns = admin_rested_ns(start_ns);
		schedule_turn(exporter);
		return;
	}
}

static void on_request(struct evhttp_request *request, void *context)
{
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
	struct visitor *visitor = context;

	/* Without I/O, nothing can take the request away before it is answered. */
	bufferevent_disable(visitor->connection, EV_READ);
	if (visitor->input_bytes > INPUT_MAX_BYTES)
		return;
	evhttp_request_set_on_complete_cb(request, on_complete, visitor);
	evhttp_add_header(evhttp_request_get_output_headers(request), "Connection", "close");
	if (visitor->asked || !path || strcmp(path, "/metrics") != 0) {
		evhttp_send_error(request, HTTP_NOTFOUND, "Not Found; see /metrics");
		return;
	}
	evtimer_add(visitor->end, &(struct timeval){ .tv_sec = REPLY_MAX_S });
	visitor->asked = true;
	visitor->request = request;
	schedule_turn(visitor->exporter);
}

/* The oldest that has not asked for the metrics, so that silent ones cannot spoil a scrape. */
static void evict(struct exporter *exporter)
{
	struct visitor *victim = list_first(&exporter->visitors, struct visitor, node);

	list_for_each(node, &exporter->visitors) {
		struct visitor *visitor = container_of(node, struct visitor, node);

		if (!visitor->asked) {
			victim = visitor;
			break;
		}
	}
	visitor_free(victim);
}

static void open_door(struct exporter *exporter);

static struct bufferevent *on_connection(struct event_base *events, void *context)
{
	struct visitor *visitor = context;
	struct exporter *exporter = visitor->exporter;

	evconnlistener_disable(visitor->listener);
	if (exporter->visitor_count == VISITORS_MAX)
		evict(exporter);
	list_append(&exporter->visitors, &visitor->node);
	exporter->visitor_count++;
	exporter->door = NULL;
	open_door(exporter);

	visitor->connection = bufferevent_socket_new(events, -1, 0);
	if (!visitor->connection ||
	    !evbuffer_add_cb(bufferevent_get_input(visitor->connection), on_input, visitor) ||
	    evtimer_add(visitor->end, &(struct timeval){ .tv_sec = REQUEST_MAX_S }))
		event_active(visitor->end, 0, 0);
	return visitor->connection;
}

/* Out of descriptors, the listener stays readable. The next tick lets it try again. */
static void on_accept_error(struct evconnlistener *listener, void *context)
{
	(void)context;
	evconnlistener_disable(listener);
}

static bool door_listen(struct visitor *door, struct event_base *events)
{
	door->listener = evconnlistener_new(events, NULL, NULL, LEV_OPT_CLOSE_ON_EXEC, 0,
					    door->exporter->fd);
	if (!door->listener)
		return false;
	evconnlistener_set_error_cb(door->listener, on_accept_error);
	if (evhttp_bind_listener(door->http, door->listener))
		return true;
	evconnlistener_free(door->listener);
	return false;
}

/* After a failure, the next tick tries again. */
static void open_door(struct exporter *exporter)
{
	struct event_base *events = exporter->setup->host->events;
	struct visitor *door = calloc(1, sizeof(*door));

	if (!door)
		return;
	door->exporter = exporter;
	list_init(&door->node);
	door->http = evhttp_new(events);
	door->end = host_timer_new(exporter->setup->host, on_end, door);
	if (!door->http || !door->end || !door_listen(door, events)) {
		visitor_destroy(door);
		return;
	}
	evhttp_set_allowed_methods(door->http, EVHTTP_REQ_GET);
	evhttp_set_max_headers_size(door->http, REQUEST_MAX_BYTES);
	evhttp_set_max_body_size(door->http, 0);
	evhttp_set_bevcb(door->http, on_connection, door);
	evhttp_set_gencb(door->http, on_request, door);
	exporter->door = door;
}

static void stop_listening(struct exporter *exporter)
{
	list_for_each(node, &exporter->visitors)
		visitor_free(container_of(node, struct visitor, node));
	if (exporter->door)
		visitor_destroy(exporter->door);
	exporter->door = NULL;
	if (exporter->fd >= 0)
		close(exporter->fd);
	exporter->fd = -1;
	exporter->error = (struct cause){ 0 };
}

static void keep_listening(struct exporter *exporter)
{
	struct cause cause = { 0 };

	if (exporter->fd < 0) {
		exporter->fd = tcp_listener_open(&exporter->endpoint, "metrics.listen", &cause);
		if (exporter->fd >= 0)
			cause = (struct cause){ 0 };
		else if (!*exporter->error.text)
			log_error(exporter->setup->host->log, "metrics-failed", "%s", cause.text);
		exporter->error = cause;
	}
	if (exporter->door)
		evconnlistener_enable(exporter->door->listener);
	else if (exporter->fd >= 0)
		open_door(exporter);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
	(void)fd;
	(void)what;
	keep_listening(context);
}

void exporter_configure(struct exporter *exporter)
{
	const struct endpoint *wanted = &exporter->setup->settings->metrics_listen;

	if (wanted->port != exporter->endpoint.port ||
	    strcmp(wanted->host, exporter->endpoint.host) != 0)
		stop_listening(exporter);
	exporter->endpoint = *wanted;
	if (!wanted->port) {
		event_del(exporter->tick);
		return;
	}
	event_add(exporter->tick, &(struct timeval){ .tv_sec = 1 });
	keep_listening(exporter);
}

const char *exporter_error(const struct exporter *exporter)
{
	return exporter->error.text;
}

int exporter_new(const struct admin_setup *setup, uint64_t started_ns, struct exporter **exporter)
{
	struct exporter *fresh = calloc(1, sizeof(*fresh));

	if (!fresh)
		return -ENOMEM;
	fresh->setup = setup;
	fresh->started_ns = started_ns;
	fresh->fd = -1;
	list_init(&fresh->visitors);
	fresh->tick = host_event_new(setup->host, -1, EV_PERSIST, on_tick, fresh);
	fresh->turn = host_timer_new(setup->host, on_turn, fresh);
	if (!fresh->tick || !fresh->turn) {
		exporter_free(fresh);
		return -ENOMEM;
	}
	*exporter = fresh;
	return 0;
}

void exporter_free(struct exporter *exporter)
{
	stop_listening(exporter);
	if (exporter->tick)
		host_event_free(exporter->tick);
	if (exporter->turn)
		host_event_free(exporter->turn);
	free(exporter);
}
