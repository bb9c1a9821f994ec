#include "client.h"

#include "clock.h"
#include "internal/barrier.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CHECK_INTERVAL_NS (100 * RP_NS_PER_MS)

int rp_client_mark_gone(struct rp_client *client)
{
	atomic_store(&client->error, -ENOTCONN);
	return -ENOTCONN;
}

int rp_client_check(struct rp_client *client)
{
	struct pollfd control = { .fd = client->control_fd, .events = POLLRDHUP };
	uint64_t now = rp_clock_ns(CLOCK_MONOTONIC_COARSE);

	if (now - atomic_load_explicit(&client->checked_ns, memory_order_relaxed) >=
	    CHECK_INTERVAL_NS) {
		atomic_store_explicit(&client->checked_ns, now, memory_order_relaxed);
		/* Unlike poll(), this is no cancellation point. */
		if (syscall(SYS_ppoll, &control, 1, &(struct timespec){ 0 }, NULL, (size_t)0) > 0)
			return rp_client_mark_gone(client);
	}
	return rp_client_status(client);
}

static void send_wake_up(struct rp_client *client)
{
	/*
	 * A full socket wakes the daemon as well as one more byte would. In send(), the thread
	 * could be cancelled with the daemon still asleep.
	 */
	long sent = syscall(SYS_sendto, client->wake_fd, "", (size_t)1, MSG_DONTWAIT | MSG_NOSIGNAL,
			    NULL, 0);

	if (sent < 0 && errno == EPIPE)
		rp_client_mark_gone(client);
}

void rp_client_doorbell(struct rp_client *client, uint32_t slot)
{
	if (rp_bitmap_mark(&client->control->doorbells, slot))
		send_wake_up(client);
}

void rp_client_wake_daemon(struct rp_client *client)
{
	_Atomic uint32_t *asleep = &client->control->doorbells.asleep;

	if (atomic_load(asleep) && atomic_exchange(asleep, 0))
		send_wake_up(client);
}

void rp_client_barrier(struct rp_client *client, bool local)
{
	atomic_thread_fence(memory_order_seq_cst);
	if (local && !atomic_load_explicit(&client->unregistered, memory_order_relaxed) &&
	    !(atomic_load(&client->control->fenced) & RP_FENCED_ALL))
		rp_membarrier(MEMBARRIER_CMD_GLOBAL_EXPEDITED);
}
