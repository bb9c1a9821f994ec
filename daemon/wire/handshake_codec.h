/* The handshake's messages, and their bodies as bytes. */
#ifndef WIRE_HANDSHAKE_CODEC_H
#define WIRE_HANDSHAKE_CODEC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HANDSHAKE_NONCE_BYTES 32
#define HANDSHAKE_TEXT_BYTES 256 /* with the terminator */
#define HANDSHAKE_ENDPOINTS_MAX 8
#define HANDSHAKE_MESSAGE_BYTES 1024

/* The sender's transport setting. */
enum handshake_transport {
	HANDSHAKE_TRANSPORT_AUTO,
	HANDSHAKE_TRANSPORT_RDMA,
	HANDSHAKE_TRANSPORT_TCP
};

enum {
	HANDSHAKE_HAS_RDMA = 1,
	HANDSHAKE_UPGRADE = 2,	   /* connector: replace our TCP path by RDMA, or do nothing */
	HANDSHAKE_RDMA_FAILED = 4, /* connector: our last path was RDMA, and it broke */
};

/* An IPv4 address is held in its IPv4-mapped form, so that each has one spelling. */
struct handshake_endpoint {
	unsigned char address[16];
	uint16_t port;
};

struct handshake_hello {
	uint16_t version_min, version_max;
	uint64_t features;    /* that the sender offers */
	uint64_t incarnation; /* not 0 */
	uint8_t transport, flags;
	unsigned char nonce[HANDSHAKE_NONCE_BYTES];
	struct handshake_endpoint local, remote; /* of the TCP connection, as the sender sees it */
	char node[HANDSHAKE_TEXT_BYTES];
	char dialled[HANDSHAKE_TEXT_BYTES]; /* connector: the node that it wants */
	char no_rdma[HANDSHAKE_TEXT_BYTES]; /* why HANDSHAKE_HAS_RDMA is not set */
};

enum handshake_note_type {
	HANDSHAKE_USE_TCP = 1, /* from the acceptor, with the reason; the connector echoes it */
	HANDSHAKE_TRY_RDMA,    /* from the acceptor, with its endpoints */
	HANDSHAKE_DECLINE,     /* from the acceptor, with the reason: no path comes of this */
	HANDSHAKE_RDMA_UP,     /* after TRY_RDMA, each side sends this or the next */
	HANDSHAKE_RDMA_DOWN,
};

struct handshake_note {
	uint8_t type, endpoint_count;
	struct handshake_endpoint endpoints[HANDSHAKE_ENDPOINTS_MAX];
	char text[HANDSHAKE_TEXT_BYTES];
};

/* These return the length. Any body fits in a message, with its header and seal. */
size_t handshake_encode_hello(unsigned char *body, const struct handshake_hello *hello);
size_t handshake_encode_note(unsigned char *body, const struct handshake_note *note);

/* These return false for nonsense. They skip bytes at the end, which a later version may add. */
bool handshake_decode_hello(const unsigned char *body, size_t length,
			    struct handshake_hello *hello);
bool handshake_decode_note(const unsigned char *body, size_t length, struct handshake_note *note);

#endif
