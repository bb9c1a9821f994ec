/*
 * Copies a topic's records from one stream, the input, into the rings of several, the outputs.
 *
 *   publisher --tee--> subscriptions on its node
 *             --tee--> feed ==link==> relay --tee--> subscriptions on that node
 *
 * Each subscriber thus reads memory that no other can touch. Only whole records are copied, and an
 * output saves its head together with its place in the input: a restart neither repeats nor loses
 * one. The owner of an input or an output is a handle, which saves it and gives it turns.
 *
 * An input's turn copies nothing. It tells each user's group of outputs that there is news, and the
 * group copies in that user's own turns. No step looks at all the outputs.
 */
#ifndef CORE_SERVICES_TOPICS_TEE_H
#define CORE_SERVICES_TOPICS_TEE_H

#include "base/tree.h"
#include "core/channel/handle.h"
#include "core/services/topics/topics.h"

/* What a skipping input keeps back, half its ring, must leave room for the largest record. */
#define TEE_RING_MIN_BYTES (16 * KIB)

struct tee_group;
struct tee_input;
struct tee_output;

struct tee_input_ops {
	/* Whether nothing more may be read from it, not even what it holds. */
	bool (*has_failed)(const struct tee_input *input);
	/* The error with which it ends, or 0 while more may come. */
	uint32_t (*end_error)(const struct tee_input *input);
};

/* All that an output may be waiting to hear of its input. */
struct tee_news {
	uint64_t parsed;
	bool ready, ended, spoilt;
};

struct tee_input {
	const struct tee_input_ops *ops;
	struct handle *handle;
	struct stream *stream; /* a publisher's sender, or a relay's receiver */
	uint64_t parsed;       /* its records are whole up to here */
	uint64_t scanned;      /* the head that @parsed has caught up with */
	bool skips;	       /* outputs that lag lose records, and never hold it up */
	bool ready;	       /* it gets all that is published from now on */
	bool corrupt;	       /* it holds something that is no record */
	bool listed;
	struct table_entry by_topic;

	/* Its outputs, by cursor: those that it keeps every record for, and the rest. */
	struct tree awaited, skippable;
	/* Their groups, by whether they have heard @news. */
	struct list told, untold;
	struct tee_news news;
	uint64_t widest_ring_bytes; /* of the outputs served since it was last empty */

	/* These are for one that skips. */
	uint64_t resume;	       /* where an output that has lost records goes on */
	uint64_t waited_ns, looked_ns; /* how long outputs with room have held it up, as of then */
};

struct tee_output_ops {
	/* Whether it takes no more. */
	bool (*is_over)(const struct tee_output *output);
	/* It has had a turn, and may have more data, or want a larger ring. */
	void (*served)(struct tee_output *output);
	/* Its input has ended, with the positive errno value @error. It is detached after this. */
	void (*end)(struct tee_output *output, uint32_t error);
	/* Optional. It is about to be detached. */
	void (*leave)(struct tee_output *output);
};

struct tee_output {
	const struct tee_output_ops *ops;
	struct handle *handle;
	struct stream *stream; /* a feed's sender, or a subscription's receiver */
	struct saved_tee_output saved;

	struct tee_input *input; /* or NULL, and then the rest means nothing */
	struct tee_group *group;
	struct list node;  /* in one of its group's lists */
	struct tree *tree; /* one of its input's */
	struct tree_entry by_cursor;
	bool blocked; /* records wait that its ring has no room for */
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

static inline bool tee_has_outputs(const struct tee_input *input)
{
	return input->awaited.count || input->skippable.count;
}

void tee_output_init(struct tee_output *output, const struct tee_output_ops *ops,
		     struct handle *handle, struct stream *stream);
void tee_output_fini(struct tee_output *output);

/*
 * Attaches and saves @output, which gets all that reaches @input from now on. This and the next
 * return false without memory.
 */
bool tee_join(struct tee_output *output, struct tee_input *input);
/* Attaches it where its record says that it was. */
bool tee_attach(struct tee_output *output, struct tee_input *input);
/* Wakes its input, if it has one. The caller saves it. */
void tee_detach(struct tee_output *output);

/* For the turns of their handles. Each returns whether it has done anything, or has more to do. */
bool tee_serve_input(struct tee_input *input);
bool tee_serve_output(struct tee_output *output);

/* Whether its input holds anything that has not been copied to it. */
bool tee_output_lags(struct tee_output *output);

#endif
