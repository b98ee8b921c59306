/* AMD's GPUs, through sysfs. One read of gpu_metrics spares the firmware many of hwmon. */
#include <unistd.h>

#include "devices/amdgpu_metrics.h"
#include "devices/backend.h"
#include "devices/sysfs.h"

/* The firmware's totals move in steps, so a rate over less time would be noise. */
#define MIN_RATE_INTERVAL_NS (90 * NS_PER_MS)

struct gpu {
	int device, fd, hwmon_fd;
	bool has_edge_sensor; /* The MI300 has none, so its hotspot is its temperature. */
	struct amdgpu_metrics last;
	uint64_t last_ns; /* Or 0. */
};

typedef VECTOR(struct gpu) gpu_vector;

static void add_gpu(gpu_vector *gpus, struct readings *readings, const struct drm_card *card)
{
	struct device_identity identity = sysfs_identify(card->device_fd);
	IDENTITY_SET(identity.vendor, "AMD");
	/* These are read from the board. */
	if (!sysfs_is_suspended(card->device_fd)) {
		struct sysfs_text name = sysfs_line(card->device_fd, "product_name");
		if (*name.text)
			IDENTITY_SET(identity.name, "%.95s", name.text);
		IDENTITY_SET(identity.uuid, "%.95s", sysfs_line(card->device_fd, "unique_id").text);
	}
	int hwmon_fd = sysfs_first_folder(card->device_fd, "hwmon/hwmon*");
	vector_push(gpus, (struct gpu){ readings_add_device(readings, &identity), card->device_fd,
					hwmon_fd, !faccessat(hwmon_fd, "temp1_input", F_OK, 0) });
}

static struct error *open_amdgpu(const struct backend_options *options, struct readings *readings,
				 void **state_out)
{
	gpu_vector *gpus = *state_out = NEW(gpu_vector);
	card_vector cards = sysfs_cards(options->sysfs, "amdgpu");
	vector_for_each(card, &cards)
		add_gpu(gpus, readings, card);
	vector_deinit(&cards);
	return gpus->count ? NULL : backend_absent();
}

/* From lines such as "1: 800Mhz *". */
static double current_level_mhz(int fd, const char *path)
{
	char levels[1024] = "";
	sysfs_read(fd, path, levels, sizeof(levels) - 1);
	char *star = strchr(levels, '*');
	if (!star)
		return NAN;
	*star = '\0';
	const char *colon = strrchr(levels, ':');
	char *unit = NULL;
	double mhz = colon ? strtod(colon + 1, &unit) : NAN;
	return unit && unit != colon + 1 && !strncasecmp(unit, "mhz", 3) ? mhz : NAN;
}

static double read_gauge(const struct gpu *gpu, const struct amdgpu_metrics *metrics,
			 enum counter counter)
{
	int fd = gpu->fd, hwmon = gpu->hwmon_fd;
	double value;
	switch (counter) {
	case COUNTER_UTILISATION:
		return or_sysfs(metrics->busy_percent, fd, "gpu_busy_percent", 1);
	case COUNTER_MEMORY_UTILISATION:
		return or_sysfs(metrics->memory_busy_percent, fd, "mem_busy_percent", 1);
	case COUNTER_MEMORY_USED:
		return sysfs_number(fd, "mem_info_vram_used");
	case COUNTER_CLOCK:
		value = or_sysfs(metrics->clock_mhz, hwmon, "freq1_input", 1e6);
		return isnan(value) ? current_level_mhz(fd, "pp_dpm_sclk") : value;
	case COUNTER_MEMORY_CLOCK:
		value = or_sysfs(metrics->memory_clock_mhz, hwmon, "freq2_input", 1e6);
		return isnan(value) ? current_level_mhz(fd, "pp_dpm_mclk") : value;
	case COUNTER_POWER:
		value = or_sysfs(metrics->watts, hwmon, "power1_input", 1e6);
		return or_sysfs(value, hwmon, "power1_average", 1e6);
	case COUNTER_TEMPERATURE:
		return gpu->has_edge_sensor
			       ? or_sysfs(metrics->edge_celsius, hwmon, "temp1_input", 1e3)
			       : or_sysfs(metrics->hotspot_celsius, hwmon, "temp2_input", 1e3);
	case COUNTER_HOTSPOT_TEMPERATURE:
		return or_sysfs(metrics->hotspot_celsius, hwmon, "temp2_input", 1e3);
	case COUNTER_MEMORY_TEMPERATURE:
		/* Boards without that sensor have 0 in gpu_metrics. */
		return or_sysfs(metrics->memory_celsius > 0 ? metrics->memory_celsius : NAN, hwmon,
				"temp3_input", 1e3);
	case COUNTER_ENERGY:
		return metrics->joules;
	default:
		return metrics->throttle_reasons;
	}
}

static double growth(double now, double before)
{
	return now >= before ? now - before : NAN;
}

static void put_rates(struct readings *readings, struct gpu *gpu, const struct amdgpu_metrics *now)
{
	const struct amdgpu_metrics *last = &gpu->last;
	uint64_t now_ns = clock_now_ns(), since_ns = gpu->last_ns;
	if (now_ns - since_ns < MIN_RATE_INTERVAL_NS)
		return;
	double seconds = since_ns ? (double)(now_ns - since_ns) / NS_PER_S : NAN;
	readings_put_since(readings, gpu->device, COUNTER_LINK_SENT,
			   growth(now->link_written_bytes, last->link_written_bytes) / seconds,
			   since_ns);
	readings_put_since(readings, gpu->device, COUNTER_LINK_RECEIVED,
			   growth(now->link_read_bytes, last->link_read_bytes) / seconds, since_ns);

	double ticks = growth(now->ticks, last->ticks);
	double throttled[THROTTLE_KINDS] = { growth(now->power_ticks, last->power_ticks), NAN,
					     growth(now->hardware_ticks, last->hardware_ticks) };
	for (size_t i = 0; i < ARRAY_SIZE(now->heat_ticks); i++)
		throttled[THROTTLE_HEAT] = fmax(throttled[THROTTLE_HEAT],
						growth(now->heat_ticks[i], last->heat_ticks[i]));
	for (int kind = 0; kind < THROTTLE_KINDS && since_ns && ticks > 0; kind++)
		readings_put_since(readings, gpu->device, COUNTER_THROTTLED_BY_POWER + kind,
				   clamp_percent(100 * throttled[kind] / ticks), since_ns);
	gpu->last = *now;
	gpu->last_ns = now_ns;
}

static void sample_gpu(struct readings *readings, struct gpu *gpu)
{
	static const enum counter gauges[] = {
		COUNTER_UTILISATION,
		COUNTER_MEMORY_UTILISATION,
		COUNTER_CLOCK,
		COUNTER_MEMORY_CLOCK,
		COUNTER_POWER,
		COUNTER_TEMPERATURE,
		COUNTER_HOTSPOT_TEMPERATURE,
		COUNTER_MEMORY_TEMPERATURE,
		COUNTER_ENERGY,
		COUNTER_THROTTLE_REASONS,
		COUNTER_MEMORY_USED,
	};
	uint8_t bytes[MAX_METRICS_BYTES];
	ssize_t size = sysfs_read(gpu->fd, "gpu_metrics", bytes, sizeof(bytes));
	struct amdgpu_metrics metrics = amdgpu_metrics_decode(bytes, MAX(size, 0));
	gpu->has_edge_sensor = gpu->has_edge_sensor || !isnan(metrics.edge_celsius);
	for (size_t i = 0; i < ARRAY_SIZE(gauges); i++) {
		if (readings_want(readings, gauges[i]))
			readings_put(readings, gpu->device, gauges[i],
				     read_gauge(gpu, &metrics, gauges[i]));
	}
	for (int kind = 0; kind < THROTTLE_KINDS && isnan(metrics.ticks); kind++)
		readings_put(readings, gpu->device, COUNTER_THROTTLED_BY_POWER + kind,
			     100 * metrics.is_throttled[kind]);
	put_rates(readings, gpu, &metrics);
}

static void sample_gauges(void *state, struct readings *readings)
{
	vector_for_each(gpu, (gpu_vector *)state) {
		if (!sysfs_is_suspended(gpu->fd)) {
			sample_gpu(readings, gpu);
			continue;
		}
		readings_put_away(readings, gpu->device, "suspended");
		gpu->last_ns = 0;
	}
}

/* Each takes a read of its own, and most a message to the firmware. */
static void sample_extras(void *state, struct readings *readings)
{
	static const struct {
		enum counter counter;
		bool is_in_hwmon;
		const char *path;
		double divisor;
	} extras[] = {
		{ COUNTER_MEMORY_TOTAL, false, "mem_info_vram_total", 1 },
		{ COUNTER_HOST_MEMORY_USED, false, "mem_info_gtt_used", 1 },
		{ COUNTER_POWER_LIMIT, true, "power1_cap", 1e6 },
		{ COUNTER_VOLTAGE, true, "in0_input", 1e3 },
		{ COUNTER_FAN_SPEED, true, "fan1_input", 1 },
	};
	vector_for_each(gpu, (gpu_vector *)state) {
		bool is_awake = !sysfs_is_suspended(gpu->fd);
		for (size_t i = 0; i < ARRAY_SIZE(extras) && is_awake; i++) {
			int fd = extras[i].is_in_hwmon ? gpu->hwmon_fd : gpu->fd;
			if (readings_want(readings, extras[i].counter))
				readings_put(readings, gpu->device, extras[i].counter,
					     sysfs_number(fd, extras[i].path) / extras[i].divisor);
		}
	}
}

const struct backend amdgpu_backend = {
	.name = "amdgpu",
	.glob = "class/drm/card*",
	.open = open_amdgpu,
	.paces = { { sample_gauges }, { sample_extras, 500 * NS_PER_MS } },
};
