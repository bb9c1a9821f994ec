/* What the files of the fake share. */
#ifndef TESTS_RDMA_FAKE_PARTS_H
#define TESTS_RDMA_FAKE_PARTS_H

#include <check.h>

#include "unit/rdma/fake.h"

/* Unlike ck_assert(), this costs nothing while it holds. */
#define require(condition, rule)                                                                   \
	do {                                                                                       \
		if (!(condition))                                                                  \
			ck_abort_msg("the fake device objects: %s", rule);                         \
	} while (0)

/* A queue of events, with a descriptor that is readable while it has any. */
struct mailbox {
	int fd;
	struct list letters;
};

struct letter {
	struct list node;
	const void *subject;
	union {
		struct ibv_async_event async;
		struct rdma_cm_event cm;
		struct ibv_cq *cq;
	};
	unsigned char private_data[UINT8_MAX];
};

struct fake_context {
	struct ibv_context context;
	struct list node;
	struct fake_device *device;
	struct mailbox events;
	unsigned int children;
	uint64_t pinned_bytes;
};

struct fake_pd {
	struct ibv_pd pd;
	unsigned int mrs, qps;
};

struct fake_qp {
	struct ibv_qp qp;
	struct list node;
	struct ibv_qp_cap cap;
	struct fake_qp *peer;
	struct list sends, receives;
	uint64_t posted, carried, freed; /* counts of send requests */
	unsigned int access;
	bool connector, connecting, must_wait;
	bool unconfirmed; /* its CM has not seen the end of the set-up */
};

void mailbox_init(struct mailbox *mailbox);
void mailbox_fini(struct mailbox *mailbox);
struct letter *mailbox_post(struct mailbox *mailbox, const void *subject);
/* The caller frees the letter. NULL sets errno. */
struct letter *mailbox_take(struct mailbox *mailbox);
void mailbox_withdraw(struct mailbox *mailbox, const void *subject);

void *fake_new(size_t bytes);
void fake_free(void *object);
/* Whether this call is the one to fail; then errno is set. */
bool fake_fails(void);

struct fake_context *context_of(struct ibv_context *context);
struct ibv_async_event *context_raise(struct ibv_context *context, enum ibv_event_type type,
				      const void *subject);
/* Whether a registration in @pd has @key, covers the range and grants @access. */
bool pd_allows(const struct ibv_pd *pd, uint32_t key, uint64_t address, uint64_t length,
	       unsigned int access);

int cq_poll(struct ibv_cq *cq, int count, struct ibv_wc *completions);
int cq_notify(struct ibv_cq *cq, int solicited_only);
/* Polling @completion frees the send slots of its QP up to @frees. */
void cq_add(struct ibv_cq *cq, const struct ibv_wc *completion, uint64_t frees);
/* Counts the slots of a QP in or out. */
void cq_attach(struct ibv_cq *cq, int slots);
void cq_raise_error(struct ibv_cq *cq);

int qp_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int qp_post_receive(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
struct fake_qp *qp_find(uint32_t number);
void qp_enter(struct fake_qp *qp, enum ibv_qp_state state);

void ids_raise(const struct fake_device *device, enum rdma_cm_event_type type);

#endif
