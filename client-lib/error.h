/* The text behind rp_last_error(). Each function returns @err. */
#ifndef RP_ERROR_H
#define RP_ERROR_H

/* Records the usual cause and remedy for @err, without formatting; does nothing for 0. */
int rp_fail(int err);

int rp_fail_with(int err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* For a system call that has just failed: returns -errno. @action follows "cannot". */
int rp_fail_errno(const char *action);

#endif
