/* A second copy of the library, which is loaded and unloaded beside the one that the suite links.
 */
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>

#include "system/harness/calling.h"

#define COPY "./copy.so"
/* The copy's own function of that name. */
#define ITS(copy, function) ((__typeof__(&(function)))must_find(copy, #function))

static void *must_find(void *copy, const char *name)
{
	void *function = dlsym(copy, name);

	EXPECT_THAT(function, "%s", dlerror());
	return function;
}

static void make_copy(void)
{
	size_t length;
	char *library = file_read("../bin/libringpost.so.0", &length);

	EXPECT(library);
	file_write(COPY, library, length, 0755);
	free(library);
}

static void *load(void)
{
	void *copy = dlopen(COPY, RTLD_NOW);

	EXPECT_THAT(copy, "%s", dlerror());
	EXPECT(ITS(copy, rp_connect) != rp_connect);
	return copy;
}

static void unload(void *copy)
{
	EXPECT_OK(dlclose(copy));
	EXPECT(!dlopen(COPY, RTLD_NOW | RTLD_NOLOAD));
}

/* Has the copy format a text, which it keeps for this thread. */
static void fail_in(void *copy)
{
	struct rp_client *client;

	EXPECT_RESULT(ITS(copy, rp_connect)("", &client), -EINVAL);
	EXPECT_TEXT(ITS(copy, rp_last_error)(), "the socket's path");
}

struct bystander {
	void *copy; /* NULL tells it to end */
	sem_t go, done;
};

static void *bystander_main(void *context)
{
	struct bystander *bystander = context;

	while (!sem_wait(&bystander->go) && bystander->copy) {
		fail_in(bystander->copy);
		sem_post(&bystander->done);
	}
	return NULL;
}

static void *fail_and_end(void *copy)
{
	fail_in(copy);
	return NULL;
}

static void fail_in_a_new_thread(void *copy)
{
	pthread_t thread;

	EXPECT_OK(pthread_create(&thread, NULL, fail_and_end, copy));
	EXPECT_OK(pthread_join(thread, NULL));
}

static void use_once(struct rig *rig, struct bystander *bystander)
{
	static char data[100 * KIB];
	void *copy = bystander->copy = load();
	struct rp_channel *near, *far;
	struct rp_listener *listener;
	struct rp_message message;
	struct rp_client *client;

	EXPECT_OK(ITS(copy, rp_connect)(rig->b->socket, &client));
	EXPECT_NUMBER(ITS(copy, rp_fd)(client), >=, 0);
	EXPECT_OK(ITS(copy, rp_listen)(client, "port", NULL, &listener));
	EXPECT_OK(ITS(copy, rp_open)(client, "./port", NULL, PATIENCE_MS, &near));
	EXPECT_OK(ITS(copy, rp_accept)(listener, PATIENCE_MS, &far));
	EXPECT_OK(ITS(copy, rp_send)(near, 0, data, sizeof(data), PATIENCE_MS));
	EXPECT_OK(ITS(copy, rp_recv)(far, &message, PATIENCE_MS));
	ITS(copy, rp_unlisten)(listener);
	ITS(copy, rp_disconnect)(client);

	fail_in(copy);
	fail_in_a_new_thread(copy);
	sem_post(&bystander->go);
	EXPECT_SYSCALL(sem_wait(&bystander->done));
	unload(copy);
}

static pthread_key_t first_free_key(void)
{
	pthread_key_t key;

	EXPECT_OK(pthread_key_create(&key, NULL));
	EXPECT_OK(pthread_key_delete(key));
	return key;
}

/* A sanitizer has a heap of its own, and finds the leaks itself. */
static long long heap_bytes(void)
{
#if __GLIBC_PREREQ(2, 33)
	return (long long)mallinfo2().uordblks;
#else
	return mallinfo().uordblks;
#endif
}

TEST(unloading_leaves_the_process_as_it_was, ON_SHM)
{
	const int loads = 60;
	struct bystander bystander = { 0 };
	struct mapping mappings[16];
	size_t descriptors;
	pthread_key_t key;
	pthread_t thread;
	struct app *child;
	long long heap;

	rig_start(rig, "");
	make_copy();
	EXPECT(!sem_init(&bystander.go, 0, 0) && !sem_init(&bystander.done, 0, 0));
	EXPECT_OK(pthread_create(&thread, NULL, bystander_main, &bystander));
	key = first_free_key();
	descriptors = process_descriptors(getpid(), "", NULL);
	/* The allocator's caches count as used, so they fill first. */
	for (int i = 0; i < 15; i++)
		use_once(rig, &bystander);
	heap = heap_bytes();
	for (int i = 0; i < loads; i++)
		use_once(rig, &bystander);

	EXPECT_NUMBER((heap_bytes() - heap) / loads, <, 256);
	EXPECT_NUMBER(first_free_key(), ==, key);
	EXPECT_NUMBER(process_descriptors(getpid(), "", NULL), ==, descriptors);
	EXPECT_NUMBER(own_mappings(mappings, array_length(mappings)), ==, 0);
	/* Neither the end of a thread nor a fork may run code that is gone. */
	bystander.copy = NULL;
	sem_post(&bystander.go);
	EXPECT_OK(pthread_join(thread, NULL));
	IN_APP(child, rig, NULL)
		rig_connect(rig->a);
	app_join(child);
}

TEST(threads_that_have_ended_keep_no_text, ON_SHM)
{
	const int threads = 200;
	long long heap;
	void *copy;

	(void)rig;
	make_copy();
	copy = load();
	fail_in_a_new_thread(copy);
	heap = heap_bytes();
	for (int i = 0; i < threads; i++)
		fail_in_a_new_thread(copy);
	EXPECT_NUMBER((heap_bytes() - heap) / threads, <, 256);
	unload(copy);
}

static int32_t echo_through(void *copy, struct rp_incoming *request)
{
	EXPECT_OK(ITS(copy, rp_reply)(request, 0, request->data, request->length));
	return 0;
}

TEST(two_copies_talk_to_each_other_and_share_nothing, ON_HOST)
{
	struct rp_client *client, *none;
	struct rp_caller *caller;
	struct rp_server *server;
	struct rp_result result;
	struct app *child;
	void *copy;

	rig_start(rig, "");
	make_copy();
	copy = load();
	EXPECT_OK(ITS(copy, rp_connect)(rig->b->socket, &client));
	EXPECT_OK(ITS(copy, rp_serve)(client, "calls", NULL, &server));
	EXPECT_OK(ITS(copy, rp_handle)(server, DO_ECHO, echo_through, copy));
	caller = reach(rig);
	start_numbered(caller, DO_ECHO, 0, 300 * KIB, NULL);
	WAIT_UNTIL((ITS(copy, rp_dispatch)(server, 0), !rp_call_next(caller, 0, &result, 0)));
	check_reply(&result, 0, 300 * KIB);

	/* Both give up their clients in a child. */
	IN_APP(child, rig, NULL) {
		EXPECT_RESULT(ITS(copy, rp_dispatch)(server, 0), -ECHILD);
		EXPECT_RESULT(try_call(caller, DO_ECHO, 0), -ECHILD);
	}
	app_join(child);

	/* The server now reads the end of a channel. Had it used this copy for that, a text would
	 * show. */
	rp_caller_close(caller);
	EXPECT_RESULT(rp_connect("", &none), -EINVAL);
	WAIT_UNTIL(ITS(copy, rp_dispatch)(server, 0) == 0);
	EXPECT_TEXT(rp_last_error(), "the socket's path");
	ITS(copy, rp_disconnect)(client);
	unload(copy);
}
