/* Registered memory that an app offers values from, and fetches them into. */
#ifndef CORE_LAYERS_BUFFER_H
#define CORE_LAYERS_BUFFER_H

#include "core/channel.h"

extern const struct role buffer_role;

/* Ties @channel to the buffer that @request names, if any, and notes the offset in it. */
int buffer_borrow(struct channel *channel, const struct rp_request *request, struct cause *cause);

/* Lays @window over @length bytes of the buffer that @borrower is tied to; false unless they fit.
 */
bool buffer_lend(const struct channel *borrower, uint64_t length, struct saved_window *window);

/* The note that @channel's request named. The app can write all of it. */
struct rp_note *buffer_note(const struct channel *channel);

#endif
