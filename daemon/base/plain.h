/* Makes text that someone else chose safe for a terminal. ringpostctl uses this too. */
#ifndef BASE_PLAIN_H
#define BASE_PLAIN_H

#include <stdbool.h>
#include <stddef.h>

/* Line separators, and the marks that turn the direction of what follows. */
static inline bool plain_is_layout_mark(const unsigned char *text)
{
	return text[0] == 0xe2 && ((text[1] == 0x80 && text[2] >= 0xa8 && text[2] <= 0xae) ||
				   (text[1] == 0x81 && text[2] >= 0xa6 && text[2] <= 0xa9));
}

/* The length of the printable character at @text, or 0. */
static inline size_t plain_length(const unsigned char *text)
{
	size_t length = *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : 2;

	if (*text < 0x80)
		return *text >= ' ' && *text != 0x7f;
	if (*text < 0xc2 || *text > 0xf4 || (*text == 0xc2 && text[1] < 0xa0))
		return 0;
	for (size_t i = 1; i < length; i++)
		if ((text[i] & 0xc0) != 0x80)
			return 0;
	/* Overlong forms, surrogates, and what lies beyond Unicode. */
	if ((*text == 0xe0 && text[1] < 0xa0) || (*text == 0xf0 && text[1] < 0x90) ||
	    (*text == 0xed && text[1] >= 0xa0) || (*text == 0xf4 && text[1] >= 0x90))
		return 0;
	return plain_is_layout_mark(text) ? 0 : length;
}

/* Replaces all that could steer a terminal, or is not UTF-8, with '?'. */
static inline void make_plain(char *text)
{
	while (*text) {
		size_t length = plain_length((unsigned char *)text);

		if (!length)
			*text++ = '?';
		text += length;
	}
}

#endif
