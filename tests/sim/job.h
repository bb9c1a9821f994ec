/* A thread of an app that opens one object of a layer, sees it through, and closes it. */
#ifndef SIM_JOB_H
#define SIM_JOB_H

#include "sim/app.h"

struct job;

/* A port of a layer: what those who use it may rightly be told. */
struct venue {
	struct app *owner;
	char port[4];
	bool exclusive; /* it admits its owner's uid alone */
	bool closing;	/* its owner has begun to give it up, or has died */
	bool disrupted; /* by an admin, or by the loss of a node's state */
	bool timed;	/* something there has a deadline */
};

struct job_ops {
	/* Never called while a request is out. One that was answered before is made anew. */
	void (*step)(struct job *job);
	/* Takes the reply to a request. */
	void (*replied)(struct job *job, const struct call *call);
	/* Whether other jobs have given it something to do, of which no daemon will tell it. */
	bool (*is_prompted)(const struct job *job);
	/* It has ended, or its app has. May be NULL. */
	void (*ended)(struct job *job);
};

struct job {
	struct task task;
	struct list node;
	const struct job_ops *ops;
	struct venue *venue;
	char name[24];
	uint64_t start_ns, pause_period;
	uint32_t index; /* of its slot, once it has one */
	struct rp_slot *slot;
	bool asked, over, killed;
};

void job_init(struct job *job, const struct job_ops *ops, struct app *app, struct venue *venue,
	      const char *kind, uint32_t number);
/* Fills in the venue's address, and asks. */
void job_request(struct job *job, enum rp_request_type type, struct rp_request *request);
void job_hold(struct job *job, const struct call *call);
/* Waits for the daemon's news of its slot. */
void job_wait(struct job *job);
/* It has made progress, and runs again, perhaps after a pause. */
void job_carry_on(struct job *job);
void job_announce(struct job *job, uint32_t index, uint32_t flags);
/* Closes the object in slot @index, with @flags besides. */
void job_close(struct job *job, uint32_t index, uint32_t flags);
void job_end(struct job *job);
/* For the record writer or reader of the slot that it holds. */
struct rp_end job_ring_end(struct job *job);

/* Asks for the venue's port. @request names its role. */
void job_listen(struct job *job, struct rp_request *request);
/* Fails the run unless the venue's allow list admits it. */
void job_judge_admission(const struct job *job);
/* Whether the promise of delivery may have lapsed for it. */
bool job_may_lose(const struct job *job);
/* Fails the run unless the positive @error is @justified, or has a cause that any job may meet. */
void job_judge_error(const struct job *job, int error, bool justified);

/* Wakes those that are prompted. */
void jobs_prompt(struct world *world);
void jobs_rouse(struct app *app);
void jobs_die(struct app *app);
void jobs_lose_daemon(struct node *node);
/* An admin closes something that belongs to the port of that name. */
void jobs_disrupt(struct world *world, const char *port);
bool jobs_over(struct world *world);

#endif
