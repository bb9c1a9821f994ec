#include <stdarg.h>
#include <string.h>

#include "ctl/doctor/findings.h"

#define FINDING_BYTES 1024

static const char *const level_names[] = { [LEVEL_OK] = "ok",
					   [LEVEL_NOTE] = "note",
					   [LEVEL_WARNING] = "warning",
					   [LEVEL_FAILURE] = "failure" };

void doctor_find(struct doctor *doctor, enum level level, const char *check, const char *remedy,
		 const char *format, ...)
{
	char finding[FINDING_BYTES], plain_remedy[FINDING_BYTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(finding, sizeof(finding), format, arguments);
	va_end(arguments);
	snprintf(plain_remedy, sizeof(plain_remedy), "%s", remedy ? remedy : "");
	make_plain(finding);
	make_plain(plain_remedy);
	/* A finding that is lost must not pass for health. */
	if (json_array_append_new(doctor->findings,
				  json_pack("{ssssssss?}", "level", level_names[level], "check",
					    check, "finding", finding, "remedy",
					    remedy ? plain_remedy : NULL))) {
		json_decref(doctor->findings);
		doctor->findings = NULL;
	}
}

void doctor_find_cause(struct doctor *doctor, enum level level, const char *check,
		       const char *cause, const char *fallback)
{
	const char *joint = strstr(cause, "; ");

	doctor_find(doctor, level, check, joint ? joint + 2 : fallback, "%.*s",
		    (int)(joint ? (size_t)(joint - cause) : strlen(cause)), cause);
}

enum level finding_level(const json_t *finding)
{
	enum level level = LEVEL_OK;

	while (level < LEVEL_FAILURE &&
	       strcmp(level_names[level], doctor_text(finding, "level")) != 0)
		level++;
	return level;
}

void finding_set_level(json_t *finding, enum level level)
{
	json_string_set(json_object_get(finding, "level"), level_names[level]);
}

const char *doctor_text(const json_t *object, const char *name)
{
	const char *text = json_string_value(json_object_get(object, name));

	return text ? text : "";
}

uint64_t doctor_number(const json_t *object, const char *name)
{
	return (uint64_t)json_integer_value(json_object_get(object, name));
}

const char *doctor_transport(const struct doctor *doctor)
{
	const char *name =
		doctor_text(doctor->status ? doctor->status : doctor->settings, "transport");

	return *name ? name : "auto";
}

enum level doctor_level_without_rdma(const struct doctor *doctor)
{
	bool alone = doctor->status
			     ? !*doctor_text(doctor->status, "listen")
			     : doctor->settings && !*doctor_text(doctor->settings, "key_file");

	if (strcmp(doctor_transport(doctor), "rdma") == 0)
		return LEVEL_FAILURE;
	return alone ? LEVEL_NOTE : LEVEL_WARNING;
}
