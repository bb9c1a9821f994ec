#include "control/fabric_lead.h"

#include <errno.h>
#include <sodium.h>

#include "control/admin_json.h"
#include "control/admin_peers.h"

#define GRANT_TIMEOUT_S 30
/* Less than the follower's, so that the admin learns the real cause. */
#define IDLE_S (PROBE_IDLE_S - 10)

static bool lead_begin(struct run *run)
{
	struct link *link = run->link;
	struct cause cause;

	if (link->ping_answered < run->ping_serial) {
		if (!link->ping_awaited) {
			cause_set(&cause, 0, "cannot reach %.64s: %s", link->saved.node,
				  *link->error.text ? link->error.text
						    : "the link was closed; try again");
			run_end(run, cause.text);
		}
		return false;
	}
	if (!run_create_probe(run))
		return false;
	log_info(run->fabric->setup.host->log, "fabric-begun", "with node %s, for uid %u",
		 link->saved.node, run->admin_uid);
	run->peer_knows = true;
	run_set_timeout(run, GRANT_TIMEOUT_S, "the other daemon did not answer; read its log");
	link_post(link, &(struct wire_entry){ .type = WIRE_FABRIC,
					      .flags = WIRE_FABRIC_ASK,
					      .subject = run->id,
					      .uid = run->admin_uid,
					      .tail = &run->tickets,
					      .tail_length = sizeof(run->tickets) });
	return true;
}

void lead_take_grant(struct run *run, const struct wire_entry *entry)
{
	if (run->granted)
		return;
	run->granted = true;
	run->echo_uid = (uint32_t)entry->uid;
	run_set_timeout(run, 0, NULL);
	probe_connect(run->probe, (uint16_t)entry->address);
}

static json_t *describe_run(const struct run *run, const struct probe_results *results)
{
	char port[RP_PORT_NAME_BYTES];

	run_name_port(run, port);
	struct admin_field fields[] = {
		{ "node", admin_text(run->link->saved.node) },
		{ "device", admin_text(results->device) },
		{ "transport", admin_text(results->transport) },
		{ "mtu_bytes", admin_number(results->mtu_bytes) },
		{ "inline_bytes", admin_number(results->inline_bytes) },
		{ "echo_uid", admin_number(run->echo_uid) },
		{ "echo_port", admin_text(port) },
	};

	return admin_object(fields, array_length(fields));
}

static json_t *describe_step(const struct probe_results *results)
{
	if (*results->unsupported.text)
		return json_pack("{so}", "lack", admin_text(results->unsupported.text));

	struct admin_field fields[] = {
		{ "rounds", admin_number(results->trips.rounds) },
		{ "min_ns", admin_number(results->trips.min_ns) },
		{ "p50_ns", admin_number(results->trips.p50_ns) },
		{ "p99_ns", admin_number(results->trips.p99_ns) },
		{ "mean_ns", admin_number(results->trips.mean_ns) },
		{ "late", admin_number(results->late) },
		{ "wrong", admin_number(results->wrong) },
	};

	return admin_object(fields, array_length(fields));
}

static void lead_advance(struct run *run)
{
	const struct probe_results *results = probe_results(run->probe);
	struct admin_call call = { .answer = run->connected ? describe_step(results)
							    : describe_run(run, results) };
	fabric_reply *reply = run->reply;

	run->connected = true;
	run->reply = NULL;
	run_set_timeout(run, IDLE_S, "ringpostctl paused for too long, so the benchmark was ended");
	reply(run->caller, 0, &call);
}

static int start_run(struct fabric *fabric, struct admin_call *call, void *caller)
{
	static const struct run_role role = { lead_begin, lead_advance };
	struct link *link = admin_link_named(call);
	struct run *run;
	int err;

	if (!link)
		return -ENXIO;
	if (link_is_self(link))
		return cause_set(&call->cause, -EINVAL,
				 "\"%.100s\" is this node, which needs no fabric; name a peer",
				 call->request.node);
	if (!call->setup->rdma)
		return cause_set(&call->cause, -ENODEV,
				 "this node does not use RDMA, so there are no verbs to time: %s",
				 call->setup->no_rdma);
	err = run_new(fabric, &role, link, &run, &call->cause);
	if (err)
		return err;
	randombytes_buf(&run->id, sizeof(run->id));
	randombytes_buf(&run->tickets, sizeof(run->tickets));
	run->admin_uid = call->uid;
	run->caller = caller;
	run->ping_serial = link_ping(link);
	return 0;
}

static int start_step(struct fabric *fabric, struct admin_call *call, const void *caller)
{
	struct run *run = fabric->run;
	struct rp_fabric_step step;

	if (!run || run->caller != caller)
		return cause_set(&call->cause, -ECONNABORTED, "%s",
				 fabric->aborted_caller == caller
					 ? fabric->aborted_cause.text
					 : "no fabric benchmark is running");
	if (!rp_fabric_step_unpack(call->request.id, &step))
		return cause_set(&call->cause, -EINVAL, "the step is out of bounds");
	run_set_timeout(run, 0, NULL);
	probe_measure(run->probe, step);
	return 0;
}

int fabric_serve(struct fabric *fabric, struct admin_call *call, fabric_reply *reply, void *caller)
{
	int err = call->request.command == RP_ADMIN_FABRIC ? start_run(fabric, call, caller)
							   : start_step(fabric, call, caller);

	if (err)
		return err;
	fabric->run->reply = reply;
	return -EINPROGRESS;
}

void fabric_leave(struct fabric *fabric, const void *caller)
{
	struct run *run = fabric->run;

	if (fabric->aborted_caller == caller)
		fabric->aborted_caller = NULL;
	if (!run || run->caller != caller)
		return;
	run->caller = NULL;
	run->reply = NULL;
	run_end(run, "ringpostctl has left");
}
