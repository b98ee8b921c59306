/* Intel's GPUs under i915 and xe, through sysfs. A GPU with several GTs is read at its first. */
#include "devices/backend.h"
#include "devices/sysfs.h"

/* The paths are under the card's folder. */
static const struct driver {
	const char *name;
	const char *actual_mhz, *requested_mhz, *idle_ms;
	const char *may_idle; /* NULL if it always may. */
	const char *throttle_prefix;
} drivers[] = {
	{ "i915", "gt_act_freq_mhz", "gt_cur_freq_mhz", "power/rc6_residency_ms",
	  "power/rc6_enable", "gt/gt0/throttle_reason_" },
	{ "xe", "device/tile0/gt0/freq0/act_freq", "device/tile0/gt0/freq0/cur_freq",
	  "device/tile0/gt0/gtidle/idle_residency_ms", NULL,
	  "device/tile0/gt0/freq0/throttle/reason_" },
};

static const struct {
	enum counter counter;
	const char *reasons[4];
} throttles[] = {
	{ COUNTER_THROTTLED_BY_POWER, { "pl1", "pl2", "pl4", "vr_tdc" } },
	{ COUNTER_THROTTLED_BY_HEAT, { "thermal", "ratl", "vr_thermalert" } },
	{ COUNTER_THROTTLED_BY_HARDWARE, { "prochot" } },
};

struct gpu {
	const struct driver *driver;
	struct drm_card card;
	int device, hwmon_fd;
	struct rate idle, energy;
};

typedef VECTOR(struct gpu) gpu_vector;

static struct error *open_intel(const struct backend_options *options, struct readings *readings,
				void **state_out)
{
	gpu_vector *gpus = *state_out = NEW(gpu_vector);
	for (size_t i = 0; i < ARRAY_SIZE(drivers); i++) {
		card_vector cards = sysfs_cards(options->sysfs, drivers[i].name);
		vector_for_each(card, &cards) {
			struct device_identity identity = sysfs_identify(card->device_fd);
			IDENTITY_SET(identity.vendor, "Intel");
			vector_push(gpus, (struct gpu){ &drivers[i], *card,
							readings_add_device(readings, &identity),
							sysfs_first_folder(card->device_fd,
									   "hwmon/hwmon*") });
		}
		vector_deinit(&cards);
	}
	return gpus->count ? NULL : backend_absent();
}

static void sample_clocks(void *state, struct readings *readings)
{
	vector_for_each(gpu, (gpu_vector *)state) {
		if (sysfs_is_suspended(gpu->card.device_fd)) {
			readings_put_away(readings, gpu->device, "suspended");
			continue;
		}
		int fd = gpu->card.fd;
		double mhz = or_sysfs(sysfs_number(fd, gpu->driver->actual_mhz), fd,
				      "gt/gt0/rps_act_freq_mhz", 1);
		readings_put(readings, gpu->device, COUNTER_CLOCK, mhz);
		/* That read would wake a GT that sleeps. */
		if (mhz > 0 && readings_want(readings, COUNTER_REQUESTED_CLOCK))
			readings_put(readings, gpu->device, COUNTER_REQUESTED_CLOCK,
				     or_sysfs(sysfs_number(fd, gpu->driver->requested_mhz), fd,
					      "gt/gt0/rps_cur_freq_mhz", 1));
	}
}

/* The drivers have no figure for it, so it is the time that the GT has not slept. */
static void put_utilisation(struct readings *readings, struct gpu *gpu)
{
	const struct driver *driver = gpu->driver;
	bool may_idle = !driver->may_idle || sysfs_number(gpu->card.fd, driver->may_idle) != 0;
	uint64_t since_ns;
	double idle = rate_update(
		&gpu->idle, may_idle ? sysfs_number(gpu->card.fd, driver->idle_ms) / 1e3 : NAN,
		&since_ns);
	readings_put_since(readings, gpu->device, COUNTER_UTILISATION,
			   clamp_percent(100 - 100 * idle), since_ns);
}

/* Channel 1 is the card, and 2 the package. Only discrete GPUs have any. */
static void put_sensors(struct readings *readings, struct gpu *gpu)
{
	int fd = gpu->hwmon_fd;
	double joules = or_sysfs(sysfs_number(fd, "energy1_input") / 1e6, fd, "energy2_input", 1e6);
	double limit = or_sysfs(sysfs_number(fd, "power1_max") / 1e6, fd, "power2_max", 1e6);
	readings_put(readings, gpu->device, COUNTER_ENERGY, joules);
	readings_put(readings, gpu->device, COUNTER_POWER_LIMIT, limit > 0 ? limit : NAN);
	readings_put(readings, gpu->device, COUNTER_TEMPERATURE,
		     or_sysfs(sysfs_number(fd, "temp1_input") / 1e3, fd, "temp2_input", 1e3));
	readings_put(readings, gpu->device, COUNTER_MEMORY_TEMPERATURE,
		     sysfs_number(fd, "temp3_input") / 1e3);
	readings_put_rate(readings, gpu->device, COUNTER_POWER, &gpu->energy, joules);
}

static void sample_rates(void *state, struct readings *readings)
{
	vector_for_each(gpu, (gpu_vector *)state) {
		if (sysfs_is_suspended(gpu->card.device_fd)) {
			gpu->idle = gpu->energy = (struct rate){ 0 };
			continue;
		}
		put_utilisation(readings, gpu);
		put_sensors(readings, gpu);
	}
}

static double read_throttling(const struct gpu *gpu, const char *const reasons[4])
{
	double is_set = NAN;
	for (int i = 0; i < 4 && reasons[i]; i++) {
		AUTO_FREE char *path =
			must_format("%s%s", gpu->driver->throttle_prefix, reasons[i]);
		is_set = fmax(is_set, sysfs_number(gpu->card.fd, path));
	}
	return 100 * is_set;
}

static void sample_throttling(void *state, struct readings *readings)
{
	vector_for_each(gpu, (gpu_vector *)state) {
		bool is_awake = !sysfs_is_suspended(gpu->card.device_fd);
		for (size_t i = 0; i < ARRAY_SIZE(throttles) && is_awake; i++)
			readings_put(readings, gpu->device, throttles[i].counter,
				     read_throttling(gpu, throttles[i].reasons));
	}
}

/* Idle time counts in milliseconds, so a share of less than 100 would be coarse. */
const struct backend intel_backend = {
	.name = "Intel",
	.glob = "class/drm/card*",
	.open = open_intel,
	.paces = { { sample_clocks },
		   { sample_rates, 100 * NS_PER_MS, ALL_COUNTERS & ~COUNTER_BIT(COUNTER_CLOCK) },
		   { sample_throttling, 500 * NS_PER_MS, THROTTLE_COUNTERS } },
};
