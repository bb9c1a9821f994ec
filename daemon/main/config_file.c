#include "main/config_file.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "main/config_key.h"
#include "main/config_limits.h"
#include "main/config_nodes.h"
#include "main/config_schema.h"
#include "main/config_value.h"

static void read_process(struct config_reader *reader, const struct config_node *top,
			 struct settings *settings)
{
	static const char *const levels[] = { [LOG_LEVEL_ERROR] = "error",
					      [LOG_LEVEL_WARNING] = "warning",
					      [LOG_LEVEL_INFO] = "info",
					      [LOG_LEVEL_DEBUG] = "debug",
					      NULL };
	const struct config_node *cpu = config_child(top, "cpu");
	const struct config_node *group = config_child(top, "admin_group");
	const char *group_name = config_text(reader, group, "a group's name or number");
	struct config_range drain = { 0, 3600 * NS_PER_S, 5 * NS_PER_S };
	struct config_range cpus = { 0, CPU_SETSIZE - 1, 0 };

	snprintf(settings->socket, sizeof(settings->socket), "%s", RP_DEFAULT_SOCKET);
	config_path(reader, config_child(top, "socket"), settings->socket,
		    sizeof(settings->socket));
	settings->log_level =
		config_choice(reader, config_child(top, "log_level"), levels, LOG_LEVEL_INFO);
	settings->drain_timeout_ns =
		config_duration_ns(reader, config_child(top, "drain_timeout_s"), drain);
	settings->core.busy_poll = config_boolean(reader, config_child(top, "busy_poll"), false);
	settings->membarrier = config_boolean(reader, config_child(top, "membarrier"), true);
	settings->cpu = cpu ? (int)config_count(reader, cpu, cpus) : -1;
	if (group_name) {
		settings->has_admin_group = true;
		settings->admin_gid = config_account(reader, group->line, group_name, true);
	}
}

static void read_links(struct config_reader *reader, const struct config_node *top,
		       struct settings *settings)
{
	static const char *const transports[] = {
		[TRANSPORT_AUTO] = "auto", [TRANSPORT_RDMA] = "rdma", [TRANSPORT_TCP] = "tcp", NULL
	};
	struct config_range timeout = { 100 * NS_PER_MS, 604800 * NS_PER_S, 60 * NS_PER_S };
	struct config_range inflight = { 64 * KIB, GIB, 2 * MIB };

	settings->transport =
		config_choice(reader, config_child(top, "transport"), transports, TRANSPORT_AUTO);
	settings->core.peer_timeout_ns =
		config_duration_ns(reader, config_child(top, "peer_timeout_s"), timeout);
	settings->core.inflight_bytes =
		config_bytes(reader, config_child(top, "link_inflight"), inflight);
}

static void read_rdma(struct config_reader *reader, const struct config_node *node,
		      struct settings *settings)
{
	static const char wanted[] = "one of the names that ibv_devices lists";
	const struct config_node *rdma = config_section(reader, node, SECTION_RDMA);
	const struct config_node *device = config_child(rdma, "device");
	const char *name = config_text(reader, device, wanted);

	if (name && (strlen(name) >= sizeof(settings->rdma_device) || strpbrk(name, " ,/")))
		config_refuse(reader, device, wanted);
	else if (name)
		snprintf(settings->rdma_device, sizeof(settings->rdma_device), "%s", name);
	settings->rdma_tos = (uint8_t)config_count(reader, config_child(rdma, "tos"),
						   (struct config_range){ 0, UINT8_MAX, 0 });
}

static int read_settings(struct config_reader *reader, const void *text, size_t length,
			 struct settings *settings)
{
	struct settings fresh = { 0 };
	const struct config_node *top;
	struct config_node root;

	config_tree_init(reader, text, length, &root);
	top = config_section(reader, &root, SECTION_TOP);
	read_process(reader, top, &fresh);
	read_links(reader, top, &fresh);
	read_rdma(reader, config_child(top, "rdma"), &fresh);
	config_read_nodes(reader, top, &fresh);
	config_read_limits(reader, top, &fresh);
	config_read_keys(reader, top, &fresh);
	config_tree_fini(&root);

	if (reader->err)
		settings_fini(&fresh);
	else
		*settings = fresh;
	return reader->err;
}

int config_parse(const void *text, size_t length, struct settings *settings, struct cause *cause)
{
	struct config_reader reader = { .path = "configuration", .offline = true, .cause = cause };

	return read_settings(&reader, length ? text : "", length, settings);
}

/* Reads one byte beyond the limit, so that a larger file is noticed. */
static size_t read_file(struct config_reader *reader, char *text)
{
	FILE *file = fopen(reader->path, "re");
	size_t length = file ? fread(text, 1, CONFIG_MAX_BYTES + 1, file) : 0;

	if (!file || ferror(file)) {
		int error = errno;

		config_fail(reader, 0,
			    "cannot read the configuration: %s; name a readable file with -c",
			    strerror(error));
		reader->err = error ? -error : -EIO;
	}
	if (file)
		fclose(file);
	return length;
}

/* Symbolic links stay, since relative paths in the file start from the directory as it was named.
 */
static void note_origin(const char *path, struct settings *settings)
{
	char *directory = *path == '/' ? NULL : getcwd(NULL, 0);

	snprintf(settings->file, sizeof(settings->file), "%s%s%s", directory ? directory : "",
		 directory ? "/" : "", path);
	free(directory);
}

static int load(const char *path, bool skips_keys, struct settings *settings, struct cause *cause)
{
	struct config_reader reader = { .path = path ? path : "the defaults",
					.skips_keys = skips_keys,
					.cause = cause };
	char *text = config_allocate(&reader, CONFIG_MAX_BYTES + 1, 1);
	size_t length = text && path ? read_file(&reader, text) : 0;

	if (text && !reader.err && !read_settings(&reader, text, length, settings) && path)
		note_origin(path, settings);
	free(text);
	return reader.err;
}

int config_load(const char *path, struct settings *settings, struct cause *cause)
{
	return load(path, false, settings, cause);
}

int config_survey(const char *path, struct settings *settings, struct cause *cause)
{
	return load(path, true, settings, cause);
}
