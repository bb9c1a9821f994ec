/* What the rig's clients and its peer have open before a target begins. */
#include <errno.h>
#include <stdio.h>

#include "fuzz/rig.h"

#define REMOTE_PUBLISHER_ID 500

static const struct wire_entry plain = { .formats = RP_FORMATS_FIRST_RELEASE };

static void request(struct rig *rig, unsigned int client, enum rp_request_type type, uint32_t slot,
		    const char *node)
{
	struct rp_request request = { .slot = slot,
				      .port_slot = RIG_PORT,
				      .owner_uid = RIG_UID,
				      .port = "p",
				      .allow.everyone = 1 };

	snprintf(request.node, sizeof(request.node), "%s", node);
	rig_ask(rig, client, type, request);
}

void rig_populate(struct rig *rig)
{
	expect(rig_start(rig));
	for (uint32_t i = 0; i < RIG_CLIENTS; i++) {
		struct credentials credentials = { .uid = RIG_UID + i, .pid = i, .group_count = 1 };

		expect(!client_new(rig->core, &credentials, rig->controls[i], rig, &rig->clients[i],
				   NULL));
		client_confirm(rig->clients[i]);
	}
	request(rig, 0, RP_REQUEST_LISTEN, RIG_PORT, "");
	request(rig, 0, RP_REQUEST_OPEN, RIG_OPENED, "b");
	rig_attach(rig, PATH_RDMA, 0);
	rig_receive_entry(rig, &(struct wire_entry){ .type = WIRE_LISTED });
	rig_poll(rig);
	rig_peer_admits(rig, plain);
	rig_peer_opens(rig, RIG_PEER_ACCEPTED, "p", "", plain);
	request(rig, 0, RP_REQUEST_ACCEPT, RIG_ACCEPTED, "");
	request(rig, 1, RP_REQUEST_OPEN, 0, ".");
	request(rig, 0, RP_REQUEST_ACCEPT, RIG_LOCAL, "");
	request(rig, 0, RP_REQUEST_OPEN, RIG_OPENING, "b");
	rig_peer_opens(rig, RIG_PEER_QUEUED, "p", "", plain);
	rig_peer_opens(rig, RIG_PEER_UNANSWERED, "q", "", plain);
	expect(rig->attached && rig->controls[0]->slots[RIG_OPENED].open);
}

static void open_slot(struct rig *rig, unsigned int client, struct rp_request request)
{
	request.owner_uid = RIG_UID;
	rig_ask(rig, client, RP_REQUEST_OPEN, request);
}

/* The topic "t" has a subscriber on each node. The first client also reads the peer's. */
static void populate_topics(struct rig *rig)
{
	open_slot(rig, 0,
		  (struct rp_request){ .slot = RIG_PUBLISHER,
				       .role = RP_ROLE_PUBLISHER,
				       .port = "t",
				       .node = "." });
	rig_ask(rig, 0, RP_REQUEST_LISTEN,
		(struct rp_request){ .slot = RIG_TOPIC,
				     .role = RP_ROLE_SUBSCRIPTION,
				     .port_slot = RIG_PUBLISHER,
				     .port = "t",
				     .allow.everyone = 1 });
	open_slot(rig, 1,
		  (struct rp_request){ .slot = RIG_SUBSCRIPTION,
				       .role = RP_ROLE_SUBSCRIPTION,
				       .port = "t",
				       .node = "." });
	rig_peer_opens(rig, RIG_PEER_MEMBER, "t", "",
		       (struct wire_entry){ .role = KIND_SUBSCRIPTION });
	rig_peer_opens(rig, RIG_PEER_FEED, "t", "",
		       (struct wire_entry){ .role = KIND_RELAY,
					    .subject = rig->sent[WIRE_OPENED].subject });

	open_slot(rig, 0,
		  (struct rp_request){ .slot = RIG_SUBSCRIPTION,
				       .role = RP_ROLE_SUBSCRIPTION,
				       .port = "t",
				       .node = "b" });
	rig_peer_admits(rig, (struct wire_entry){ .subject = REMOTE_PUBLISHER_ID });
	/* That has made the daemon open a relay. */
	rig_peer_admits(rig, plain);
	expect(rig->controls[0]->slots[RIG_SUBSCRIPTION].progress & RP_PROGRESS_READY);
}

/* The producer "v" offers the key "k", which the peer is fetching. Both nodes wait for "w". */
static void populate_producer(struct rig *rig)
{
	rig_ask(rig, 0, RP_REQUEST_LISTEN,
		(struct rp_request){ .slot = RIG_PRODUCER,
				     .role = RP_ROLE_FETCH,
				     .port = "v",
				     .allow.everyone = 1 });
	open_slot(rig, 0,
		  (struct rp_request){ .slot = RIG_OFFER,
				       .role = RP_ROLE_OFFER,
				       .port_slot = RIG_PRODUCER,
				       .buffer_slot = RIG_BUFFER,
				       .note_slot = RIG_NOTE_SLOT,
				       .length = RIG_VALUE_BYTES,
				       .count = 2,
				       .port = "v",
				       .node = ".",
				       .key = "k" });
	rig_peer_opens(rig, RIG_PEER_SUPPLY, "v", "k", (struct wire_entry){ .role = KIND_FETCH });
	rig_peer_opens(rig, RIG_PEER_WAITING_SUPPLY, "v", "w",
		       (struct wire_entry){ .role = KIND_FETCH });
	rig_peer_opens(rig, RIG_PEER_SCOPE_END, "v", "",
		       (struct wire_entry){ .role = KIND_SCOPE_END,
					    .subject = RIG_ENDED_SCOPE,
					    .status = RIG_SCOPE_STATUS });
	open_slot(rig, 1,
		  (struct rp_request){ .slot = RIG_FETCH,
				       .role = RP_ROLE_FETCH,
				       .buffer_slot = RP_NO_SLOT,
				       .note_slot = RIG_NOTE_SLOT,
				       .port = "v",
				       .node = ".",
				       .key = "w" });
}

/* A value of the peer's is about to land, and the end of a scope has no answer yet. */
static void populate_consumer(struct rig *rig)
{
	struct wire_entry end = { .type = WIRE_END,
				  .offset = RP_STREAM_ORIGIN + RIG_VALUE_BYTES,
				  .delivered = RP_STREAM_ORIGIN,
				  .consumed = RP_STREAM_ORIGIN,
				  .read_error = ESHUTDOWN };

	open_slot(rig, 0,
		  (struct rp_request){ .slot = RIG_FETCH,
				       .role = RP_ROLE_FETCH,
				       .buffer_slot = RIG_BUFFER,
				       .note_slot = RIG_NOTE_SLOT + 1,
				       .offset = RIG_BUFFER_BYTES / 2,
				       .deadline_ms = 5000,
				       .port = "v",
				       .node = "b",
				       .key = "k" });
	end.channel = rig_peer_admits(rig, (struct wire_entry){ .subject = 1 });
	rig_receive_entry(rig, &end);
	open_slot(rig, 0,
		  (struct rp_request){ .slot = RIG_SCOPE_END,
				       .role = RP_ROLE_SCOPE_END,
				       .scope = RIG_ENDED_SCOPE,
				       .status = RIG_SCOPE_STATUS,
				       .port = "v",
				       .node = "b" });
	expect(rig->controls[0]->slots[RIG_FETCH].progress & RP_PROGRESS_READY);
}

void rig_populate_services(struct rig *rig)
{
	rig->limits = (struct tenant_limits){ .most = { 4 * MIB, 20, 5, 3 }, .weight = 1 };
	rig->memory_bytes = 6 * MIB;
	rig_populate(rig);
	open_slot(rig, 0,
		  (struct rp_request){
			  .slot = RIG_CALLS, .role = RP_ROLE_CALLER, .port = "c", .node = "b" });
	rig_peer_admits(rig, plain);
	populate_topics(rig);
	open_slot(rig, 0,
		  (struct rp_request){ .slot = RIG_BUFFER,
				       .role = RP_ROLE_BUFFER,
				       .length = RIG_BUFFER_BYTES,
				       .port = "buffer",
				       .node = "." });
	populate_producer(rig);
	populate_consumer(rig);
	expect(rig->attached && !rig->core->counters.violations &&
	       !rig->core->counters.quota_refusals);
}
