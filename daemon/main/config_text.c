#include "main/config_text.h"

#include <ctype.h>
#include <iconv.h>
#include <stdlib.h>

#define UTF8_BOM "\xef\xbb\xbf"
#define HEX_DIGITS "0123456789abcdefABCDEF"

static bool is_utf16(const unsigned char *text, size_t length)
{
	return length >= 2 &&
	       ((text[0] == 0xff && text[1] == 0xfe) || (text[0] == 0xfe && text[1] == 0xff));
}

static bool from_utf16(const void *text, size_t length, char *out, size_t room, size_t *written)
{
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	char *in = (char *)text, *end = out;
	bool converted;

	if ((intptr_t)converter == -1)
		return false;
	converted = iconv(converter, &in, &length, &end, &room) != (size_t)-1;
	iconv_close(converter);
	*written = (size_t)(end - out);
	return converted;
}

/* Returns a terminated copy. */
static char *decode(struct config_reader *reader, const void *text, size_t length)
{
	char *copy = config_allocate(reader, 2 * length + 1, 1);

	if (!copy)
		return NULL;
	if (!is_utf16(text, length))
		memcpy(copy, text, length);
	else if (!from_utf16(text, length, copy, 2 * length, &length))
		config_fail(reader, 0, "its UTF-16 cannot be decoded; save the file as UTF-8");
	if (strlen(copy) != length)
		config_fail(reader, 0, "it holds a zero byte, so it is not text; save it as UTF-8");
	return copy;
}

/* The length of the IPv6 address, with any zone and port, that starts at @text; or 0. */
static size_t ipv6_length(const char *text)
{
	const char *address = text + (*text == '[');
	size_t digits = strspn(address, HEX_DIGITS ":."), colons = 0;

	for (size_t i = 0; i < digits; i++)
		colons += address[i] == ':';
	if (colons < 2)
		return 0;
	return strcspn(text, " \t\r\n,}\"\\");
}

/* The length of the quoted text at @text, or 1 if it does not end on this line. */
static size_t quoted_length(const char *text, const char *end)
{
	for (const char *c = text + 1; c < end; c++) {
		if (*c == *text)
			return (size_t)(c + 1 - text);
		if (*c == '\\' && *text == '"')
			c++;
	}
	return 1;
}

static char *tidy_line(const char *line, const char *end, char *out)
{
	char *start = out;
	char last = 0; /* the last character that was not blank */

	for (const char *c = line; c < end;) {
		bool after_blank = c == line || isblank((unsigned char)c[-1]);
		size_t address = after_blank && last == ':' ? ipv6_length(c) : 0;
		size_t length = address ? address : 1;

		if (*c == '#' && after_blank)
			break;
		if ((*c == '"' || *c == '\'') && (!last || strchr(":,[{-", last)))
			length = quoted_length(c, end);
		if (address)
			*out++ = '"';
		out = mempcpy(out, c, length);
		if (address)
			*out++ = '"';
		c += length;
		if (!isblank((unsigned char)c[-1]))
			last = out[-1];
	}
	while (out > start && isblank((unsigned char)out[-1]))
		out--;
	return out;
}

static void tidy_lines(struct config_reader *reader, const char *text, char *out)
{
	if (strncmp(text, UTF8_BOM, strlen(UTF8_BOM)) == 0)
		text += strlen(UTF8_BOM);

	for (size_t line = 1; *text; line++) {
		const char *end = text + strcspn(text, "\r\n");
		char *start = out;

		out = tidy_line(text, end, out);
		if (out > start && text[strspn(text, " ")] == '\t')
			config_fail(
				reader, line,
				"this line is indented with a tab, which YAML forbids; use spaces");
		if (memmem(start, (size_t)(out - start), "\xc2\xa0", 2))
			config_fail(reader, line,
				    "this line holds a no-break space; use ordinary spaces");
		*out++ = '\n';
		text = end + (*end == '\r');
		text += *text == '\n';
	}
	*out = '\0';
}

char *config_text_tidy(struct config_reader *reader, const void *text, size_t length)
{
	char *decoded, *tidy = NULL;

	if (length > CONFIG_MAX_BYTES) {
		config_fail(
			reader, 0,
			"it is larger than the limit of 1 MiB; list peers as ranges, like gpu[001-128]");
		return NULL;
	}
	decoded = decode(reader, text, length);
	/* An address is at least as long as the quotes that it gains. */
	if (decoded && !reader->err)
		tidy = config_allocate(reader, 2 * strlen(decoded) + 2, 1);
	if (tidy)
		tidy_lines(reader, decoded, tidy);
	free(decoded);
	return tidy;
}
