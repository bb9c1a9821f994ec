#include "control/node_name.h"

#include <errno.h>

#include "core/link/link.h"

const char *node_name_resolve(const struct settings *settings, struct core *core, const char *name,
			      struct cause *cause)
{
	const char *own = core->settings.node;
	const struct peer_setting *peer;
	const struct link *link;

	if (!strcmp(name, ".") || settings_same_node(name, own))
		return own;
	if (!settings->key_count) {
		cause_set(
			cause, -ENXIO,
			"node %.64s is out of reach, because the daemon on %.64s has no cluster key; make one with `ringpostctl keygen`, and set key_file and peers",
			name, own);
		return NULL;
	}
	peer = settings_find_peer(settings, name);
	if (peer)
		return peer->node;
	link = link_find(core, name);
	if (link)
		return link->saved.node;
	cause_set(
		cause, -ENXIO,
		"there is no node %.64s; check the name, or add it to peers in the configuration of %.64s",
		name, own);
	return NULL;
}
