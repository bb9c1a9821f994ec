/*
 * libevent 2.1 neither counts a server's connections nor tells when one ends, and its time-outs
 * start again with each byte. So each connection gets an evhttp of its own, and freeing that ends
 * it, whatever its state. One more, the acceptor, waits for the next connection.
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

#define SCRAPES_MAX 16
#define REQUEST_MAX_BYTES (8 * KIB)
#define INPUT_MAX_BYTES (2 * REQUEST_MAX_BYTES)
#define REQUEST_MAX_S 3
#define REPLY_MAX_S 30
#define CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct scrape {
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
	bool has_heading;
};

struct exporter {
	const struct admin_setup *setup;
	uint64_t started_ns;
	struct admin_pace pace;
	struct endpoint endpoint; /* of @fd */
	int fd;
	struct cause error;
	struct scrape *acceptor;
	struct list scrapes; /* oldest first */
	size_t scrape_count;
	struct event *tick, *turn;
};

static void scrape_destroy(struct scrape *scrape)
{
	if (scrape->http)
		evhttp_free(scrape->http);
	if (scrape->end)
		host_event_free(scrape->end);
	free(scrape);
}

static void scrape_free(struct scrape *scrape)
{
	list_remove(&scrape->node);
	scrape->exporter->scrape_count--;
	scrape_destroy(scrape);
}

static void on_end(evutil_socket_t fd, short what, void *context)
{
	(void)fd;
	(void)what;
	scrape_free(context);
}

static void on_complete(struct evhttp_request *request, void *context)
{
	struct scrape *scrape = context;

	(void)request;
	event_active(scrape->end, 0, 0);
}

/* evhttp's own limits leave out the lines that give the sizes of chunks. */
static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *context)
{
	struct scrape *scrape = context;

	(void)input;
	scrape->input_bytes += change->n_added;
	if (change->n_added && scrape->input_bytes > INPUT_MAX_BYTES)
		event_active(scrape->end, 0, 0);
}

static void schedule_turn(struct exporter *exporter)
{
	struct timeval delay = admin_time_until(exporter->pace.resume_ns);

	if (!evtimer_pending(exporter->turn, NULL))
		evtimer_add(exporter->turn, &delay);
}

static void write_piece(struct scrape *scrape)
{
	struct exporter *exporter = scrape->exporter;
	struct evhttp_request *request = scrape->request;
	struct admin_call call = { .setup = exporter->setup,
				   .started_ns = exporter->started_ns,
				   .uid = RP_OWN_UID, /* which no user has */
				   .privileged = exporter->setup->settings->metrics_per_user,
				   .next = scrape->cursor,
				   .has_heading = scrape->has_heading };
	int err = metrics_write(&call, evhttp_request_get_output_buffer(request));

	scrape->cursor = call.next;
	scrape->has_heading = call.has_heading;
	if (err == -EINPROGRESS)
		return;
	scrape->request = NULL;
	if (err) {
		scrape_free(scrape);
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
	list_for_each(node, &exporter->scrapes) {
		struct scrape *scrape = container_of(node, struct scrape, node);

		if (!scrape->request)
			continue;
		write_piece(scrape);
		admin_pace_count(&exporter->pace, start_ns);
		schedule_turn(exporter);
		return;
	}
}

static void on_request(struct evhttp_request *request, void *context)
{
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
	struct scrape *scrape = context;

	/* Without I/O, nothing can take the request away before it is answered. */
	bufferevent_disable(scrape->connection, EV_READ);
	if (scrape->input_bytes > INPUT_MAX_BYTES)
		return;
	evhttp_request_set_on_complete_cb(request, on_complete, scrape);
	evhttp_add_header(evhttp_request_get_output_headers(request), "Connection", "close");
	if (scrape->asked || !path || strcmp(path, "/metrics") != 0) {
		evhttp_send_error(request, HTTP_NOTFOUND, "Not Found; see /metrics");
		return;
	}
	evtimer_add(scrape->end, &(struct timeval){ .tv_sec = REPLY_MAX_S });
	scrape->asked = true;
	scrape->request = request;
	schedule_turn(scrape->exporter);
}

/* The oldest that has not asked for the metrics, so that silent ones cannot spoil a scrape. */
static void evict(struct exporter *exporter)
{
	struct scrape *victim = list_first(&exporter->scrapes, struct scrape, node);

	list_for_each(node, &exporter->scrapes) {
		struct scrape *scrape = container_of(node, struct scrape, node);

		if (!scrape->asked) {
			victim = scrape;
			break;
		}
	}
	scrape_free(victim);
}

static void acceptor_open(struct exporter *exporter);

static struct bufferevent *on_connection(struct event_base *events, void *context)
{
	struct scrape *scrape = context;
	struct exporter *exporter = scrape->exporter;

	evconnlistener_disable(scrape->listener);
	if (exporter->scrape_count == SCRAPES_MAX)
		evict(exporter);
	list_append(&exporter->scrapes, &scrape->node);
	exporter->scrape_count++;
	exporter->acceptor = NULL;
	acceptor_open(exporter);

	scrape->connection = bufferevent_socket_new(events, -1, 0);
	if (!scrape->connection ||
	    !evbuffer_add_cb(bufferevent_get_input(scrape->connection), on_input, scrape) ||
	    evtimer_add(scrape->end, &(struct timeval){ .tv_sec = REQUEST_MAX_S }))
		event_active(scrape->end, 0, 0);
	return scrape->connection;
}

/* Out of descriptors, the listener stays readable. The next tick lets it try again. */
static void on_accept_error(struct evconnlistener *listener, void *context)
{
	(void)context;
	evconnlistener_disable(listener);
}

static bool acceptor_listen(struct scrape *acceptor, struct event_base *events)
{
	acceptor->listener = evconnlistener_new(events, NULL, NULL, LEV_OPT_CLOSE_ON_EXEC, 0,
						acceptor->exporter->fd);
	if (!acceptor->listener)
		return false;
	evconnlistener_set_error_cb(acceptor->listener, on_accept_error);
	if (evhttp_bind_listener(acceptor->http, acceptor->listener))
		return true;
	evconnlistener_free(acceptor->listener);
	return false;
}

/* After a failure, the next tick tries again. */
static void acceptor_open(struct exporter *exporter)
{
	struct event_base *events = exporter->setup->host->events;
	struct scrape *acceptor = calloc(1, sizeof(*acceptor));

	if (!acceptor)
		return;
	acceptor->exporter = exporter;
	list_init(&acceptor->node);
	acceptor->http = evhttp_new(events);
	acceptor->end = host_timer_new(exporter->setup->host, on_end, acceptor);
	if (!acceptor->http || !acceptor->end || !acceptor_listen(acceptor, events)) {
		scrape_destroy(acceptor);
		return;
	}
	evhttp_set_allowed_methods(acceptor->http, EVHTTP_REQ_GET);
	evhttp_set_max_headers_size(acceptor->http, REQUEST_MAX_BYTES);
	evhttp_set_max_body_size(acceptor->http, 0);
	evhttp_set_bevcb(acceptor->http, on_connection, acceptor);
	evhttp_set_gencb(acceptor->http, on_request, acceptor);
	exporter->acceptor = acceptor;
}

static void stop_listening(struct exporter *exporter)
{
	list_for_each(node, &exporter->scrapes)
		scrape_free(container_of(node, struct scrape, node));
	if (exporter->acceptor)
		scrape_destroy(exporter->acceptor);
	exporter->acceptor = NULL;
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
	if (exporter->acceptor)
		evconnlistener_enable(exporter->acceptor->listener);
	else if (exporter->fd >= 0)
		acceptor_open(exporter);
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
	list_init(&fresh->scrapes);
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
