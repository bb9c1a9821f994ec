#include "control/admin_host.h"

/* Each under its name. */
static json_t *describe_warnings(const struct settings *settings)
{
	struct admin_field fields[WARNINGS];
	size_t count = 0;

	for (enum warning warning = 0; warning < WARNINGS; warning++)
		if (*settings->warnings[warning].text)
			fields[count++] = (struct admin_field){
				warning_name(warning), admin_text(settings->warnings[warning].text)
			};
	return admin_object(fields, count);
}

json_t *admin_add_host(json_t *object, const struct settings *settings)
{
	static const char *const sources[] = { [BUDGET_FROM_RAM] = "ram",
					       [BUDGET_FROM_CGROUP] = "cgroup",
					       [BUDGET_CONFIGURED] = "configuration" };
	const struct cgroup_limit *limit = &settings->cgroup;
	struct admin_field fields[] = {
		{ "memory_budget_source", admin_text(sources[settings->budget_source]) },
		{ "cgroup_limit_bytes", admin_number_if(*limit->file, limit->bytes) },
		{ "cgroup_limit_file", admin_path(limit->file) },
		{ "huge_pages", json_boolean(settings->huge_pages &&
					     !*settings->warnings[WARNING_HUGE_PAGES].text) },
		{ "warnings", describe_warnings(settings) },
	};
	json_t *added = admin_object(fields, array_length(fields));
	bool failed = json_object_update(object, added);

	json_decref(added);
	if (!failed)
		return object;
	json_decref(object);
	return NULL;
}
