/* The handshake: bytes from a stranger, and the bodies that only a holder of the key can send. */
#include <string.h>

#include "base/util.h"
#include "fuzz/fuzz.h"
#include "wire/handshake.h"

static void begin(struct handshake *handshake, enum handshake_role role, unsigned char key_byte)
{
	struct handshake_hello hello = { .version_min = 1, .version_max = 1, .incarnation = 7 };
	unsigned char key[HANDSHAKE_KEY_BYTES] = { key_byte };

	expect(sodium_init() >= 0);
	hello.node[0] = role == HANDSHAKE_CONNECTOR ? 'a' : 'b';
	hello.dialled[0] = role == HANDSHAKE_CONNECTOR ? 'b' : 0;
	hello.nonce[0] = (unsigned char)role;
	handshake_init(handshake, role, &hello, key, 1);
}

/* Returns whether the peer was authenticated. */
static bool feed(struct handshake *handshake, const uint8_t *data, size_t size, size_t piece_most)
{
	struct handshake_note note;
	bool authenticated = false;

	while (size) {
		size_t piece = min_u64(min_u64(size, piece_most), handshake_wanted(handshake));
		int result;

		expect(piece);
		result = handshake_feed(handshake, data, piece, &note);
		expect(handshake->output_length <= sizeof(handshake->output));
		if (result < 0)
			break;
		authenticated |= result == HANDSHAKE_AUTHENTICATED;
		data += piece;
		size -= piece;
	}
	return authenticated;
}

/* Records what each side of a good handshake says. */
void fuzz_make_seeds(const char *directory)
{
	struct handshake_note note = { .type = HANDSHAKE_TRY_RDMA, .endpoint_count = 1 };
	unsigned char said[2][4 * HANDSHAKE_MESSAGE_BYTES], body[HANDSHAKE_MESSAGE_BYTES];
	struct handshake sides[2];
	size_t lengths[2] = { 0 };

	begin(&sides[0], HANDSHAKE_CONNECTOR, 1);
	begin(&sides[1], HANDSHAKE_ACCEPTOR, 1);
	for (int turn = 0; turn < 8; turn++) {
		struct handshake *speaker = &sides[turn % 2];
		size_t length;

		if (turn >= 6)
			handshake_send(speaker, &note);
		length = speaker->output_length;
		speaker->output_length = 0;
		memcpy(said[turn % 2] + lengths[turn % 2], speaker->output, length);
		lengths[turn % 2] += length;
		feed(&sides[!(turn % 2)], speaker->output, length, SIZE_MAX);
	}
	seed_write(directory, "connector", said[0], lengths[0]);
	seed_write(directory, "acceptor", said[1], lengths[1]);
	seed_write(directory, "hello", body, handshake_encode_hello(body, &sides[0].self));
	seed_write(directory, "note", body, handshake_encode_note(body, &note));
}

static void decode_bodies(const uint8_t *data, size_t size)
{
	unsigned char body[HANDSHAKE_MESSAGE_BYTES];
	struct handshake_hello hello, hello_again;
	struct handshake_note note, note_again;

	if (handshake_decode_hello(data, size, &hello)) {
		expect(handshake_decode_hello(body, handshake_encode_hello(body, &hello),
					      &hello_again));
		expect(hello.incarnation && strcmp(hello.node, hello_again.node) == 0);
	}
	if (handshake_decode_note(data, size, &note)) {
		expect(note.endpoint_count <= HANDSHAKE_ENDPOINTS_MAX);
		expect(handshake_decode_note(body, handshake_encode_note(body, &note),
					     &note_again));
		expect(strcmp(note.text, note_again.text) == 0);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	decode_bodies(data, size);
	/* The seeds were made under the first key, so nothing may pass under the second. */
	for (int i = 0; i < 4; i++) {
		struct handshake handshake;
		bool authenticated;

		begin(&handshake, i % 2 ? HANDSHAKE_ACCEPTOR : HANDSHAKE_CONNECTOR, i < 2 ? 1 : 2);
		handshake.output_length = 0;
		authenticated = feed(&handshake, data, size, 1 + size % 97);
		expect(i < 2 || !authenticated);
		handshake_fini(&handshake);
	}
	return 0;
}
