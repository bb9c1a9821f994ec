#include "rdma/offer.h"

#include <endian.h>
#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "rdma/sizes.h"

#define OFFER_MAGIC 0x4d435052U /* "RPCM" */
#define OFFER_VERSION 1U
#define PROOF_BYTES 16U
#define WRITE_MIN_BYTES 4096U

/* Little-endian, and without padding. */
struct encoded {
	uint32_t magic;
	uint8_t version, knock;
	uint16_t length;
	uint16_t slots, slot_bytes;
	uint32_t write_max_bytes;
	unsigned char proof[PROOF_BYTES];
};

_Static_assert(sizeof(struct encoded) == OFFER_BYTES, "an offer has no padding");

static void prove(unsigned char proof[PROOF_BYTES], const struct encoded *encoded,
		  const unsigned char ticket[RDMA_TICKET_BYTES], const struct address *endpoint)
{
	crypto_generichash_state state;

	crypto_generichash_init(&state, ticket, RDMA_TICKET_BYTES, PROOF_BYTES);
	crypto_generichash_update(&state, (const void *)encoded, offsetof(struct encoded, proof));
	crypto_generichash_update(&state, endpoint->host.s6_addr, sizeof(endpoint->host));
	crypto_generichash_update(&state, (const void *)&endpoint->port, sizeof(endpoint->port));
	crypto_generichash_final(&state, proof, PROOF_BYTES);
}

void offer_encode(unsigned char bytes[OFFER_BYTES], const struct offer *offer,
		  const unsigned char ticket[RDMA_TICKET_BYTES], const struct address *endpoint)
{
	struct encoded encoded = {
		.magic = htole32(OFFER_MAGIC),
		.version = OFFER_VERSION,
		.knock = offer->knock,
		.length = htole16(OFFER_BYTES),
		.slots = htole16(offer->slots),
		.slot_bytes = htole16(offer->slot_bytes),
		.write_max_bytes = htole32(offer->write_max_bytes),
	};

	prove(encoded.proof, &encoded, ticket, endpoint);
	memcpy(bytes, &encoded, sizeof(encoded));
}

int offer_decode(const unsigned char bytes[OFFER_BYTES], struct offer *offer,
		 const unsigned char ticket[RDMA_TICKET_BYTES], const struct address *endpoint)
{
	unsigned char proof[PROOF_BYTES];
	struct encoded encoded;
	struct offer decoded;

	memcpy(&encoded, bytes, sizeof(encoded));
	if (le32toh(encoded.magic) != OFFER_MAGIC || encoded.version != OFFER_VERSION ||
	    le16toh(encoded.length) != OFFER_BYTES)
		return -EPROTO;
	prove(proof, &encoded, ticket, endpoint);
	if (sodium_memcmp(proof, encoded.proof, PROOF_BYTES))
		return -EACCES;

	decoded = (struct offer){
		.knock = encoded.knock,
		.slots = le16toh(encoded.slots),
		.slot_bytes = le16toh(encoded.slot_bytes),
		.write_max_bytes = le32toh(encoded.write_max_bytes),
	};
	if (!decoded.knock &&
	    (decoded.slots < SLOTS_MIN || decoded.write_max_bytes < WRITE_MIN_BYTES ||
	     decoded.slot_bytes < SLOT_HEADER_BYTES + PATH_FRAME_MIN_BYTES))
		return -EPROTO;
	*offer = decoded;
	return 0;
}
