#include "wire/handshake.h"

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <string.h>

#include "base/util.h"

/* A header: the magic, the stage that expects the message, the sender's role, the body's length. */
#define MAGIC_BYTES 4
#define HEADER_BYTES 8
#define MAC_BYTES ((size_t)crypto_verify_32_BYTES)

static const unsigned char magic[MAGIC_BYTES] = { 'R', 'P', 'L', 'K' };

static enum handshake_role peer_role(const struct handshake *handshake)
{
	return handshake->role == HANDSHAKE_CONNECTOR ? HANDSHAKE_ACCEPTOR : HANDSHAKE_CONNECTOR;
}

/* Keyed BLAKE2b. The purpose, with its terminator, keeps each use apart from all others. */
static void mac(unsigned char out[MAC_BYTES], const unsigned char key[HANDSHAKE_KEY_BYTES],
		const char *purpose, enum handshake_role role, uint64_t serial, const void *data,
		size_t length)
{
	const uint64_t numbers[] = { htole64(role), htole64(serial) };
	crypto_generichash_state state;

	crypto_generichash_init(&state, key, HANDSHAKE_KEY_BYTES, MAC_BYTES);
	crypto_generichash_update(&state, (const unsigned char *)purpose, strlen(purpose) + 1);
	crypto_generichash_update(&state, (const unsigned char *)numbers, sizeof(numbers));
	crypto_generichash_update(&state, data, length);
	crypto_generichash_final(&state, out, MAC_BYTES);
	sodium_memzero(&state, sizeof(state));
}

static void mac_hellos(const struct handshake *handshake, unsigned char out[MAC_BYTES],
		       const unsigned char *key, const char *purpose, enum handshake_role role)
{
	mac(out, key, purpose, role, 0, handshake->hello_hashes, sizeof(handshake->hello_hashes));
}

static void make_proof(const struct handshake *handshake, unsigned char proof[MAC_BYTES],
		       unsigned int key, enum handshake_role role)
{
	mac_hellos(handshake, proof, handshake->keys[key], "ringpost proof", role);
}

static void make_seal(struct handshake *handshake, unsigned char seal[MAC_BYTES],
		      enum handshake_role role, const unsigned char *body, size_t length)
{
	mac(seal, handshake->session_key, "ringpost note", role, handshake->note_counts[role]++,
	    body, length);
}

static unsigned char *begin_message(struct handshake *handshake)
{
	assert(handshake->output_length + HANDSHAKE_MESSAGE_BYTES <= sizeof(handshake->output));
	return handshake->output + handshake->output_length + HEADER_BYTES;
}

static void end_message(struct handshake *handshake, enum handshake_stage stage, size_t length)
{
	unsigned char *header = handshake->output + handshake->output_length;

	memcpy(header, magic, MAGIC_BYTES);
	header[4] = (unsigned char)stage;
	header[5] = (unsigned char)handshake->role;
	header[6] = (unsigned char)length;
	header[7] = (unsigned char)(length >> 8);
	handshake->output_length += HEADER_BYTES + length;
}

static void hash_hello(struct handshake *handshake, enum handshake_role role,
		       const unsigned char *body, size_t length)
{
	crypto_generichash(handshake->hello_hashes[role], crypto_generichash_BYTES, body, length,
			   NULL, 0);
}

static void send_hello(struct handshake *handshake)
{
	unsigned char *body = begin_message(handshake);
	size_t length = handshake_encode_hello(body, &handshake->self);

	hash_hello(handshake, handshake->role, body, length);
	end_message(handshake, HANDSHAKE_AWAIT_HELLO, length);
}

static void send_proofs(struct handshake *handshake, unsigned int first_key, unsigned int count)
{
	unsigned char *body = begin_message(handshake);

	for (unsigned int i = 0; i < count; i++)
		make_proof(handshake, body + i * MAC_BYTES, first_key + i, handshake->role);
	end_message(handshake, HANDSHAKE_AWAIT_PROOF, count * MAC_BYTES);
}

void handshake_init(struct handshake *handshake, enum handshake_role role,
		    const struct handshake_hello *self, const void *keys, unsigned int key_count)
{
	assert(key_count >= 1 && key_count <= HANDSHAKE_KEYS_MAX);
	*handshake = (struct handshake){ .role = role, .self = *self, .key_count = key_count };
	memcpy(handshake->keys, keys, (size_t)key_count * HANDSHAKE_KEY_BYTES);
	if (role == HANDSHAKE_CONNECTOR)
		send_hello(handshake);
}

void handshake_fini(struct handshake *handshake)
{
	sodium_memzero(handshake, sizeof(*handshake));
}

/* The connector proves first, so that merely dialling yields nothing to guess a key against. */
static int take_hello(struct handshake *handshake, const unsigned char *body, size_t length)
{
	if (!handshake_decode_hello(body, length, &handshake->peer))
		return -EBADMSG;
	hash_hello(handshake, peer_role(handshake), body, length);
	if (handshake->role == HANDSHAKE_ACCEPTOR)
		send_hello(handshake);
	else
		send_proofs(handshake, 0, handshake->key_count);
	handshake->stage = HANDSHAKE_AWAIT_PROOF;
	return HANDSHAKE_MORE;
}

/* Returns the first of our keys that made one of @proofs, or -1. */
static int find_shared_key(const struct handshake *handshake, const unsigned char *proofs,
			   size_t length)
{
	unsigned char expected[MAC_BYTES];

	for (unsigned int key = 0; key < handshake->key_count; key++) {
		make_proof(handshake, expected, key, peer_role(handshake));
		for (size_t offset = 0; offset < length; offset += MAC_BYTES)
			if (crypto_verify_32(expected, proofs + offset) == 0)
				return (int)key;
	}
	return -1;
}

static bool same_endpoint(const struct handshake_endpoint *a, const struct handshake_endpoint *b)
{
	return a->port == b->port && memcmp(a->address, b->address, sizeof(a->address)) == 0;
}

static int take_proofs(struct handshake *handshake, const unsigned char *body, size_t length)
{
	int key;

	if (length % MAC_BYTES || length > HANDSHAKE_KEYS_MAX * MAC_BYTES)
		return -EBADMSG;
	key = find_shared_key(handshake, body, length);
	if (handshake->role == HANDSHAKE_ACCEPTOR)
		send_proofs(handshake, key < 0 ? 0 : (unsigned int)key, key < 0 ? 0 : 1);
	if (key < 0)
		return -EKEYREJECTED;
	if (!same_endpoint(&handshake->self.local, &handshake->peer.remote) ||
	    !same_endpoint(&handshake->self.remote, &handshake->peer.local))
		return -EADDRNOTAVAIL;

	mac_hellos(handshake, handshake->session_key, handshake->keys[key], "ringpost session",
		   HANDSHAKE_CONNECTOR);
	sodium_memzero(handshake->keys, sizeof(handshake->keys));
	handshake->stage = HANDSHAKE_SEALED;
	return HANDSHAKE_AUTHENTICATED;
}

static int take_note(struct handshake *handshake, const unsigned char *body, size_t length,
		     struct handshake_note *note)
{
	unsigned char expected[MAC_BYTES];

	if (length < MAC_BYTES)
		return -EBADMSG;
	length -= MAC_BYTES;
	make_seal(handshake, expected, peer_role(handshake), body, length);
	if (crypto_verify_32(expected, body + length) != 0 ||
	    !handshake_decode_note(body, length, note))
		return -EBADMSG;
	return HANDSHAKE_NOTE;
}

static size_t body_bytes(const struct handshake *handshake)
{
	return handshake->input[6] | (size_t)handshake->input[7] << 8;
}

static bool header_fits(const struct handshake *handshake)
{
	return memcmp(handshake->input, magic, MAGIC_BYTES) == 0 &&
	       handshake->input[4] == handshake->stage &&
	       handshake->input[5] == peer_role(handshake) &&
	       body_bytes(handshake) <= HANDSHAKE_MESSAGE_BYTES - HEADER_BYTES;
}

size_t handshake_wanted(const struct handshake *handshake)
{
	if (handshake->input_length < HEADER_BYTES)
		return HEADER_BYTES - handshake->input_length;
	return HEADER_BYTES + body_bytes(handshake) - handshake->input_length;
}

static int take_input(struct handshake *handshake, struct handshake_note *note)
{
	const unsigned char *body = handshake->input + HEADER_BYTES;

	if (handshake->input_length < HEADER_BYTES)
		return HANDSHAKE_MORE;
	if (!header_fits(handshake))
		return -EBADMSG;
	if (handshake_wanted(handshake))
		return HANDSHAKE_MORE;

	handshake->input_length = 0;
	if (handshake->stage == HANDSHAKE_AWAIT_HELLO)
		return take_hello(handshake, body, body_bytes(handshake));
	if (handshake->stage == HANDSHAKE_AWAIT_PROOF)
		return take_proofs(handshake, body, body_bytes(handshake));
	return take_note(handshake, body, body_bytes(handshake), note);
}

int handshake_feed(struct handshake *handshake, const void *bytes, size_t length,
		   struct handshake_note *note)
{
	int result;

	if (handshake->stage == HANDSHAKE_BROKEN)
		return -EBADMSG;
	assert(length <= handshake_wanted(handshake));
	memcpy(handshake->input + handshake->input_length, bytes, length);
	handshake->input_length += length;
	result = take_input(handshake, note);
	if (result < 0) {
		handshake->stage = HANDSHAKE_BROKEN;
		handshake->input_length = 0;
	}
	return result;
}

void handshake_send(struct handshake *handshake, const struct handshake_note *note)
{
	unsigned char *body = begin_message(handshake);
	size_t length = handshake_encode_note(body, note);

	assert(handshake->stage == HANDSHAKE_SEALED);
	make_seal(handshake, body + length, handshake->role, body, length);
	end_message(handshake, HANDSHAKE_SEALED, length + MAC_BYTES);
}

unsigned int handshake_version(const struct handshake *handshake)
{
	uint64_t lowest = max_u64(handshake->self.version_min, handshake->peer.version_min);
	uint64_t highest = min_u64(handshake->self.version_max, handshake->peer.version_max);

	assert(handshake->stage == HANDSHAKE_SEALED);
	return highest >= lowest ? (unsigned int)highest : 0;
}

uint64_t handshake_features(const struct handshake *handshake)
{
	assert(handshake->stage == HANDSHAKE_SEALED);
	return handshake->self.features & handshake->peer.features;
}

void handshake_ticket(const struct handshake *handshake, enum handshake_role role,
		      unsigned char ticket[HANDSHAKE_TICKET_BYTES])
{
	unsigned char whole[MAC_BYTES];

	assert(handshake->stage == HANDSHAKE_SEALED);
	mac_hellos(handshake, whole, handshake->session_key, "ringpost ticket", role);
	memcpy(ticket, whole, HANDSHAKE_TICKET_BYTES);
}
