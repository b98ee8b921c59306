#include "agent/cuda_libraries.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NVIDIA_PCI_VENDOR = 0x10de, OLDEST_MAJOR = 12, NEWEST_MAJOR = 13 };
/* Apart from the ids of names, which are odd, and from OpenCL's handles. */
enum { DEVICES_TOLD_ID = 2 };

struct cupti cupti;
static void *driver, *library;

struct search {
	const char *name_start;
	char path[PATH_MAX];
};

static int compare_name(struct dl_phdr_info *object, size_t size, void *context)
{
	(void)size;
	struct search *search = context;
	const char *slash = strrchr(object->dlpi_name, '/');
	if (strncmp(slash ? slash + 1 : object->dlpi_name, search->name_start,
		    strlen(search->name_start)) != 0)
		return 0;
	snprintf(search->path, sizeof(search->path), "%s", object->dlpi_name);
	return 1;
}

static void *open_if_loaded(const char *name_start)
{
	struct search search = { name_start };
	return dl_iterate_phdr(compare_name, &search) ? dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD)
						      : NULL;
}

static void *open_under(const char *root, int major)
{
	/* The last two are for a root that holds libcudart: in a toolkit, and in NVIDIA's wheels.
	 */
	static const char *const folders[] = {
		".",
		"lib64",
		"lib",
		"extras/CUPTI/lib64",
		"../extras/CUPTI/lib64",
		"../../cuda_cupti/lib",
	};
	void *found = NULL;
	for (size_t i = 0; root && *root && !found && i < sizeof(folders) / sizeof(*folders); i++) {
		char path[PATH_MAX];
		if (snprintf(path, sizeof(path), "%s/%s/libcupti.so.%d", root, folders[i], major) <
		    (int)sizeof(path))
			found = dlopen(path, RTLD_LAZY);
	}
	return found;
}

static void *open_of_toolkit(int driver_major)
{
	struct search runtime = { "libcudart" };
	char *slash = dl_iterate_phdr(compare_name, &runtime) ? strrchr(runtime.path, '/') : NULL;
	*(slash ? slash : runtime.path) = '\0';
	/* NULL stands for the loader's own search. */
	const char *roots[] = { runtime.path, NULL, secure_getenv("CUDA_HOME") ?: "",
				secure_getenv("CUDA_PATH") ?: "", "/usr/local/cuda" };
	void *found = NULL;
	for (size_t i = 0; !found && i < sizeof(roots) / sizeof(*roots); i++) {
		/* A CUPTI needs a driver of its own major version, or a later one. */
		for (int major = driver_major < NEWEST_MAJOR ? driver_major : NEWEST_MAJOR;
		     !found && major >= OLDEST_MAJOR; major--) {
			char name[32];
			snprintf(name, sizeof(name), "libcupti.so.%d", major);
			found = roots[i] ? open_under(roots[i], major) : dlopen(name, RTLD_LAZY);
		}
	}
	return found;
}

static bool find_functions(void)
{
	bool has_all = true;
#define FIND_FUNCTION(name, ...) has_all &= (cupti.name = dlsym(library, "cupti" #name)) != NULL;
	CUPTI_FUNCTIONS(FIND_FUNCTION)
	return has_all;
}

static struct cuda_outcome load(void)
{
	/* Without a driver, any call of CUPTI 13.2 recurses until the stack overflows. */
	driver = driver ?: open_if_loaded("libcuda.so");
	int (*get_version)(int *) = driver ? dlsym(driver, "cuDriverGetVersion") : NULL;
	int driver_version = 0;
	if (!get_version || get_version(&driver_version))
		return (struct cuda_outcome){ AGENT_CUDA_NO_DRIVER };

	/* A wheel may have put a hash in its name. Injections have such as libcupti_trace.so. */
	library = library ?: open_if_loaded("libcupti.so") ?: open_if_loaded("libcupti-");
	library = library ?: open_of_toolkit(driver_version / 1000);
	if (!library)
		return (struct cuda_outcome){ AGENT_CUDA_NO_CUPTI };
	bool has_all = find_functions();
	uint32_t version = 0;
	if (cupti.GetVersion)
		cupti.GetVersion(&version);
	if (!has_all || version < OLDEST_CUPTI || version >= FIRST_UNKNOWN_CUPTI)
		return (struct cuda_outcome){ AGENT_CUDA_UNKNOWN_VERSION, version };
	return (struct cuda_outcome){ AGENT_CUDA_DORMANT };
}

struct cuda_outcome cuda_libraries_load(void)
{
	static bool is_loaded;
	struct cuda_outcome outcome = is_loaded ? (struct cuda_outcome){ 0 } : load();
	is_loaded = outcome.state == AGENT_CUDA_DORMANT;
	dlerror();
	return outcome;
}

void cuda_libraries_introduce_devices(void)
{
	if (channel_has_told(DEVICES_TOLD_ID))
		return;
	int (*get_count)(int *) = dlsym(driver, "cuDeviceGetCount");
	int (*get_name)(char *, int, int) = dlsym(driver, "cuDeviceGetName");
	int (*get_address)(char *, int, int) = dlsym(driver, "cuDeviceGetPCIBusId");
	int (*get_uuid)(void *, int) = dlsym(driver, "cuDeviceGetUuid_v2");
	int count = 0;
	if (!get_count || !get_name || !get_address || !get_uuid || get_count(&count))
		return;
	for (int ordinal = 0; ordinal < count; ordinal++) {
		struct agent_device info = { { 0 }, ordinal, AGENT_CUDA, NVIDIA_PCI_VENDOR };
		get_name(info.name, sizeof(info.name), ordinal);
		get_address(info.pci_address, sizeof(info.pci_address), ordinal);
		get_uuid(info.uuid, ordinal);
		if (!channel_send(AGENT_RECORD_DEVICE, &info.record, sizeof(info), NULL, 0))
			return;
	}
	channel_note_told(DEVICES_TOLD_ID);
}
