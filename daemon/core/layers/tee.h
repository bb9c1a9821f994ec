/*
 * Copies a topic's records from one stream, the input, into the rings of its children, the outputs.
 *
 * An input is a publisher's source or a relay's sink. An output is a feed's source or a
 * subscription's sink, so each subscriber reads memory that no other can touch. Only whole records
 * are copied, and an output saves its head together with its place in the input: a restart neither
 * repeats nor loses one.
 */
#ifndef CORE_LAYERS_TEE_H
#define CORE_LAYERS_TEE_H

#include "core/channel.h"

/* What a skipping input keeps back, half its ring, must leave room for the largest record. */
#define TEE_RING_MIN_BYTES (16 * KIB)

void tee_init(struct channel *input);

/* Ties and saves @output, which gets all that reaches @input from now on. */
void tee_join(struct channel *output, struct channel *input);

/* Each returns whether anything moved. */
bool tee_serve_input(struct channel *input);
bool tee_serve_output(struct channel *output);

/* Whether the input of @output, which is tied, holds anything that has not been copied to it. */
bool tee_output_lags(struct channel *output);

/* Ends @output behind its data, with the positive errno value @error. */
void tee_end_output(struct channel *output, uint32_t error);
bool tee_output_is_over(const struct channel *output);

#endif
