/*
 * Copies a topic's records from one stream, the input, into the rings of several, the outputs.
 *
 *   publisher --tee--> subscriptions on its node
 *             --tee--> feed ==link==> relay --tee--> subscriptions on that node
 *
 * Each subscriber thus reads memory that no other can touch. Only whole records are copied, and an
 * output saves its head together with its place in the input: a restart neither repeats nor loses
 * one. The owner of an input or an output is a handle, which saves it and gives it turns.
 */
#ifndef CORE_SERVICES_TOPICS_TEE_H
#define CORE_SERVICES_TOPICS_TEE_H

#include "core/channel/handle.h"

/* What a skipping input keeps back, half its ring, must leave room for the largest record. */
#define TEE_RING_MIN_BYTES (16 * KIB)

struct tee_input;
struct tee_output;

/* The inputs that subscriptions can join, by link and by publisher. */
struct topics {
	struct table inputs;
};

struct tee_input_ops {
	/* Whether nothing more may be read from it, not even what it holds. */
	bool (*has_failed)(const struct tee_input *input);
	/* The error with which it ends, or 0 while more may come. */
	uint32_t (*end_error)(const struct tee_input *input);
};

struct tee_input {
	const struct tee_input_ops *ops;
	struct handle *handle;
	struct stream *stream; /* a publisher's sender, or a relay's receiver */
	struct list outputs;
	uint64_t parsed; /* its records are whole up to here */
	bool skips;	 /* outputs that lag lose records, and never hold it up */
	bool ready;	 /* it gets all that is published from now on */
	bool corrupt;	 /* it holds something that is no record */
	bool listed;
	struct table_entry by_topic;
};

struct tee_output_ops {
	/* Whether it takes no more. */
	bool (*is_over)(const struct tee_output *output);
	/* Ends it behind its data, with the positive errno value @error. */
	void (*end)(struct tee_output *output, uint32_t error);
};

struct tee_output {
	const struct tee_output_ops *ops;
	struct handle *handle;
	struct stream *stream; /* a feed's sender, or a subscription's receiver */
	struct saved_tee_output saved;
	struct tee_input *input; /* or NULL */
	struct list node;
};

void tee_input_init(struct tee_input *input, const struct tee_input_ops *ops, struct handle *handle,
		    struct stream *stream);
void tee_input_fini(struct tee_input *input);
/* Its stream is new, or has been restored. */
void tee_input_start(struct tee_input *input);

/* The link is the one over which the topic comes. These two are harmless if repeated. */
void tee_input_list(struct tee_input *input, uint64_t link_id, uint64_t publisher_id);
void tee_input_unlist(struct tee_input *input);
struct tee_input *tee_input_find(struct core *core, uint64_t link_id, uint64_t publisher_id);

void tee_output_init(struct tee_output *output, const struct tee_output_ops *ops,
		     struct handle *handle, struct stream *stream);
void tee_output_fini(struct tee_output *output);

/* Attaches and saves @output, which gets all that reaches @input from now on. */
void tee_join(struct tee_output *output, struct tee_input *input);
/* Attaches it where its record says that it was. NULL detaches it, and wakes its old input. */
void tee_attach(struct tee_output *output, struct tee_input *input);

/* Each returns whether anything moved. */
bool tee_serve_input(struct tee_input *input);
bool tee_serve_output(struct tee_output *output);

/* Whether its input holds anything that has not been copied to it. */
bool tee_output_lags(struct tee_output *output);

#endif
