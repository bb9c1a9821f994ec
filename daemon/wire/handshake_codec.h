/* The bodies of the handshake's messages, as bytes. For handshake.c. */
#ifndef WIRE_HANDSHAKE_CODEC_H
#define WIRE_HANDSHAKE_CODEC_H

#include "wire/handshake.h"

/* These return the length. Any body fits in a message, with its header and seal. */
size_t handshake_encode_hello(unsigned char *body, const struct handshake_hello *hello);
size_t handshake_encode_note(unsigned char *body, const struct handshake_note *note);

/* These return false for nonsense. They skip bytes at the end, which a later version may add. */
bool handshake_decode_hello(const unsigned char *body, size_t length,
			    struct handshake_hello *hello);
bool handshake_decode_note(const unsigned char *body, size_t length, struct handshake_note *note);

#endif
