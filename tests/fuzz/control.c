/* Requests from clients, who also write what they like in their slots. */
#include <stdlib.h>

#include "control/decode.h"
#include "fuzz/rig.h"

static void send_packet(struct rig *rig, unsigned int client, const void *packet, size_t length)
{
	struct rp_request request;

	for (enum connection_stage stage = STAGE_SILENT; stage <= STAGE_CONFIRMED; stage++) {
		struct cause cause = { 0 };

		if (request_decode(packet, length, stage, &request, &cause))
			expect(cause.text[0]);
		else if (stage == STAGE_CONFIRMED)
			rig_request(rig, client, &request);
	}
	rig_poll(rig);
}

static void send_raw(struct rig *rig, unsigned int client, struct input *input)
{
	size_t length;
	void *packet = take_block(input, &length);

	send_packet(rig, client, packet, length);
	free(packet);
}

/* Starts from a good request, and changes some of its bytes. */
static void send_request(struct rig *rig, unsigned int client, struct input *input)
{
	struct rp_request request = {
		.owner_uid = RIG_UID, .port = "p", .node = "b", .buffer_slot = RP_NO_SLOT
	};
	static const uint16_t types[] = { RP_REQUEST_LISTEN, RP_REQUEST_UNLISTEN, RP_REQUEST_OPEN,
					  RP_REQUEST_ACCEPT, RP_REQUEST_LAND };
	uint64_t kind = take_integer(input, 1);

	request.header.version = RP_CONTROL_VERSION;
	request.header.type = types[kind % 8 % array_length(types)];
	request.role = (uint32_t)(kind / 8);
	request.header.number = (uint32_t)take_integer(input, 1);
	request.slot = (uint32_t)take_value(input);
	request.window_bytes = take_value(input);
	for (uint64_t changes = take_integer(input, 1) % 4; changes; changes--) {
		size_t length, at = take_integer(input, 2) % sizeof(request);
		void *bytes = take_block(input, &length);

		memcpy((char *)&request + at, bytes, min_u64(length, sizeof(request) - at));
		free(bytes);
	}
	send_packet(rig, client, &request, sizeof(request));
}

void fuzz_make_seeds(const char *directory)
{
	for (unsigned char type = 0; type < 4; type++) {
		const unsigned char seed[] = {
			0, type, 50, RIG_SLOTS - 1, 0, 1, offsetof(struct rp_request, node),
			0, 1,	 0,  '.',
		};
		char name[] = { (char)('a' + type), 0 };

		seed_write(directory, name, seed, sizeof(seed));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	struct rig rig;

	rig_init(&rig);
	rig_populate_services(&rig);
	while (input.left) {
		uint64_t choice = take_integer(&input, 1);

		if (choice % 4 == 3)
			rig_disturb(&rig, &input);
		else if (choice % 16 == 2)
			send_raw(&rig, choice / 128, &input);
		else
			send_request(&rig, choice / 128, &input);
	}
	rig_fini(&rig);
	return 0;
}
