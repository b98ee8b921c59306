#include "timing/device_clock.h"

#include <math.h>

#include "base/clock.h"
#include "unit.h"

#define START_NS (5000 * NS_PER_S)

enum { QUICKEST_CALL_NS = 500, KERNEL_NS = 300000 };

/* A device, with a program that launches on it. */
struct simulation {
	struct device_clock clock;
	uint64_t host_ns, device_ns;
	double ppm;
	unsigned int seed;
};

static void pass(struct simulation *sim, uint64_t duration_ns)
{
	sim->host_ns += duration_ns;
	sim->device_ns += duration_ns + (uint64_t)llround((double)duration_ns * sim->ppm / 1e6);
}

/* Mostly short, and now and then as long as a preemption. */
static uint64_t delay_ns(struct simulation *sim)
{
	sim->seed = sim->seed * 1664525 + 1013904223;
	return QUICKEST_CALL_NS + (sim->seed >> 8) % (sim->seed >> 28 ? 2000 : 3000000);
}

/* Returns how late the kernel's start is mapped. */
static int64_t launch(struct simulation *sim)
{
	struct clock_pair queued = { .host_ns = sim->host_ns };
	pass(sim, delay_ns(sim));
	queued.device_ns = sim->device_ns;
	pass(sim, 10000);
	struct clock_pair start = { sim->device_ns, sim->host_ns };
	pass(sim, KERNEL_NS);
	struct clock_pair ended = { sim->device_ns };
	pass(sim, delay_ns(sim));
	ended.host_ns = sim->host_ns;

	device_clock_learn(&sim->clock, queued, ended);
	uint64_t mapped_ns = device_clock_time(&sim->clock, start.device_ns);
	assert_true(mapped_ns >= queued.host_ns);
	uint64_t duration_ns =
		device_clock_duration(&sim->clock, ended.device_ns - start.device_ns);
	assert_in_range(duration_ns, KERNEL_NS * 0.998, KERNEL_NS * 1.002);
	return (int64_t)(mapped_ns - start.host_ns);
}

static int64_t worst_error_ns(struct simulation *sim, int launches, uint64_t pause_ns)
{
	int64_t worst_ns = 0;
	for (int i = 0; i < launches; i++, pass(sim, pause_ns)) {
		int64_t error_ns = llabs(launch(sim));
		worst_ns = error_ns > worst_ns ? error_ns : worst_ns;
	}
	return worst_ns;
}

static void test_it_follows_drift_from_any_origin(void **state)
{
	const uint64_t origins[] = { 1, START_NS, 1ULL << 63 };
	for (int ppm = -500; ppm <= 500; ppm += 250) {
		for (size_t i = 0; i < sizeof(origins) / sizeof(*origins); i++) {
			struct simulation sim = { .host_ns = START_NS, origins[i], ppm, i };
			worst_error_ns(&sim, 1000, NS_PER_MS);
			assert_in_range(worst_error_ns(&sim, 20000, NS_PER_MS), 0, 2000);
			assert_in_range(device_clock_duration(&sim.clock,
							      NS_PER_S + ppm * (int64_t)NS_PER_US),
					NS_PER_S - 2000, NS_PER_S + 2000);
		}
	}
}

static void test_one_launch_in_ten_seconds(void **state)
{
	struct simulation sim = { .host_ns = START_NS, 1, 40 };
	worst_error_ns(&sim, 8, 10 * NS_PER_S);
	assert_in_range(worst_error_ns(&sim, 500, 10 * NS_PER_S), 0, 10000);
}

static void test_it_recovers_from_a_jump_or_a_new_pace(void **state)
{
	const int64_t jumps_ns[] = { 0, 3600 * (int64_t)NS_PER_S, -900 * (int64_t)NS_PER_S, 200000,
				     -200000 };
	for (size_t i = 0; i < sizeof(jumps_ns) / sizeof(*jumps_ns); i++) {
		for (int new_ppm = -300; new_ppm <= 300; new_ppm += 300) {
			struct simulation sim = { .host_ns = START_NS, 1000 * NS_PER_S, 30, i };
			worst_error_ns(&sim, 5000, NS_PER_MS);
			sim.device_ns += (uint64_t)jumps_ns[i];
			sim.ppm = new_ppm;
			/* Meanwhile it stays within what each launch's own bounds allow. */
			assert_in_range(worst_error_ns(&sim, 5000, NS_PER_MS), 0, 3100000);
			assert_in_range(worst_error_ns(&sim, 1000, NS_PER_MS), 0, 2000);
		}
	}
}

RUN_TESTS(cmocka_unit_test(test_it_follows_drift_from_any_origin),
	  cmocka_unit_test(test_one_launch_in_ten_seconds),
	  cmocka_unit_test(test_it_recovers_from_a_jump_or_a_new_pace))
