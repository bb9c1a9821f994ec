#include "release/compat/scene.h"

/* Check shows the test's log only after a failure, and this tells where that was. */
static void announce(const char *verb, const struct site *site)
{
	fprintf(stderr, "%s %s, from %s\n", verb, site->address, site->near->name);
}

static void cast_add(struct cast *cast, const struct scene *scenes)
{
	static unsigned int ports;
	struct rig *rig = cast->site.rig;

	for (const struct scene *scene = scenes; scene->name; scene++) {
		struct site *site = &cast->playing[cast->count].site;

		EXPECT(cast->count < CAST_SCENES);
		*site = cast->site;
		site->port = text(rig, "%s-%u", scene->name, ports++);
		site->address = text(rig, "%s/%s", site->far->name, site->port);
		announce("beginning", site);
		cast->playing[cast->count].scene = scene;
		cast->playing[cast->count++].state = scene->begin(site);
	}
}

struct cast *cast_begin(struct daemon *near, struct daemon *far, const struct scene *scenes)
{
	const struct scene *const lists[] = { channel_scenes, call_scenes, topic_scenes,
					      value_scenes };
	struct cast *cast = rig_alloc(near->rig, sizeof(*cast));

	cast->site = (struct site){ .rig = near->rig, .near = near, .far = far };
	EXPECT_OK(rp_connect(near->socket, &cast->site.near_client));
	EXPECT_OK(rp_connect(far->socket, &cast->site.far_client));
	for (size_t i = 0; i < array_length(lists); i++)
		if (!scenes || scenes == lists[i])
			cast_add(cast, lists[i]);
	EXPECT(cast->count);
	return cast;
}

void cast_end(struct cast *cast)
{
	for (size_t i = 0; i < cast->count; i++) {
		announce("ending", &cast->playing[i].site);
		cast->playing[i].scene->end(&cast->playing[i].site, cast->playing[i].state);
	}
	rp_disconnect(cast->site.near_client);
	rp_disconnect(cast->site.far_client);
}

void cast_expect_kinds(const struct cast *cast, const struct daemon *daemon)
{
	json_t *rows = ctl_json(daemon, NULL, "channels");

	for (size_t i = 0; i < cast->count; i++) {
		char *kinds = text(daemon->rig, "%s", cast->playing[i].scene->kinds), *kind;

		while ((kind = strsep(&kinds, " ")))
			EXPECT_THAT(!*kind || find_row(rows, "kind", kind), "node %s lists no %s",
				    daemon->name, kind);
	}
}

struct ways ways_begin(struct daemon *a, struct daemon *b, const struct scene *scenes)
{
	struct ways ways;

	ways.casts[0] = cast_begin(a, b, scenes);
	ways.casts[1] = cast_begin(b, a, scenes);
	ways.casts[2] = cast_begin(a, a, scenes);
	return ways;
}

void ways_end(const struct ways *ways)
{
	for (size_t i = 0; i < array_length(ways->casts); i++)
		cast_end(ways->casts[i]);
}

void await_empty(const struct daemon *daemon)
{
	WAIT_UNTIL(!ctl_rows(daemon, NULL, "channels"));
	WAIT_UNTIL(!ctl_number(daemon, "status", "clients"));
	WAIT_UNTIL(!ctl_number(daemon, "status", "ports"));
	WAIT_UNTIL(!ctl_number(daemon, "memory", "used_bytes"));
}
