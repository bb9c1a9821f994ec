#include "fork.h"

#include "client.h"

static struct {
	pthread_once_t once;
	int err; /* of installing the handlers */
	pthread_mutex_t lock;
	struct rp_client *clients;
} process = { .once = PTHREAD_ONCE_INIT, .lock = PTHREAD_MUTEX_INITIALIZER };

void rp_fork_lock(void)
{
	pthread_mutex_lock(&process.lock);
}

void rp_fork_unlock(void)
{
	pthread_mutex_unlock(&process.lock);
}

static void in_child(void)
{
	for (struct rp_client *client = process.clients; client; client = client->next) {
		atomic_store(&client->error, -ECHILD);
		rp_client_close_descriptors(client);
	}
	rp_fork_unlock();
}

static void install_handlers(void)
{
	process.err = -pthread_atfork(rp_fork_lock, rp_fork_unlock, in_child);
}

int rp_fork_add(struct rp_client *client)
{
	pthread_once(&process.once, install_handlers);
	if (process.err)
		return process.err;

	rp_fork_lock();
	client->next = process.clients;
	client->link = &process.clients;
	if (client->next)
		client->next->link = &client->next;
	process.clients = client;
	rp_fork_unlock();
	return 0;
}

void rp_fork_remove(struct rp_client *client)
{
	rp_fork_lock();
	*client->link = client->next;
	if (client->next)
		client->next->link = client->link;
	rp_client_close_descriptors(client);
	rp_fork_unlock();
}
