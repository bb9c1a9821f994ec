/*
 * The library's descriptors stay clear of 0, 1 and 2, even for a moment: if the app has closed one
 * of those, any of its threads may still print there.
 */
#ifndef RP_DESCRIPTOR_H
#define RP_DESCRIPTOR_H

/*
 * Make or receive descriptors between these two. They hold the fork lock, and fill the standard
 * descriptors that are closed with stand-ins on which every read and write fails.
 */
void rp_descriptors_lock(void);
void rp_descriptors_unlock(void);

/*
 * Pass each new descriptor through this, since another thread may have closed a standard one just
 * now. Returns @fd, a copy above 2 in its place, or -1 with errno. -1 passes through.
 */
int rp_descriptor_adopt(int fd);

/* Closes *@fd unless it is -1, and sets it to that. */
void rp_descriptor_close(int *fd);

#endif
