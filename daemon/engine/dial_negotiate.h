/* After authentication: agrees with the peer on RDMA or TCP, and makes the path. */
#ifndef ENGINE_DIAL_NEGOTIATE_H
#define ENGINE_DIAL_NEGOTIATE_H

#include "engine/dial_attempt.h"

/* Applies the rules that both sides know to the two authenticated greetings. */
bool dial_negotiate_check(struct attempt *attempt);
/* The acceptor makes its choice. */
void dial_negotiate_offer(struct attempt *attempt);
void dial_negotiate_decline(struct attempt *attempt, const char *reason);
void dial_negotiate_receive(struct attempt *attempt, const struct handshake_note *note);
void dial_negotiate_give_up_rdma(struct attempt *attempt, const char *cause);

#endif
