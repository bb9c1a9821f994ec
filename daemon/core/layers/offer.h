/*
 * The producer's side of a rendezvous: offers, and the supplies that answer fetches. Both stand in
 * their port's backlog, and whichever comes first waits under its scope and key for the other.
 *
 * A supply is saved, so a fetch that is resumed finds the one that it had. It claims one of the
 * offer's fetches while it lasts, and uses that up when the consumer confirms the value, or is lost
 * without having declined it.
 */
#ifndef CORE_LAYERS_OFFER_H
#define CORE_LAYERS_OFFER_H

#include "core/channel.h"

extern const struct role offer_role, supply_role;

#endif
