/*
 * The start of a link: two daemons greet each other, prove that they share a cluster key, and then
 * exchange sealed notes about the path to use. docs/handshake.md gives the formats.
 *
 * Does no I/O, reads no clock and draws no randomness. The owner calls sodium_init() first.
 */
#ifndef WIRE_HANDSHAKE_H
#define WIRE_HANDSHAKE_H

#include <sodium.h>

#include "wire/handshake_codec.h"

#define HANDSHAKE_KEY_BYTES 32
#define HANDSHAKE_KEYS_MAX 2
#define HANDSHAKE_TICKET_BYTES 16

enum handshake_role {
	HANDSHAKE_CONNECTOR,
	HANDSHAKE_ACCEPTOR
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
 * Return: a handshake_event, with @note filled for HANDSHAKE_NOTE; or a final error:
 *   -EBADMSG        this is no handshake, or a note was forged, repeated or reordered
 *   -EKEYREJECTED   the two sides share no key
 *   -EADDRNOTAVAIL  they do, but see different TCP endpoints: something relays the connection
 */
int handshake_feed(struct handshake *handshake, const void *bytes, size_t length,
		   struct handshake_note *note);

/* The rest is for after HANDSHAKE_AUTHENTICATED. */

void handshake_send(struct handshake *handshake, const struct handshake_note *note);

/* The highest version that both speak, or 0. */
unsigned int handshake_version(const struct handshake *handshake);

/* The feature bits that both offer. Both sides get the same answer. */
uint64_t handshake_features(const struct handshake *handshake);

/* The secret that @role shows to admit the RDMA connection of this handshake. */
void handshake_ticket(const struct handshake *handshake, enum handshake_role role,
		      unsigned char ticket[HANDSHAKE_TICKET_BYTES]);

#endif
