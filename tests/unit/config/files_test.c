/* What touches the system: the file itself, keys, and the names of users. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "unit/config/config_test.h"

#define SECRET "0123456789abcdef0123456789abcdef"

struct file {
	const char *name, *contents;
	mode_t mode;
};

/* Writes @files into a new directory, which is not the current one, and loads the first. */
static int load_files(const struct file *files, size_t count, struct settings *settings,
		      struct cause *cause)
{
	char directory[] = "/tmp/ringpost-config-XXXXXX", path[128];
	int err;

	ck_assert_ptr_nonnull(mkdtemp(directory));
	for (size_t i = count; i-- > 0;) {
		FILE *file;

		snprintf(path, sizeof(path), "%s/%s", directory, files[i].name);
		file = fopen(path, "w");
		ck_assert_ptr_nonnull(file);
		fputs(files[i].contents, file);
		ck_assert_int_eq(fclose(file) | chmod(path, files[i].mode), 0);
	}
	err = config_load(path, settings, cause);
	for (size_t i = 0; i < count; i++) {
		snprintf(path, sizeof(path), "%s/%s", directory, files[i].name);
		unlink(path);
	}
	rmdir(directory);
	return err;
}

static const struct {
	struct file key;
	const char *fault, *remedy;
} bad_keys[] = {
	{ { "key", SECRET, 0644 }, "open to others (mode 0644)", "chmod 600" },
	{ { "key", SECRET, 0660 }, "open to others", "chmod 600" },
	{ { "key", &SECRET[1], 0600 }, "31 of at least 32 bytes", "ringpostctl keygen" },
	{ { "another", SECRET, 0600 }, "No such file", "ringpostctl keygen" },
};

START_TEST(a_bad_key_is_refused_with_the_remedy)
{
	struct file files[] = { { "a.yaml", "node: a\nkey_file: key\n", 0644 }, bad_keys[_i].key };
	struct settings settings;
	struct cause cause;

	ck_assert_int_eq(load_files(files, 2, &settings, &cause), -EINVAL);
	assert_mentions(&cause, "/a.yaml:2: ");
	assert_mentions(&cause, bad_keys[_i].fault);
	assert_mentions(&cause, bad_keys[_i].remedy);
}
END_TEST

START_TEST(keys_differ_by_their_contents_but_not_their_line_endings)
{
	struct file files[] = { { "a.yaml", "previous_key_file: old\nkey_file: new\n", 0644 },
				{ "new", SECRET, 0600 },
				{ "old", SECRET "\r\n", 0640 } };
	struct settings same, different;

	ck_assert_int_eq(load_files(files, 3, &same, NULL), 0);
	ck_assert_uint_eq(same.key_count, 2);
	ck_assert_mem_eq(&same.keys[0], &same.keys[1], KEY_BYTES);

	files[2].contents = SECRET "0";
	ck_assert_int_eq(load_files(files, 3, &different, NULL), 0);
	ck_assert_mem_eq(&different.keys[0], &same.keys[0], KEY_BYTES);
	ck_assert_mem_ne(&different.keys[1], &same.keys[0], KEY_BYTES);
	settings_fini(&same);
	settings_fini(&different);
}
END_TEST

START_TEST(users_are_looked_up)
{
	struct file known = { "a.yaml", "limits: {users: {root: {weight: 5}}}", 0644 };
	struct file unknown = { "a.yaml", "admin_group: ringpost-no-such-group", 0644 };
	struct tenant_limits limits;
	struct settings settings;
	struct cause cause;

	ck_assert_int_eq(load_files(&known, 1, &settings, &cause), 0);
	settings_limits_for(&settings, &(struct credentials){ .uid = 0 }, &limits);
	ck_assert_uint_eq(limits.weight, 5);
	settings_fini(&settings);

	ck_assert_int_eq(load_files(&unknown, 1, &settings, &cause), -EINVAL);
	assert_mentions(&cause, "no group \"ringpost-no-such-group\"");
}
END_TEST

START_TEST(what_is_no_file_of_settings_is_refused)
{
	struct settings settings;
	struct cause cause;

	ck_assert_int_eq(config_load("/nonexistent/a.yaml", &settings, &cause), -ENOENT);
	assert_mentions(&cause, "/nonexistent/a.yaml: ");
	ck_assert_int_eq(config_load("/", &settings, &cause), -EISDIR);
	ck_assert_int_eq(config_load("/dev/zero", &settings, &cause), -EINVAL);
	assert_mentions(&cause, "1 MiB");
}
END_TEST

/* Automake tells each test where the sources are. */
static FILE *open_sample(void)
{
	const char *sources = getenv("srcdir");
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/conf/ringpost.yaml", sources ? sources : "..");
	return fopen(path, "r");
}

START_TEST(the_sample_is_valid_with_every_setting_enabled)
{
	FILE *sample = open_sample();
	char line[256], text[8192] = "";
	struct settings settings;

	ck_assert_ptr_nonnull(sample);
	while (fgets(line, sizeof(line), sample)) {
		bool is_prose = line[0] != '#' || (line[1] == ' ' && line[2] != ' ');

		if (!is_prose)
			snprintf(text + strlen(text), sizeof(text) - strlen(text), "%s", line + 1);
	}
	fclose(sample);
	parse_ok(text, &settings);
	ck_assert_uint_eq(settings.peer_count, 135);
	ck_assert_uint_eq(settings.override_count, 2);
	settings_fini(&settings);
}
END_TEST

void add_file_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_bad_key_is_refused_with_the_remedy, 0, array_length(bad_keys));
	tcase_add_test(tests, keys_differ_by_their_contents_but_not_their_line_endings);
	tcase_add_test(tests, users_are_looked_up);
	tcase_add_test(tests, what_is_no_file_of_settings_is_refused);
	tcase_add_test(tests, the_sample_is_valid_with_every_setting_enabled);
}
