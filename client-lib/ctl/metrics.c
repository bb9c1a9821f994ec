#include <stdlib.h>

#include "ctl/query.h"

static int fetch_pages(const struct invocation *invocation, json_t *pages)
{
	struct query query = { .socket = invocation->socket, .command = RP_ADMIN_METRICS };

	do {
		json_t *text;
		bool taken;

		query.id = query.next;
		if (query_try(&query))
			return fail("%s", query.cause);
		text = json_object_get(query.answer, "text");
		taken = json_is_string(text) && json_array_append(pages, text) == 0;
		json_decref(query.answer);
		if (!taken || (query.next && query.next <= query.id))
			return fail("cannot join the pages of the metrics");
	} while (query.next);
	return EXIT_SUCCESS;
}

/* All or nothing, since a collector would take a part for the whole. */
static int run_metrics(const struct invocation *invocation)
{
	json_t *pages = json_array();
	int status = fetch_pages(invocation, pages);

	for (size_t i = 0; !status && i < json_array_size(pages); i++)
		fputs(json_string_value(json_array_get(pages, i)), stdout);
	json_decref(pages);
	return status;
}

const struct command command_metrics = {
	.name = "metrics",
	.summary = "Print the daemon's figures as Prometheus text",
	.details =
		"Admins see every user's series, and others only their own. With metrics.listen in\n"
		"its configuration, the daemon also serves this text over HTTP.",
	.run = run_metrics,
};
