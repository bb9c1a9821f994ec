/*
 * The producer's end of a fetch. It waits for an offer, and then sends that value as its stream,
 * straight from the offer's buffer. It is saved, so a fetch that is resumed finds the one it had.
 */
#ifndef CORE_SERVICES_RENDEZVOUS_SUPPLY_H
#define CORE_SERVICES_RENDEZVOUS_SUPPLY_H

#include "core/channel/channel.h"

extern const struct channel_type supply_type;

#endif
