/*
 * Ends a scope at a producer. The OPEN itself is the request, and its refusal the reply, ESHUTDOWN
 * for success. So no channel ever opens, and repeating the request is harmless. The reply comes
 * once every offer and supply in the scope has failed, which is done in the turns of the asker.
 */
#ifndef CORE_SERVICES_RENDEZVOUS_SCOPE_END_H
#define CORE_SERVICES_RENDEZVOUS_SCOPE_END_H

#include "core/channel/channel.h"

extern const struct channel_type scope_end_request_type, scope_end_handler_type;

#endif
