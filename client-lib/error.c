#include "error.h"

#include "internal/refusal.h"
#include "ringpost.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TEXT_BYTES 1024

/* One thread's, until that ends and another takes it over. */
struct text_buffer {
	sem_t unowned; /* first, so that the buffer can be passed to sem_post() */
	struct text_buffer *next;
	char text[TEXT_BYTES];
};

/* Keys, because thread-local variables would tie the library to the dynamic loader as well. */
static struct {
	pthread_once_t once;
	pthread_key_t text, buffer;
	struct text_buffer *_Atomic buffers; /* all of them, which only unloading frees */
	_Atomic bool usable, exiting, unloaded;
} keys = { .once = PTHREAD_ONCE_INIT };

/* What atexit() calls. A sanitizer's atexit() would keep the function past dlclose(). */
int __cxa_atexit(void (*function)(void *), void *argument, void *library);
extern void *__dso_handle __attribute__((visibility("hidden")));

static void note_exit(void *unused)
{
	(void)unused;
	atomic_store(&keys.exiting, true);
}

static void keys_create(void)
{
	/* A thread may end while the library is being unloaded, so it runs none of its code. */
	void (*disown)(void *) = (void (*)(void *))(void (*)(void))sem_post;

	if (atomic_load(&keys.unloaded) || pthread_key_create(&keys.text, NULL))
		return;
	if (pthread_key_create(&keys.buffer, disown)) {
		pthread_key_delete(keys.text);
		return;
	}
	atomic_store(&keys.exiting, __cxa_atexit(note_exit, NULL, &__dso_handle) != 0);
	atomic_store(&keys.usable, true);
}

/*
 * At dlclose() this comes before note_exit(), and at exit() after it. Other threads may then still
 * be in the library, and nothing needs freeing.
 */
__attribute__((destructor)) static void keys_delete(void)
{
	struct text_buffer *buffer;

	atomic_store(&keys.unloaded, true);
	if (atomic_load(&keys.exiting) || !atomic_exchange(&keys.usable, false))
		return;
	pthread_key_delete(keys.text);
	pthread_key_delete(keys.buffer);
	while ((buffer = atomic_load(&keys.buffers))) {
		atomic_store(&keys.buffers, buffer->next);
		free(buffer);
	}
}

static bool keys_usable(void)
{
	pthread_once(&keys.once, keys_create);
	return atomic_load_explicit(&keys.usable, memory_order_relaxed);
}

const char *rp_usual_text(int error)
{
	switch (error) {
	case EAGAIN:
		return "the call would have to wait; try again when rp_poll() reports the handle";
	case ETIMEDOUT:
		return "the time-out expired; try again, or allow longer";
	case EINTR:
		return "a signal interrupted the wait; it is safe to try again";
	case ESHUTDOWN:
		return "the other end has sent all that it will; close the channel when done";
	case ECONNRESET:
		return "the other app died or aborted, or its node lost the channel; open a new one";
	case EPIPE:
		return "this end was shut down, or the other end was closed; open a new channel to send more";
	case ECANCELED:
		return "this end aborted the channel; close it";
	case ECONNREFUSED:
		return "nobody listens on that port; start the listener, or open without RP_OPEN_NOWAIT";
	case EHOSTUNREACH:
		return "the other node stayed away for too long; `ringpostctl peers` gives the cause";
	case ENXIO:
		return "there is no such node; check its name against `ringpostctl peers`";
	case ENOTCONN:
		return "the local ringpostd is gone, with its state, or has dropped this client; check that it runs, and connect again";
	case EPROTO:
		return "the other end wrote nonsense, or more than this end accepts; close the channel";
	case EACCES:
		return "the port does not admit this user; its listener must name the user in `allow`";
	case EDQUOT:
		return "a quota, the memory budget or a daemon's memlock limit is used up, maybe on the other node; close channels, or see that daemon's log for the limit to raise";
	case EMSGSIZE:
		return "a message was larger than the receiver accepts; raise its max_message_bytes";
	case EPROTOTYPE:
		return "that port serves another purpose; channels, calls, topics and values each need their own kind of port";
	case EOPNOTSUPP:
		return "the other end runs a release that has no format in common with this one; upgrade the older of the two";
	case ENOBUFS:
		return "the buffer is too small; the message is kept, so pass one of its length";
	case ECHILD:
		return "this handle belongs to the parent process; call rp_connect() in the child";
	case ENOMEM:
		return "out of memory or address space; close channels or free memory, or raise `ulimit -v` or vm.max_map_count";
	case EMFILE:
		return "this process is out of file descriptors; close some, or raise `ulimit -n`";
	case ENFILE:
		return "this node is out of open files; close some, or raise fs.file-max";
	case EINVAL:
		return "a required argument is NULL or out of range; see ringpost(3)";
	default:
		return "the channel or the daemon failed; see the log of ringpostd";
	}
}

const char *rp_slot_text(int err, int32_t status, const char *node, char text[RP_SLOT_TEXT_BYTES])
{
	const struct rp_limit_text *limit = err == -EDQUOT ? rp_limit_text(status) : NULL;
	bool here = status & RP_LIMIT_HERE || !node || strcmp(node, ".") == 0;

	if (!limit)
		return rp_usual_text(-err);
	(void)snprintf(text, RP_SLOT_TEXT_BYTES, "%s is used up on %s%s; %s", limit->name,
		       here ? "this node" : "node ", here ? "" : node, limit->remedy);
	return text;
}

void rp_record_usual_text(int error)
{
	if (keys_usable())
		pthread_setspecific(keys.text, rp_usual_text(error));
}

/* It takes no lock, which a child could inherit. NULL if there is no memory. */
static struct text_buffer *buffer_take(void)
{
	struct text_buffer *buffer;

	for (buffer = atomic_load(&keys.buffers); buffer; buffer = buffer->next)
		if (!sem_trywait(&buffer->unowned))
			return buffer;
	buffer = malloc(sizeof(*buffer));
	if (!buffer)
		return NULL;
	sem_init(&buffer->unowned, 0, 0);
	buffer->next = atomic_load(&keys.buffers);
	while (!atomic_compare_exchange_weak(&keys.buffers, &buffer->next, buffer))
		;
	return buffer;
}

static char *thread_buffer(void)
{
	struct text_buffer *buffer = pthread_getspecific(keys.buffer);

	if (buffer)
		return buffer->text;
	buffer = buffer_take();
	if (buffer && pthread_setspecific(keys.buffer, buffer)) {
		sem_post(&buffer->unowned);
		return NULL;
	}
	return buffer ? buffer->text : NULL;
}

int rp_fail_with(int err, const char *format, ...)
{
	char *buffer = keys_usable() ? thread_buffer() : NULL;
	va_list arguments;

	if (!buffer)
		return rp_fail(err);
	va_start(arguments, format);
	(void)vsnprintf(buffer, TEXT_BYTES, format, arguments);
	va_end(arguments);
	pthread_setspecific(keys.text, buffer);
	return err;
}

int rp_fail_errno(const char *action)
{
	int error = errno ? errno : EIO;
	char text[128];

	return rp_fail_with(-error, "cannot %s: %s", action,
			    error == EMFILE || error == ENFILE || error == ENOMEM
				    ? rp_usual_text(error)
				    : strerror_r(error, text, sizeof(text)));
}

const char *rp_last_error(void)
{
	const char *text = keys_usable() ? pthread_getspecific(keys.text) : NULL;

	return text ? text : "";
}
