/* RDMA devices, and the modules, files and providers that stand between them and the daemon. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "ctl/doctor/access.h"
#include "ctl/doctor/checks.h"
#include "ctl/doctor/ports.h"
#include "ctl/doctor/sysfs.h"

#define PROVIDERS "/etc/libibverbs.d"
#define VERBS_FILES "/sys/class/infiniband_verbs"

/* By the name of the driver that holds the adapter. */
static const struct driver {
	const char *name, *module, *provider;
	bool rdma_is_usual; /* so that an adapter without an RDMA device lacks just the module */
} drivers[] = {
	{ "mlx5_core", "mlx5_ib", "mlx5", true },   { "mlx4_core", "mlx4_ib", "mlx4", true },
	{ "bnxt_en", "bnxt_re", "bnxt_re", false }, { "cxgb4", "iw_cxgb4", "cxgb4", false },
	{ "ice", "irdma", "irdma", false },	    { "i40e", "irdma", "irdma", false },
	{ "qede", "qedr", "qedr", false },	    { "hfi1", "hfi1", "hfi1verbs", true },
	{ "erdma", "erdma", "erdma", true },
};

static void report_no_device(struct doctor *doctor)
{
	char remedy[160];

	for (size_t i = 0; i < array_length(drivers); i++) {
		json_t *held = sysfs_list(doctor->root, "/sys/bus/pci/drivers/%s", drivers[i].name);
		bool found = false;

		/* Beside its adapters, by their bus addresses, a driver lists files of its own. */
		for (size_t k = 0; k < json_array_size(held); k++)
			found |= strchr(sysfs_name(held, k), ':') != NULL;
		json_decref(held);
		if (!found)
			continue;
		snprintf(remedy, sizeof(remedy),
			 "%sload %s with modprobe, and read dmesg if none appears",
			 drivers[i].rdma_is_usual ? "" : "if that model does RDMA, ",
			 drivers[i].module);
		doctor_find(doctor, LEVEL_FAILURE, "device", remedy,
			    "there is no RDMA device, but an adapter under %s", drivers[i].name);
		return;
	}
	doctor_find(
		doctor, LEVEL_FAILURE, "device",
		"load the adapter's driver; without one, set transport: tcp, or add Soft-RoCE with \"rdma link add rxe0 type rxe netdev INTERFACE\"",
		"there is no RDMA device");
}

static bool check_device_file(struct doctor *doctor, const char *name)
{
	char path[PATH_MAX], user[64];

	snprintf(path, sizeof(path), "%s/dev/infiniband/%s", doctor->root, name);
	daemon_user_name(doctor, user, sizeof(user));
	if (access(path, F_OK) < 0)
		doctor_find(doctor, LEVEL_FAILURE, "access",
			    "let udev make it, or pass /dev/infiniband into the container",
			    "there is no /dev/infiniband/%s", name);
	else if (!daemon_may_open(doctor, path, R_OK | W_OK))
		doctor_find(doctor, LEVEL_FAILURE, "access",
			    "install rdma-core, whose udev rules give it mode 0666",
			    "user %s cannot open /dev/infiniband/%s", user, name);
	else
		return true;
	return false;
}

static bool check_modules(struct doctor *doctor)
{
	bool verbs = sysfs_exists(doctor->root, VERBS_FILES);
	bool manager = sysfs_exists(doctor->root, "/sys/class/misc/rdma_cm");

	if (!verbs)
		doctor_find(doctor, LEVEL_FAILURE, "module", "run \"modprobe ib_uverbs\"",
			    "ib_uverbs is not loaded, so no program can use a device");
	if (!manager)
		doctor_find(doctor, LEVEL_FAILURE, "module", "run \"modprobe rdma_ucm\"",
			    "rdma_ucm is not loaded, so no program can make a connection");
	if (verbs && manager)
		doctor_find(doctor, LEVEL_OK, "module", NULL, "ib_uverbs and rdma_ucm are loaded");
	return manager && check_device_file(doctor, "rdma_cm") && verbs;
}

static bool check_verbs_file(struct doctor *doctor, const char *device)
{
	json_t *files = sysfs_list(doctor->root, VERBS_FILES);
	const char *own = NULL;
	bool usable;

	for (size_t i = 0; i < json_array_size(files); i++)
		if (strcmp(sysfs_read(doctor->root, VERBS_FILES "/%s/ibdev", sysfs_name(files, i))
				   .text,
			   device) == 0)
			own = sysfs_name(files, i);
	usable = own && check_device_file(doctor, own);
	if (!own && sysfs_exists(doctor->root, VERBS_FILES))
		doctor_find(doctor, LEVEL_FAILURE, "access",
			    "read dmesg for its driver's complaint",
			    "%s offers no verbs to programs", device);
	json_decref(files);
	return usable;
}

/* NULL for an adapter that the table lacks. */
static const char *provider_of(const struct doctor *doctor, const char *device, bool iwarp)
{
	struct sysfs_text driver =
		sysfs_link(doctor->root, SYSFS_DEVICES "/%s/device/driver", device);

	if (sysfs_exists(doctor->root, SYSFS_DEVICES "/%s/parent", device) && !iwarp)
		return "rxe";
	if (!*driver.text)
		return iwarp ? "siw" : NULL;
	for (size_t i = 0; i < array_length(drivers); i++)
		if (strcmp(drivers[i].name, driver.text) == 0)
			return drivers[i].provider;
	return NULL;
}

static bool daemon_has_opened(const struct doctor *doctor, const char *device)
{
	const char *list = doctor_text(doctor->status, "rdma_devices");

	for (size_t length; (length = strcspn(list, ",")); list += length + (list[length] != '\0'))
		if (length == strlen(device) && strncmp(list, device, length) == 0)
			return true;
	return false;
}

static bool check_provider(struct doctor *doctor, const char *device, bool iwarp)
{
	const char *provider = provider_of(doctor, device, iwarp);
	bool found = provider ? sysfs_exists(doctor->root, PROVIDERS "/%s.driver", provider)
			      : sysfs_exists(doctor->root, PROVIDERS);

	/* A libibverbs of one's own keeps its providers elsewhere. */
	if (daemon_has_opened(doctor, device))
		doctor_find(doctor, LEVEL_OK, "provider", NULL, "the daemon has opened %s", device);
	else if (!found)
		doctor_find(doctor, LEVEL_FAILURE, "provider",
			    "install ibverbs-providers, or your distribution's libibverbs",
			    PROVIDERS " lacks the provider for %s (%s)", device,
			    provider ? provider : "any");
	else if (provider)
		doctor_find(doctor, LEVEL_OK, "provider", NULL, "%s has its provider, %s", device,
			    provider);
	else
		doctor_find(doctor, LEVEL_NOTE, "provider", "see that ibv_devices lists it",
			    "cannot tell which provider %s needs", device);
	return found || daemon_has_opened(doctor, device);
}

static bool check_device(struct doctor *doctor, const char *device)
{
	struct sysfs_text type = sysfs_read(doctor->root, SYSFS_DEVICES "/%s/node_type", device);
	bool iwarp = strstr(type.text, ": RNIC"), reachable, has_port = false;
	json_t *ports;

	if (!iwarp && !strstr(type.text, ": CA")) {
		doctor_find(doctor, LEVEL_FAILURE, "device",
			    "use another device, or set transport: tcp",
			    "%s has no reliable connections, as with EFA and usNIC (type %s)",
			    device, type.text);
		return false;
	}
	doctor_find(doctor, LEVEL_OK, "device", NULL, "%s is an %s adapter", device,
		    iwarp ? "iWARP" : "InfiniBand or RoCE");
	reachable = check_verbs_file(doctor, device);
	reachable &= check_provider(doctor, device, iwarp);
	ports = sysfs_list(doctor->root, SYSFS_DEVICES "/%s/ports", device);
	for (size_t i = 0; i < json_array_size(ports); i++)
		has_port |= check_port(doctor, device, sysfs_name(ports, i), iwarp);
	if (!json_array_size(ports))
		doctor_find(doctor, LEVEL_FAILURE, "port", "read dmesg for its driver's complaint",
			    "%s has no port", device);
	json_decref(ports);
	return reachable && has_port;
}

static bool check_devices(struct doctor *doctor)
{
	const char *wanted = doctor_text(doctor->settings, "rdma_device");
	json_t *devices = sysfs_list(doctor->root, SYSFS_DEVICES);
	bool ready = false, usable = false;

	if (!json_array_size(devices))
		report_no_device(doctor);
	else if (*wanted && !sysfs_exists(doctor->root, SYSFS_DEVICES "/%s", wanted))
		doctor_find(doctor, LEVEL_FAILURE, "device",
			    "set rdma.device to a name from ibv_devices, or remove it",
			    "the configuration names %s, but this node has others, such as %s",
			    wanted, sysfs_name(devices, 0));
	else
		ready = check_modules(doctor);
	for (size_t i = 0; i < json_array_size(devices); i++)
		if (!*wanted || strcmp(wanted, sysfs_name(devices, i)) == 0)
			usable |= check_device(doctor, sysfs_name(devices, i));
	json_decref(devices);
	return ready && usable;
}

void check_rdma(struct doctor *doctor)
{
	const char *refusal = doctor_text(doctor->status, "rdma_error");
	enum level level = doctor_level_without_rdma(doctor);
	size_t first = json_array_size(doctor->findings);
	bool usable;

	if (strcmp(doctor_transport(doctor), "tcp") == 0) {
		doctor_find(doctor, LEVEL_OK, "device", NULL,
			    "none is needed, with transport: tcp");
		return;
	}
	usable = check_devices(doctor);
	/* One port is enough, and many adapters have a second that is not wired. */
	for (size_t i = first; i < json_array_size(doctor->findings); i++)
		if (finding_level(json_array_get(doctor->findings, i)) == LEVEL_FAILURE)
			finding_set_level(json_array_get(doctor->findings, i),
					  usable ? LEVEL_NOTE : level);

	if (usable && *refusal && level != LEVEL_NOTE)
		doctor_find(
			doctor, level, "daemon",
			"it finds a new device within a minute; for any other cause, correct it and run \"ringpostctl upgrade\"",
			"it started without RDMA: %s", refusal);
	doctor->rdma_usable = usable && !*refusal;
}
