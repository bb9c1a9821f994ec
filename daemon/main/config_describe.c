#include "main/config_describe.h"

#include "base/plain.h"
#include "control/admin_host.h"
#include "main/host_check.h"

static json_t *describe_settings(const struct settings *settings)
{
	struct admin_field fields[] = {
		{ "version", admin_text(PACKAGE_VERSION) },
		{ "error", json_null() },
		{ "config", admin_path(settings->file) },
		{ "node", admin_text(settings->core.node) },
		{ "socket", admin_path(settings->socket) },
		{ "transport", admin_text(settings_transport_name(settings)) },
		{ "rdma_device", admin_text(settings->rdma_device) },
		{ "key_file", admin_path(settings->key_files[0]) },
		{ "previous_key_file", admin_path(settings->key_files[1]) },
		{ "peers", admin_number(settings_count_other_nodes(settings)) },
		{ "memory_budget_bytes", admin_number(settings->core.memory_bytes) },
	};

	return admin_add_host(admin_object(fields, array_length(fields)), settings);
}

bool config_describe(const struct invocation *invocation, FILE *output)
{
	struct invocation keyless = *invocation;
	struct settings settings;
	struct cause cause;
	json_t *description;
	int err;

	keyless.skips_keys = true;
	err = invocation_load(&keyless, &settings, &cause);
	if (err) {
		make_plain(cause.text);
		description = json_pack("{ssss}", "version", PACKAGE_VERSION, "error", cause.text);
	} else {
		host_check(&settings, NULL);
		description = describe_settings(&settings);
		settings_fini(&settings);
	}
	if (json_dumpf(description, output, JSON_INDENT(2) | JSON_ENSURE_ASCII) ||
	    fputc('\n', output) == EOF)
		err = -1;
	json_decref(description);
	return !err;
}
