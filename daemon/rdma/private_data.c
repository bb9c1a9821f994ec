#include "rdma/private_data.h"

#include <endian.h>
#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "rdma/sizes.h"

#define PRIVATE_DATA_MAGIC 0x4d435052U /* "RPCM" */
#define PRIVATE_DATA_VERSION 1U
#define PROOF_BYTES 16U
#define WRITE_MIN_BYTES 4096U

/* Little-endian, and without padding. */
struct encoded {
	uint32_t magic;
	uint8_t version, verify_only;
	uint16_t length;
	uint16_t slots, slot_bytes;
	uint32_t write_max_bytes;
	unsigned char proof[PROOF_BYTES];
};

_Static_assert(sizeof(struct encoded) == PRIVATE_DATA_BYTES, "private data has no padding");

static void compute_proof(unsigned char proof[PROOF_BYTES], const struct encoded *encoded,
			  const unsigned char ticket[RDMA_TICKET_BYTES],
			  const struct address *endpoint)
{
	crypto_generichash_state state;

	crypto_generichash_init(&state, ticket, RDMA_TICKET_BYTES, PROOF_BYTES);
	crypto_generichash_update(&state, (const void *)encoded, offsetof(struct encoded, proof));
	crypto_generichash_update(&state, endpoint->host.s6_addr, sizeof(endpoint->host));
	crypto_generichash_update(&state, (const void *)&endpoint->port, sizeof(endpoint->port));
	crypto_generichash_final(&state, proof, PROOF_BYTES);
}

void private_data_encode(unsigned char bytes[PRIVATE_DATA_BYTES],
			 const struct private_data *private_data,
			 const unsigned char ticket[RDMA_TICKET_BYTES],
			 const struct address *endpoint)
{
	struct encoded encoded = {
		.magic = htole32(PRIVATE_DATA_MAGIC),
		.version = PRIVATE_DATA_VERSION,
		.verify_only = private_data->verify_only,
		.length = htole16(PRIVATE_DATA_BYTES),
		.slots = htole16(private_data->slots),
		.slot_bytes = htole16(private_data->slot_bytes),
		.write_max_bytes = htole32(private_data->write_max_bytes),
	};

	compute_proof(encoded.proof, &encoded, ticket, endpoint);
	memcpy(bytes, &encoded, sizeof(encoded));
}

int private_data_decode(const unsigned char bytes[PRIVATE_DATA_BYTES],
			struct private_data *private_data,
			const unsigned char ticket[RDMA_TICKET_BYTES],
			const struct address *endpoint)
{
	unsigned char proof[PROOF_BYTES];
	struct encoded encoded;
	struct private_data decoded;

	memcpy(&encoded, bytes, sizeof(encoded));
	if (le32toh(encoded.magic) != PRIVATE_DATA_MAGIC ||
	    encoded.version != PRIVATE_DATA_VERSION ||
	    le16toh(encoded.length) != PRIVATE_DATA_BYTES)
		return -EPROTO;
	compute_proof(proof, &encoded, ticket, endpoint);
	if (sodium_memcmp(proof, encoded.proof, PROOF_BYTES))
		return -EACCES;

	decoded = (struct private_data){
		.verify_only = encoded.verify_only,
		.slots = le16toh(encoded.slots),
		.slot_bytes = le16toh(encoded.slot_bytes),
		.write_max_bytes = le32toh(encoded.write_max_bytes),
	};
	if (!decoded.verify_only &&
	    (decoded.slots < SLOTS_MIN || decoded.write_max_bytes < WRITE_MIN_BYTES ||
	     decoded.slot_bytes < SLOT_HEADER_BYTES + PATH_FRAME_MIN_BYTES))
		return -EPROTO;
	*private_data = decoded;
	return 0;
}
