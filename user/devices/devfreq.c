/* The clocks of GPUs in SoCs. */
#include "devices/devfreq.h"

#include <fcntl.h>

#include "devices/backend.h"
#include "devices/sysfs.h"

struct gpu {
	int device, fd, device_fd;
};

typedef VECTOR(struct gpu) gpu_vector;

static bool is_among(const char *word, const char *const *words)
{
	while (*words && strcmp(word, *words) != 0)
		words++;
	return *words;
}

bool devfreq_is_gpu(const char *sysfs, const char *name)
{
	static const char *const nodes[] = { "gpu", "mali", "kgsl-3d0", NULL };
	static const char *const drivers[] = { "adreno",  "etnaviv-gpu", "gk20a",   "kgsl-3d",
					       "lima",	  "mali",	 "nouveau", "panfrost",
					       "panthor", "powervr",	 "v3d",	    NULL };
	/* Such as "3d00000.gpu" or "5000000.qcom,kgsl-3d0", but not "soc:qcom,gpubw". */
	const char *node = name + strlen(name);
	while (node > name && !strchr(".:,", node[-1]))
		node--;
	AUTO_FREE char *link = must_format("%s/class/devfreq/%s/device/driver", sysfs, name);
	return is_among(node, nodes) || is_among(sysfs_link_name(AT_FDCWD, link).text, drivers);
}

static void add_gpu(gpu_vector *gpus, struct readings *readings, const char *folder)
{
	int fd = sysfs_folder(AT_FDCWD, folder), device_fd = sysfs_folder(fd, "device");
	struct device_identity identity = sysfs_identify(device_fd);
	/* The tracepoint has this name too. */
	IDENTITY_SET(identity.key, "%s", basename(folder));
	IDENTITY_SET(identity.bus_id, "%s", basename(folder));
	IDENTITY_SET(identity.name, "%s", basename(folder));
	vector_push(gpus, (struct gpu){ readings_add_device(readings, &identity), fd, device_fd });
}

static struct error *open_devfreq(const struct backend_options *options, struct readings *readings,
				  void **state_out)
{
	gpu_vector *gpus = *state_out = NEW(gpu_vector);
	glob_t folders = sysfs_glob(options->sysfs, "class/devfreq/*");
	for (size_t i = 0; i < folders.gl_pathc; i++) {
		if (devfreq_is_gpu(options->sysfs, basename(folders.gl_pathv[i])))
			add_gpu(gpus, readings, folders.gl_pathv[i]);
	}
	globfree(&folders);
	return gpus->count ? NULL : backend_absent();
}

static void sample_clocks(void *state, struct readings *readings)
{
	vector_for_each(gpu, (gpu_vector *)state) {
		if (sysfs_is_suspended(gpu->device_fd)) {
			readings_put_away(readings, gpu->device, "suspended");
			continue;
		}
		readings_put(readings, gpu->device, COUNTER_CLOCK,
			     sysfs_number(gpu->fd, "cur_freq") / 1e6);
		readings_put(readings, gpu->device, COUNTER_REQUESTED_CLOCK,
			     sysfs_number(gpu->fd, "target_freq") / 1e6);
	}
}

const struct backend devfreq_backend = {
	.name = "devfreq",
	.glob = "class/devfreq/*",
	.open = open_devfreq,
	.paces = { { sample_clocks } },
};
