/* The peer's side of a fabric benchmark: it listens, grants, and answers verbs and messages. */
#ifndef CONTROL_FABRIC_FOLLOW_H
#define CONTROL_FABRIC_FOLLOW_H

#include "control/fabric_run.h"

/* WIRE_FABRIC_ASK */
void follow_take_request(struct fabric *fabric, struct link *link, const struct wire_entry *entry);

#endif
