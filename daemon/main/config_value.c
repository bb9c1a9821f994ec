#include "main/config_value.h"

#include <ctype.h>
#include <grp.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/util.h"

#define DIGITS "0123456789"
#define UNIT_LETTERS "KMGT"
#define ACCOUNT_BUFFER_BYTES (4 * MIB) /* a group's entry lists all its members */
#define RATE_LEAST_BYTES KIB
#define RATE_MOST_BYTES (1024 * GIB)

void config_refuse(struct config_reader *reader, const struct config_node *node, const char *wanted)
{
	static const char *const kinds[] = { [CONFIG_EMPTY] = "empty",
					     [CONFIG_MAPPING] = "keys with values",
					     [CONFIG_LIST] = "a list" };
	const char *key = node->key ? node->key : "this entry";

	if (node->kind == CONFIG_SCALAR)
		config_fail(reader, node->line, "%.60s must be %s, not \"%.60s\"", key, wanted,
			    node->text);
	else
		config_fail(reader, node->line, "%.60s must be %s, not %s", key, wanted,
			    kinds[node->kind]);
}

const char *config_text(struct config_reader *reader, const struct config_node *node,
			const char *wanted)
{
	if (reader->err || !node)
		return NULL;
	if (node->kind != CONFIG_SCALAR)
		config_refuse(reader, node, wanted);
	return node->text;
}

static int index_of(const char *text, const char *const *choices)
{
	for (int i = 0; choices[i]; i++)
		if (strcasecmp(text, choices[i]) == 0)
			return i;
	return -1;
}

static int choose(struct config_reader *reader, const struct config_node *node,
		  const char *const *choices, const char *wanted, int fallback)
{
	const char *text = config_text(reader, node, wanted);
	int index = text ? index_of(text, choices) : fallback;

	if (index >= 0)
		return index;
	config_refuse(reader, node, wanted);
	return fallback;
}

int config_choice(struct config_reader *reader, const struct config_node *node,
		  const char *const *choices, int fallback)
{
	char wanted[96] = "";

	for (size_t i = 0; choices[i]; i++) {
		size_t used = strlen(wanted);
		const char *joint = choices[i + 1] ? ", " : " or ";

		snprintf(wanted + used, sizeof(wanted) - used, "%s%s", i ? joint : "", choices[i]);
	}
	return choose(reader, node, choices, wanted, fallback);
}

bool config_boolean(struct config_reader *reader, const struct config_node *node, bool fallback)
{
	static const char *const pairs[] = { "false", "true", "no", "yes", "off",
					     "on",    "0",    "1",  NULL };

	return choose(reader, node, pairs, "true or false", fallback) % 2;
}

/* Reads a decimal number, and gives the unit after it; NULL if there is no such number. */
static const char *read_decimal(const char *text, double *number)
{
	size_t length = strspn(text, DIGITS);
	char digits[32];

	if (text[length] == '.' && isdigit((unsigned char)text[length + 1]))
		length += 1 + strspn(text + length + 1, DIGITS);
	if (length == 0 || length >= sizeof(digits))
		return NULL;
	*(char *)mempcpy(digits, text, length) = '\0';
	*number = strtod(digits, NULL);
	return text + length + strspn(text + length, " ");
}

/* Takes 100000, 100,000 and 100_000, and hexadecimal after 0x. */
static bool parse_count(const char *text, double *number)
{
	size_t length = strspn(text, DIGITS);
	char *end;

	if (strncasecmp(text, "0x", 2) == 0) {
		*number = (double)strtoull(text, &end, 16);
		return !*end;
	}
	if (length == 0)
		return false;
	*number = (double)strtoull(text, NULL, 10);
	for (text += length; *text; text += 4) {
		if (length > 3 || !strchr(",_", *text) || strspn(text + 1, DIGITS) != 3)
			return false;
		*number = *number * 1000 + (double)strtoul(text + 1, NULL, 10);
	}
	return true;
}

/* Reads a number and a binary prefix, and gives what follows them. */
static const char *read_scaled(const char *text, double *number)
{
	const char *unit = read_decimal(text, number);
	const char *letter =
		unit && *unit ? strchr(UNIT_LETTERS, toupper((unsigned char)*unit)) : NULL;

	if (!letter)
		return unit;
	*number *= (double)(KIB << (10 * (letter - UNIT_LETTERS)));
	return unit + (tolower((unsigned char)unit[1]) == 'i' ? 2 : 1);
}

static bool parse_bytes(const char *text, double *number)
{
	static const char *const endings[] = { "", "B", "bytes", NULL };
	const char *rest = read_scaled(text, number);

	return rest && index_of(rest, endings) >= 0;
}

/* A small "b" is refused: beside a rate, many people mean bits by it. */
static bool parse_rate(const char *text, double *number)
{
	const char *rest = read_scaled(text, number);

	if (!rest || (*number != 0 && *number < RATE_LEAST_BYTES))
		return false;
	rest += *rest == 'B';
	return !*rest || strcasecmp(rest, "/s") == 0;
}

static bool parse_duration(const char *text, double *number)
{
	static const char *const endings[] = { "", "s", "sec", "seconds", NULL };
	const char *rest = read_decimal(text, number);

	*number *= NS_PER_S;
	return rest && index_of(rest, endings) >= 0;
}

static uint64_t read_number(struct config_reader *reader, const struct config_node *node,
			    bool (*parse)(const char *text, double *number), const char *wanted,
			    struct config_range range)
{
	const char *text = config_text(reader, node, wanted);
	double number = 0;

	if (!text)
		return range.fallback;
	if (parse(text, &number) && number >= (double)range.least && number <= (double)range.most)
		return (uint64_t)number;
	config_refuse(reader, node, wanted);
	return range.fallback;
}

uint64_t config_count(struct config_reader *reader, const struct config_node *node,
		      struct config_range range)
{
	char wanted[96];

	snprintf(wanted, sizeof(wanted), "a whole number from %" PRIu64 " to %" PRIu64, range.least,
		 range.most);
	return read_number(reader, node, parse_count, wanted, range);
}

/* Divides @amount, a whole number of KiB, by its largest exact unit, and gives that. */
static char scale_to_unit(uint64_t *amount)
{
	const char *letter = UNIT_LETTERS;

	for (*amount /= KIB; *amount % KIB == 0 && letter[1]; letter++)
		*amount /= KIB;
	return *letter;
}

uint64_t config_bytes(struct config_reader *reader, const struct config_node *node,
		      struct config_range range)
{
	uint64_t least = range.least, most = range.most;
	char least_unit = scale_to_unit(&least), most_unit = scale_to_unit(&most);
	char wanted[128];

	snprintf(wanted, sizeof(wanted),
		 "a size from %" PRIu64 "%c to %" PRIu64 "%c, written like 8M, 8 MiB or 1.5M",
		 least, least_unit, most, most_unit);
	return read_number(reader, node, parse_bytes, wanted, range);
}

uint64_t config_bytes_per_s(struct config_reader *reader, const struct config_node *node,
			    uint64_t fallback)
{
	return read_number(reader, node, parse_rate,
			   "bytes a second from 1K to 1T, like 100M or 1.5 GiB/s, or 0 for no cap",
			   (struct config_range){ 0, RATE_MOST_BYTES, fallback });
}

uint64_t config_duration_ns(struct config_reader *reader, const struct config_node *node,
			    struct config_range range)
{
	char wanted[96];

	snprintf(wanted, sizeof(wanted), "a number of seconds from %g to %g",
		 (double)range.least / NS_PER_S, (double)range.most / NS_PER_S);
	return read_number(reader, node, parse_duration, wanted, range);
}

bool config_path(struct config_reader *reader, const struct config_node *node, char *path,
		 size_t size)
{
	const char *text = config_text(reader, node, "a path");
	const char *slash = strrchr(reader->path, '/');
	size_t directory;

	if (!text)
		return false;
	directory = slash && *text != '/' ? (size_t)(slash + 1 - reader->path) : 0;
	if (*text == '~' || *text == '$' || strncmp(text, "\xe2\x80", 2) == 0)
		config_refuse(reader, node, "a plain path, without ~, variables or curly quotes");
	else if (directory + strlen(text) >= size)
		config_fail(reader, node->line,
			    "the path of %s has %zu bytes, and may have %zu; choose a shorter one",
			    node->key, directory + strlen(text), size - 1);
	else
		snprintf(path, size, "%.*s%s", (int)directory, reader->path, text);
	return !reader->err;
}

static bool look_up(const char *name, bool is_group, char *buffer, uint32_t *id)
{
	struct passwd user, *found_user = NULL;
	struct group group, *found_group = NULL;

	if (is_group)
		getgrnam_r(name, &group, buffer, ACCOUNT_BUFFER_BYTES, &found_group);
	else
		getpwnam_r(name, &user, buffer, ACCOUNT_BUFFER_BYTES, &found_user);
	if (found_group)
		*id = group.gr_gid;
	if (found_user)
		*id = user.pw_uid;
	return found_group || found_user;
}

uint32_t config_account(struct config_reader *reader, size_t line, const char *name, bool is_group)
{
	unsigned long long number = strtoull(name, NULL, 10);
	uint32_t id = 0;
	char *buffer;

	if (*name && !name[strspn(name, DIGITS)] && number < UINT32_MAX)
		return (uint32_t)number;

	name += is_group && *name == '@';
	buffer = reader->offline ? NULL : config_allocate(reader, ACCOUNT_BUFFER_BYTES, 1);
	if (!buffer || !look_up(name, is_group, buffer, &id))
		config_fail(reader, line,
			    "this node has no %s \"%.60s\"; correct the name, or give the number",
			    is_group ? "group" : "user", name);
	free(buffer);
	return id;
}
