/* The text behind rp_last_error(). Each rp_fail function returns @err. */
#ifndef RP_ERROR_H
#define RP_ERROR_H

#include <stdint.h>

#define RP_MAX_ERRNO 4095
#define RP_SLOT_TEXT_BYTES 512

/* The usual cause and remedy of the positive @error. */
const char *rp_usual_text(int error);

/*
 * The same for the negative @err that a slot shows together with @status. For -EDQUOT that names
 * the limit, if the daemon on @node has said which it is. The result may lie in @text.
 */
const char *rp_slot_text(int err, int32_t status, const char *node, char text[RP_SLOT_TEXT_BYTES]);

void rp_record_usual_text(int error);

/* Records that for @err, without formatting; does nothing for 0. */
static inline int rp_fail(int err)
{
	if (err)
		rp_record_usual_text(-err);
	return err;
}

int rp_fail_with(int err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* For a system call that has just failed: returns -errno. @action follows "cannot". */
int rp_fail_errno(const char *action);

#endif
