#include "main/config_text.h"

#include <ctype.h>
#include <iconv.h>
#include <stdlib.h>

#define UTF8_BOM "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
#define HEX_DIGITS "0123456789abcdefABCDEF"

static bool ends_line(const char *c)
{
	return *c == '\n' || (*c == '\r' && c[1] != '\n');
}

size_t config_text_line_at(const char *text, size_t offset)
{
	size_t line = 1;

	for (size_t i = 0; i < offset && text[i]; i++)
		line += ends_line(text + i);
	return line;
}

bool config_text_has_tab_indent(const char *text, size_t line)
{
	for (; line > 1 && *text; text++)
		line -= ends_line(text);
	return text[strspn(text, " ")] == '\t';
}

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

/* Returns a terminated copy in UTF-8. */
static char *decode(struct config_reader *reader, const void *text, size_t length)
{
	char *copy = config_allocate(reader, 2 * length + 1, 1);
	bool whole = true;

	if (!copy)
		return NULL;
	if (is_utf16(text, length))
		whole = from_utf16(text, length, copy, 2 * length, &length);
	else
		memcpy(copy, text, length);
	if (!whole || strlen(copy) != length)
		config_fail(reader, config_text_line_at(copy, length),
			    "this is not plain text (%s); save the file as UTF-8",
			    whole ? "it holds a zero byte" : "broken UTF-16");
	return copy;
}

/* The length of the IPv6 address at @text, with any zone and port, if it needs quotes; or 0. */
static size_t address_length(const char *text)
{
	const char *address = text + (*text == '[');
	size_t digits = strspn(address, HEX_DIGITS ":."), colons = 0, length;

	for (size_t i = 0; i < digits; i++)
		colons += address[i] == ':';
	if (colons < 2)
		return 0;
	length = strcspn(text, " \t\r\n,}\"\\");
	/* YAML takes one like 2001:db8::1 for text as it is. */
	return length == digits && text[0] != ':' && text[length - 1] != ':' ? 0 : length;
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

/* The length of the host list at @text, such as cn[01-04], if it has a range; or 0. */
static size_t ranges_length(const char *text)
{
	const char *c = text, *end = text;
	bool has_range = false;

	for (;; c++) {
		if (*c == '[') {
			size_t inner = strspn(c + 1, "0123456789,- ");

			if (!inner || c[1 + inner] != ']')
				break;
			has_range = true;
			c += 1 + inner;
		} else if (!isalnum((unsigned char)*c) && !(*c && strchr("._- ", *c)) &&
			   !(*c == ':' && isdigit((unsigned char)c[1]))) {
			break;
		}
		if (*c != ' ')
			end = c + 1;
	}
	return has_range ? (size_t)(end - text) : 0;
}

/* @depth counts the brackets and braces of YAML's own that are open. */
static char *rewrite_line(const char *line, const char *end, size_t *depth, char *out)
{
	char *start = out;
	char last = 0; /* the last character that was not blank */

	for (const char *c = line; c < end;) {
		bool after_blank = c == line || isblank((unsigned char)c[-1]);
		bool starts_value = !last || (*depth && strchr(",[{", last)) ||
				    (after_blank && (last == ':' || (last == '-' && !*depth)));
		size_t unquoted = after_blank && last == ':' ? address_length(c) : 0, length;

		if (*c == '#' && after_blank)
			break;
		if (!unquoted && *depth && starts_value && isalnum((unsigned char)*c))
			unquoted = ranges_length(c);
		length = unquoted ? unquoted : 1;
		if ((*c == '"' || *c == '\'') && (!last || strchr(":,[{-", last)))
			length = quoted_length(c, end);
		if (!unquoted && (*c == '[' || *c == '{') && (*depth || starts_value))
			++*depth;
		else if (!unquoted && (*c == ']' || *c == '}') && *depth)
			--*depth;
		/* Outside brackets, YAML allows no comma after a closing quote. */
		if (unquoted && !*depth && c[length] == ',')
			length++;
		if (unquoted)
			*out++ = '"';
		out = mempcpy(out, c, length);
		if (unquoted)
			*out++ = '"';
		c += length;
		if (!isblank((unsigned char)c[-1]))
			last = out[-1];
	}
	while (out > start && isblank((unsigned char)out[-1]))
		out--;
	return out;
}

static void rewrite_lines(const char *text, char *out)
{
	size_t depth = 0;

	if (strncmp(text, UTF8_BOM, strlen(UTF8_BOM)) == 0)
		text += strlen(UTF8_BOM);
	while (*text) {
		const char *end = text + strcspn(text, "\r\n");
		size_t breaks = strspn(end, "\r\n");

		out = mempcpy(rewrite_line(text, end, &depth, out), end, breaks);
		text = end + breaks;
	}
	*out = '\0';
}

char *config_text_for_yaml(struct config_reader *reader, const void *text, size_t length)
{
	char *decoded, *yaml = NULL;
	const char *space = NULL;

	if (length > CONFIG_MAX_BYTES) {
		config_fail(
			reader, 0,
			"it is larger than the limit of 1 MiB; list peers as ranges, like gpu[001-128]");
		return NULL;
	}
	decoded = decode(reader, text, length);
	/* An address or a range is at least as long as the quotes that it gains. */
	if (decoded && !reader->err)
		yaml = config_allocate(reader, 2 * strlen(decoded) + 1, 1);
	if (yaml) {
		rewrite_lines(decoded, yaml);
		space = strstr(yaml, NO_BREAK_SPACE);
	}
	/* YAML takes it for a letter, so any later refusal would quote text that looks right. */
	if (space)
		config_fail(reader, config_text_line_at(yaml, (size_t)(space - yaml)),
			    "this line holds a no-break space; use ordinary spaces");
	free(decoded);
	return yaml;
}
