/* Packets from the daemon on the control socket, which is there to carry descriptors. */
#ifndef RP_PACKET_H
#define RP_PACKET_H

#include "internal/control.h"

#define RP_PACKET_MAX_FDS 2

struct rp_packet {
	struct rp_reply reply;	    /* with a local channel's file, only its header */
	int fds[RP_PACKET_MAX_FDS]; /* -1 where there is none */
	bool fds_lost;		    /* the process has no room for them */
};

/*
 * Takes one packet without waiting, or with MSG_PEEK in @flags a copy of it. Returns 0, -EAGAIN or
 * -ENOTCONN. Hold rp_descriptors_lock() until rp_packet_fini(), which closes the descriptors that
 * are still in it.
 */
int rp_packet_receive(int socket, int flags, struct rp_packet *packet);
void rp_packet_fini(struct rp_packet *packet);

/* Drops the next packet, with its descriptors. */
void rp_packet_drop(int socket);

#endif
