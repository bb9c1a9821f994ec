/*
 * What a client's slot table and submission queue cost. An app says where in them the daemon is to
 * look, and a look at a hole makes a page. So both count up to the furthest place that it has
 * named, for as long as the client lasts:
 *
 * - The first 128 KiB are part of what "clients" limits.
 * - Three slots for each handle and port that it has at once are part of "channels" and "ports".
 * - The rest is charged as memory.
 *
 * At its quota, the daemon looks only at pages that the app has made itself, to refuse what it
 * asks.
 */
#ifndef CORE_CHANNEL_CONTROL_AREA_H
#define CORE_CHANNEL_CONTROL_AREA_H

#include "core/channel/client.h"

/* Slot @index, or NULL if there is no such slot or it must not be touched. */
struct rp_slot *control_area_slot(struct client *client, uint32_t index);
/* For a request that would go on using slot @index. Does nothing if there is no such slot. */
int control_area_pay_for_slot(struct client *client, uint32_t index, struct cause *cause);

/* Whether the next submission may be read. If not, the app has never written it. */
bool control_area_may_read_submission(struct client *client);

#endif
