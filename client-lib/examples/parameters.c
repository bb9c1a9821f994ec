/*
 * A parameter server with its workers. They find the mean of the workers' targets by gradient
 * descent, and each step is a scope.
 *
 *	parameters serve PORT STEPS WEIGHTS WORKER-ADDRESS...
 *	parameters work PORT SERVER-ADDRESS TARGET
 *
 * The server offers the weights once for all workers, and fetches a gradient from each. A worker
 * learns the model's shape from the first value, and stops at "no value". If a step fails, the
 * server aborts its scope everywhere.
 */
#include <errno.h>
#include <ringpost.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TYPE_FLOAT 1
#define WORKERS_MAX 64
#define PATIENCE_MS 60000
#define STATUS_STEP_FAILED 1

struct node {
	struct rp_client *client;
	struct rp_producer *producer;
	size_t count; /* of weights */
	float *weights;
};

static int floats_new(struct node *node, float **floats)
{
	void *data = NULL;
	int err = rp_alloc(node->client, node->count * sizeof(float), &data);

	*floats = data;
	return err;
}

/* Without @floats, it offers "no value". */
static int offer(struct node *node, uint64_t step, const char *key, const float *floats,
		 uint32_t fetches, struct rp_transfer **transfer)
{
	struct rp_offer_options options = { sizeof(options), .fetches = fetches,
					    .deadline_ms = PATIENCE_MS };
	struct rp_value value = { sizeof(value), .flags = RP_VALUE_NONE };

	if (floats)
		value = (struct rp_value){
			sizeof(value),	    .data = floats, .length = node->count * sizeof(float),
			.type = TYPE_FLOAT, .rank = 1,	    .shape = { node->count }
		};
	return rp_offer(node->producer, step, key, &value, &options, transfer);
}

/* Waits for a transfer that has started well, and closes it. Its buffer is then free. */
static int finish(int err, struct rp_transfer *transfer)
{
	if (!err)
		err = rp_transfer_wait(transfer, NULL, -1);
	rp_transfer_close(transfer);
	return err;
}

static int serve_step(struct node *node, uint64_t step, const char *const *workers, uint32_t count,
		      float **gradients)
{
	struct rp_transfer *weights = NULL, *fetches[WORKERS_MAX] = { 0 };
	int err = offer(node, step, "weights", node->weights, count, &weights);

	for (uint32_t i = 0; i < count && !err; i++) {
		struct rp_fetch_options options = { sizeof(options), .data = gradients[i],
						    .capacity = node->count * sizeof(float),
						    .deadline_ms = PATIENCE_MS };

		err = rp_fetch_start(node->client, workers[i], step, "gradient", &options,
				     &fetches[i]);
	}
	for (uint32_t i = 0; i < count; i++)
		err = finish(err, fetches[i]);
	err = finish(err, weights);
	if (err)
		return err;

	for (uint32_t i = 0; i < count; i++)
		for (size_t k = 0; k < node->count; k++)
			node->weights[k] -= 0.5F * gradients[i][k] / (float)count;
	return rp_scope_close(node->producer, step);
}

/* @parties are the server's own address, and then those of @count workers. */
static int serve(struct node *node, uint64_t steps, const char *const *parties, uint32_t count)
{
	struct rp_transfer *end = NULL;
	float *gradients[WORKERS_MAX];
	int err = floats_new(node, &node->weights);

	for (uint32_t i = 0; i < count && !err; i++)
		err = floats_new(node, &gradients[i]);
	for (uint64_t step = 0; step < steps && !err; step++) {
		err = serve_step(node, step, parties + 1, count, gradients);
		if (err) {
			fprintf(stderr, "a step failed: %s\n", rp_last_error());
			rp_scope_abort(node->client, parties, count + 1, step, STATUS_STEP_FAILED,
				       1000);
			return 1;
		}
	}
	if (err)
		return err;
	printf("the weights run from %.3f to %.3f\n", node->weights[0],
	       node->weights[node->count - 1]);
	err = offer(node, steps, "weights", NULL, count, &end);
	return finish(err, end);
}

/* The first fetch has no buffer, until the metadata has said how large it must be. */
static int fetch_first(struct node *node, const char *server, struct rp_value *value)
{
	struct rp_transfer *fetch = NULL;
	int err = rp_fetch_start(node->client, server, 0, "weights", NULL, &fetch);

	if (!err)
		err = rp_transfer_wait(fetch, value, PATIENCE_MS);
	if (err == -ENOBUFS) {
		node->count = value->shape[0];
		err = floats_new(node, &node->weights);
		if (!err)
			err = rp_fetch_into(fetch, node->weights, node->count * sizeof(float));
	}
	return finish(err, fetch);
}

static int work(struct node *node, const char *server, float target)
{
	struct rp_value value = { .size = sizeof(value) };
	float *gradient = NULL;
	int err = fetch_first(node, server, &value);
	/* Naming the producer keeps a restarted server's weights out of this run. */
	struct rp_fetch_options options = { sizeof(options), .data = node->weights,
					    .capacity = node->count * sizeof(float),
					    .producer_id = value.producer_id };

	if (!err && node->count)
		err = floats_new(node, &gradient);
	for (uint64_t step = 0; gradient && !err && !(value.flags & RP_VALUE_NONE); step++) {
		struct rp_transfer *transfer = NULL;

		for (size_t k = 0; k < node->count; k++)
			gradient[k] =
				node->weights[k] - target * (float)(k + 1) / (float)node->count;
		err = offer(node, step, "gradient", gradient, 1, &transfer);
		err = finish(err, transfer);
		if (!err)
			err = rp_fetch(node->client, server, step + 1, "weights", &options, &value,
				       PATIENCE_MS);
	}
	return err;
}

int main(int argc, char **argv)
{
	int serves = argc > 5 && argc <= 5 + WORKERS_MAX && !strcmp(argv[1], "serve");
	struct node node = { 0 };
	char own[80];
	int err;

	if (!serves && (argc != 5 || strcmp(argv[1], "work") != 0)) {
		fprintf(stderr,
			"usage: %s serve PORT STEPS WEIGHTS WORKER-ADDRESS...\n"
			"       %s work PORT SERVER-ADDRESS TARGET\n",
			argv[0], argv[0]);
		return 2;
	}
	err = rp_connect(NULL, &node.client);
	if (!err)
		err = rp_producer_open(node.client, argv[2], NULL, &node.producer);
	if (!err && serves) {
		node.count = strtoul(argv[4], NULL, 10);
		snprintf(own, sizeof(own), "./%s", argv[2]);
		argv[4] = own;
		err = serve(&node, strtoull(argv[3], NULL, 10), (const char *const *)argv + 4,
			    (uint32_t)argc - 5);
	} else if (!err) {
		err = work(&node, argv[3], strtof(argv[4], NULL));
	}
	if (err < 0)
		fprintf(stderr, "%s\n", rp_last_error());
	rp_disconnect(node.client);
	return err != 0;
}
