#include "control/admin_json.h"

#include <inttypes.h>
#include <stdio.h>

json_t *admin_object(const struct admin_field *fields, size_t count)
{
	json_t *object = json_object();
	bool whole = true;

	for (size_t i = 0; i < count; i++)
		if (json_object_set_new_nocheck(object, fields[i].name, fields[i].value) != 0)
			whole = false;
	if (whole)
		return object;
	json_decref(object);
	return NULL;
}

json_t *admin_number(uint64_t value)
{
	return json_integer((json_int_t)min_u64(value, INT64_MAX));
}

json_t *admin_number_if(bool present, uint64_t value)
{
	return present ? admin_number(value) : json_null();
}

json_t *admin_text(const char *text)
{
	char plain[RP_CAUSE_BYTES];

	if (!text || !*text)
		return json_null();
	snprintf(plain, sizeof(plain), "%s", text);
	for (char *c = plain; *c; c++)
		if (*c < ' ' || *c > '~')
			*c = '?';
	return json_string_nocheck(plain);
}

json_t *admin_path(const char *path)
{
	json_t *text = *path ? json_string(path) : NULL;

	return text ? text : json_null();
}

json_t *admin_incarnation(uint64_t incarnation)
{
	return incarnation ? json_sprintf("%016" PRIx64, incarnation) : json_null();
}

json_t *admin_endpoint(const struct endpoint *endpoint)
{
	if (!endpoint)
		return json_null();
	if (strchr(endpoint->host, ':'))
		return json_sprintf("[%s]:%u", endpoint->host, endpoint->port);
	return json_sprintf("%s:%u", *endpoint->host ? endpoint->host : "*", endpoint->port);
}
