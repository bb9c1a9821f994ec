/*
 * The start of a link: two daemons greet each other, prove that they share a cluster key, and then
 * exchange sealed notes about the path to use. docs/handshake.md gives the formats.
 *
 * Does no I/O, reads no clock and draws no randomness. The owner calls sodium_init() first.
 */
#ifndef WIRE_HANDSHAKE_H
#define WIRE_HANDSHAKE_H

#include <sodium.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HANDSHAKE_KEY_BYTES 32
#define HANDSHAKE_KEYS_MAX 2
#define HANDSHAKE_NONCE_BYTES 32
#define HANDSHAKE_TICKET_BYTES 16
#define HANDSHAKE_TEXT_BYTES 256 /* with the terminator */
#define HANDSHAKE_ENDPOINTS_MAX 8
#define HANDSHAKE_MESSAGE_BYTES 1024

enum handshake_role {
	HANDSHAKE_CONNECTOR,
	HANDSHAKE_ACCEPTOR
};

/* The sender's transport setting. */
enum handshake_wish {
	HANDSHAKE_WISH_AUTO,
	HANDSHAKE_WISH_RDMA,
	HANDSHAKE_WISH_TCP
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
	uint64_t features;
	uint64_t incarnation; /* not 0 */
	uint8_t wish, flags;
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

enum handshake_stage {
	HANDSHAKE_AWAIT_HELLO,
	HANDSHAKE_AWAIT_PROOF,
	HANDSHAKE_SEALED,
	HANDSHAKE_BROKEN
};

enum handshake_event {
	HANDSHAKE_MORE,
	HANDSHAKE_AUTHENTICATED,
	HANDSHAKE_NOTE
};

struct handshake {
	enum handshake_role role;
	enum handshake_stage stage;
	struct handshake_hello self;
	struct handshake_hello peer; /* once it has come; a mere claim until authenticated */

	/* The owner sends this after each call, also one that failed, and zeroes the length. */
	unsigned char output[2 * HANDSHAKE_MESSAGE_BYTES];
	size_t output_length;

	unsigned char input[HANDSHAKE_MESSAGE_BYTES];
	size_t input_length;
	unsigned char keys[HANDSHAKE_KEYS_MAX][HANDSHAKE_KEY_BYTES];
	unsigned int key_count;
	unsigned char hello_hashes[2][crypto_generichash_BYTES]; /* by role */
	unsigned char session_key[HANDSHAKE_KEY_BYTES];
	uint64_t note_counts[2]; /* by role */
};

/* @keys holds @key_count keys end to end, at least one. @self has a fresh, random nonce. */
void handshake_init(struct handshake *handshake, enum handshake_role role,
		    const struct handshake_hello *self, const void *keys, unsigned int key_count);

/* Wipes the secrets. */
void handshake_fini(struct handshake *handshake);

/* How many bytes to feed at most: never 0, and never beyond the end of the current message. */
size_t handshake_wanted(const struct handshake *handshake);

/**
 * handshake_feed() - take bytes from the peer
 *
 * Return: a handshake_event, with @note filled for HANDSHAKE_NOTE; or one of these, which are
 * final: -EBADMSG        this is no handshake, or a note was forged, repeated or reordered
 *   -EKEYREJECTED   the two sides share no key
 *   -EADDRNOTAVAIL  they do, but see different TCP endpoints: something relays the connection
 */
int handshake_feed(struct handshake *handshake, const void *bytes, size_t length,
		   struct handshake_note *note);

/* The rest is for after HANDSHAKE_AUTHENTICATED. */

void handshake_send(struct handshake *handshake, const struct handshake_note *note);

/* The highest version that both speak, or 0. */
unsigned int handshake_version(const struct handshake *handshake);

/* The secret that @role shows to admit the RDMA connection of this handshake. */
void handshake_ticket(const struct handshake *handshake, enum handshake_role role,
		      unsigned char ticket[HANDSHAKE_TICKET_BYTES]);

#endif
