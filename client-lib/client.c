#include "client.h"

#include "clock.h"

#include <linux/membarrier.h>
#include <poll.h>
#include <sys/mman.h>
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
		if (poll(&control, 1, 0) > 0)
			return rp_client_mark_gone(client);
	}
	return rp_client_status(client);
}

static void send_wake_up(struct rp_client *client)
{
	/* A full socket wakes the daemon as well as one more byte would. */
	if (send(client->wake_fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 && errno == EPIPE)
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
	if (local && !atomic_load_explicit(&client->unregistered, memory_order_relaxed))
		syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0);
}

void *rp_map_shared(int fd, uint64_t offset, uint64_t bytes, bool writable)
{
	void *base = mmap(NULL, bytes, writable ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED,
			  fd, (off_t)offset);

	if (base == MAP_FAILED)
		return NULL;
	if (madvise(base, bytes, MADV_DONTFORK)) {
		munmap(base, bytes);
		errno = ENOMEM;
		return NULL;
	}
	/* A core dump would otherwise fill in every hole. */
	madvise(base, bytes, MADV_DONTDUMP);
	return base;
}

static unsigned char *pane_map(struct rp_client *client, uint64_t index, bool writable)
{
	unsigned char *pane = atomic_load(&client->panes[index]);

	if (pane)
		return pane;
	rp_fork_lock();
	pane = atomic_load(&client->panes[index]);
	if (!pane) {
		pane = rp_map_shared(client->arena_fd, index * RP_PANE_BYTES, RP_PANE_BYTES,
				     writable);
		atomic_store(&client->panes[index], pane);
	}
	rp_fork_unlock();
	return pane;
}

int rp_client_map_ring(struct rp_client *client, uint64_t chunk_id, bool writable,
		       unsigned char **base)
{
	uint64_t offset = rp_chunk_offset(chunk_id), within = offset % RP_PANE_BYTES;
	uint64_t area = writable ? RP_SOURCE_AREA : RP_RECEIVE_AREA;
	unsigned char *pane;

	if (offset - area >= RP_AREA_BYTES || rp_chunk_bytes(chunk_id) > RP_PANE_BYTES - within)
		return -EPROTO;
	pane = pane_map(client, offset / RP_PANE_BYTES, writable);
	if (!pane)
		return -ENOMEM;
	*base = pane + within;
	return 0;
}

void rp_descriptor_close(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}
