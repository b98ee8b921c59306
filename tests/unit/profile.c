/* Findings on simulated jobs, whose times are exact and may be long. Times are in microseconds. */
#include "unit.h"

#include "analysis/findings/findings.h"

enum { PID = 7, US = 1000 };

static struct own_code own;
static struct profile *profile;
static finding_vector findings;
static uint64_t now_us;

static void emit(uint64_t us, struct event event)
{
	event.time_ns = us * US;
	profile_add(profile, &event);
}

static int start(void **state)
{
	profile = profile_create(&(struct profile_options){ &own });
	now_us = 1000;
	emit(now_us, (struct event){ EVENT_START, .start = &(struct recording_start){ "host" } });
	return 0;
}

static int stop(void **state)
{
	findings_deinit(&findings);
	profile_destroy(profile);
	return 0;
}

static const struct profiled_process *finish(void)
{
	profile_finish(profile, now_us * US);
	findings_add(&findings, profile);
	findings_rank(&findings);
	return profile->processes.items[0];
}

static void begin(uint64_t us, struct call call)
{
	call.pid = call.tid = PID;
	call.start_ns = us * US;
	emit(us, (struct event){ EVENT_CALL_BEGIN, .call = &call });
}

static void end(uint64_t us)
{
	emit(us, (struct event){ EVENT_CALL_END, .call_end = &(struct call_end){ PID } });
}

static void make_call(uint64_t takes_us, struct call call)
{
	begin(now_us, call);
	end(now_us += takes_us);
}

static void launch(uint64_t takes_us, uint64_t work)
{
	struct call call = { .category = CATEGORY_LAUNCH,
			     .function = "launch",
			     .has_kernel = true };
	if (work)
		args_set(&call.args, NUMBER_WORK, work);
	make_call(takes_us, call);
}

static void wait_for(uint64_t takes_us)
{
	make_call(takes_us, (struct call){ .category = CATEGORY_SYNC, .function = "wait" });
}

static void copy(uint64_t takes_us, uint64_t bytes, const char *function)
{
	struct call call = { .category = CATEGORY_COPY, .function = function };
	args_set(&call.args, NUMBER_BYTES, bytes);
	make_call(takes_us, call);
}

static void run_on_device(uint64_t id, uint64_t from_us, uint64_t takes_us)
{
	struct device_work work = { id, PID, .duration_ns = takes_us * US, .is_kernel = true };
	emit(from_us, (struct event){ EVENT_DEVICE_WORK, .work = &work });
}

static void charge(uint64_t calls, uint64_t each_us)
{
	struct thread_cost cost = { PID, PID, calls * each_us * US, calls * each_us * US, calls };
	emit(now_us, (struct event){ EVENT_THREAD_COST, .thread_cost = &cost });
}

static uint64_t idle_us(const struct profiled_process *process, enum idle_cause cause)
{
	uint64_t idle_ns = 0;
	process_for_each_site(site, process)
		idle_ns += site->idle_ns[cause];
	return idle_ns / US;
}

static void test_the_overhead_is_taken_off(void **state)
{
	for (int i = 0; i < 1000; i++) {
		launch(5, 0);
		wait_for(30);
	}
	charge(2000, 4);
	finish();
	assert_int_equal(findings.count, 1);
	assert_string_equal(findings.items[0].id, "sync-after-launch");
	assert_int_equal(findings.items[0].lost_ns, 1000 * (30 - 4) * US);
}

static void test_what_only_the_probes_cost_is_no_finding(void **state)
{
	for (int i = 0; i < 10000; i++)
		launch(4, 0);
	wait_for(4);
	charge(10001, 4);
	finish();
	assert_int_equal(findings.count, 0);
}

static void test_a_kernels_own_time_is_not_lost(void **state)
{
	for (int i = 0; i < 100; i++) {
		launch(5, 0);
		wait_for(20000);
	}
	finish();
	assert_int_equal(findings.count, 0);
}

static void test_launches_that_wait_for_a_full_queue_are_not_tiny(void **state)
{
	for (int i = 0; i < 10000; i++)
		launch(i < 1000 ? 5 : 80, 0);
	wait_for(80000);
	finish();
	assert_int_equal(findings.count, 0);
}

static void test_findings_rank_by_time(void **state)
{
	for (int i = 0; i < 300; i++)
		launch(10, 0);
	wait_for(10);
	for (int i = 0; i < 300; i++)
		copy(20, 4, "copy");
	finish();
	assert_int_equal(findings.count, 2);
	assert_string_equal(findings.items[0].id, "tiny-copies");
	assert_string_equal(findings.items[1].id, "tiny-launches");
}

static void test_hidden_kernels_are_no_copy_time(void **state)
{
	struct gap pause = { 1, PID, "paused", .paused_categories = 1 << CATEGORY_LAUNCH };
	emit(now_us, (struct event){ EVENT_GAP_BEGIN, .gap = &pause });
	for (int i = 0; i < 400; i++)
		copy(30000, i % 2 ? 4 : 1 << 20, "copy");
	finish();
	assert_int_equal(findings.count, 0);
}

static void test_a_copy_that_is_waited_for_at_once_blocks(void **state)
{
	for (int i = 0; i < 50; i++) {
		copy(5, 1 << 20, "copyAsync");
		wait_for(95);
	}
	finish();
	assert_string_equal(findings.items[0].id, "blocking-copies");
	assert_int_equal(findings.items[0].lost_ns, 50 * 100 * US);
}

static void test_two_steps_in_flight_are_no_fault(void **state)
{
	for (uint64_t i = 0; i < 400; i++) {
		bool has_streams = i >= 200;
		struct call kernel = { .category = CATEGORY_LAUNCH,
				       .function = "launch",
				       .has_kernel = true };
		struct call wait = { .category = CATEGORY_SYNC,
				     .function = has_streams ? "waitForStream" : "waitForEvent" };
		if (has_streams) {
			args_set(&kernel.args, NUMBER_STREAM, 16 + i % 2);
			args_set(&wait.args, NUMBER_STREAM, 17 - i % 2);
		}
		make_call(5, kernel);
		if (i)
			make_call(200, wait);
	}
	finish();
	assert_int_equal(findings.count, 0);
}

static void test_short_runs_of_tiny_launches(void **state)
{
	for (int i = 0; i < 300; i++) {
		launch(8, 0);
		launch(8, 0);
		wait_for(10);
	}
	finish();
	assert_string_equal(findings.items[0].id, "tiny-launches");
}

static void test_a_cost_that_was_not_seen_is_unknown(void **state)
{
	for (int i = 0; i < 100; i++) {
		make_call(1, (struct call){ .category = CATEGORY_ALLOC, .function = "alloc" });
		make_call(1, (struct call){ .category = CATEGORY_FREE, .function = "free" });
		now_us += 5000;
	}
	finish();
	assert_string_equal(findings.items[0].id, "alloc-in-loop");
	assert_int_equal(findings.items[0].basis, TIME_UNKNOWN);
}

static void test_a_hang_shows_in_every_period(void **state)
{
	begin(now_us, (struct call){ .category = CATEGORY_SYNC, .function = "wait" });
	for (int period = 0; period < 2; period++) {
		struct profile *next = profile_create_next(profile, (now_us += 10000000) * US);
		profile_destroy(profile);
		profile = next;
	}
	now_us += 10000000;
	finish();
	assert_string_equal(findings.items[0].id, "stalled-call");
}

static void test_a_busy_device_loses_nothing(void **state)
{
	for (uint64_t i = 1; i <= 1000; i++) {
		launch(10, i);
		run_on_device(i, now_us, 10);
	}
	wait_for(10);
	finish();
	assert_true(profiled_device_busy_share(profile->devices[0]) == 1);
	assert_int_equal(findings.count, 0);
}

static void test_a_parent_may_come_after_its_children(void **state)
{
	for (uint64_t us = 1010; us < 1050; us += 10) {
		begin(us, (struct call){ .category = CATEGORY_LAUNCH, .function = "launch" });
		end(us + 5);
	}
	begin(1000, (struct call){ .category = CATEGORY_COLLECTIVE, .function = "reduce" });
	end(now_us = 1100);
	const struct profiled_process *process = finish();
	assert_int_equal(process->categories[CATEGORY_COLLECTIVE].total_ns, 100 * US);
	assert_int_equal(process->categories[CATEGORY_COLLECTIVE].own_ns, 80 * US);
	assert_int_equal(process->thread_ns, 100 * US);
}

/* Far more than it holds at once, with the work reported a thousand steps late. */
static void test_every_gap_of_a_long_run_is_charged(void **state)
{
	enum { STEPS = 400000, LATE = 1000, STEP_US = 100 };
	for (uint64_t i = 0; i < STEPS + LATE; i++) {
		if (i < STEPS) {
			struct off_cpu asleep = { PID, PID, 0, 30UL * US, OFF_CPU_SLEEP };
			emit(now_us, (struct event){ EVENT_OFF_CPU, .off_cpu = &asleep });
			now_us += 40;
			launch(5, i + 1);
			wait_for(55);
		}
		if (i >= LATE)
			run_on_device(i - LATE + 1, 1000 + (i - LATE) * STEP_US + 48, 50);
	}
	const struct profiled_process *process = finish();
	assert_int_equal(idle_us(process, (enum idle_cause)OFF_CPU_SLEEP), 30 * (STEPS - 1));
	assert_int_equal(idle_us(process, IDLE_BEFORE_CALL), 10 * (STEPS - 1));
	assert_int_equal(idle_us(process, IDLE_IN_CALL), (2 + 5) * (STEPS - 1));
	assert_int_equal(idle_us(process, IDLE_SUBMITTED), 3 * (STEPS - 1));
	assert_int_equal(profile->devices[0]->busy_ns, 50ULL * STEPS * US);
}

static void test_missing_times_are_not_idle(void **state)
{
	struct gap gap = { 1, PID, "lost", .subject = GAP_OF_DEVICE_TIMES };
	launch(5, 1);
	run_on_device(1, 1010, 90);
	emit(1100, (struct event){ EVENT_GAP_BEGIN, .gap = &gap });
	emit(now_us = 9100, (struct event){ EVENT_GAP_END, .gap = &gap });
	launch(5, 2);
	run_on_device(2, 9110, 100);
	assert_int_equal(finish()->idle_ns, 10 * US);
	assert_true(profiled_device_busy_share(profile->devices[0]) == 0.95);
}

static bool grows(uint64_t (*bytes_at)(uint64_t step), uint64_t steps)
{
	struct growth growth = { 0 };
	for (uint64_t step = 0; step < steps; step++)
		growth_step(&growth, step, bytes_at(step));
	return growth_is_steady(&growth, &(struct growth_rate){ 0 });
}

static uint64_t leaking(uint64_t step)
{
	return step / 3 * 1000 + step % 3 * 1000000;
}

static uint64_t warming_up(uint64_t step)
{
	return 1000000000 - 1000000000 / (1 + step / 10);
}

static uint64_t warm(uint64_t step)
{
	return MIN(step, 700) * 1000;
}

static void test_leaks_and_pools(void **state)
{
	for (uint64_t steps = 40; steps < 100000; steps = steps * 5 / 4) {
		assert_true(grows(leaking, steps));
		assert_false(steps > 100 && grows(warming_up, steps));
		assert_false(steps > 1000 && grows(warm, steps));
	}
}

#define ON_A_PROFILE(test) cmocka_unit_test_setup_teardown(test, start, stop)

RUN_TESTS(ON_A_PROFILE(test_the_overhead_is_taken_off),
	  ON_A_PROFILE(test_what_only_the_probes_cost_is_no_finding),
	  ON_A_PROFILE(test_a_kernels_own_time_is_not_lost),
	  ON_A_PROFILE(test_launches_that_wait_for_a_full_queue_are_not_tiny),
	  ON_A_PROFILE(test_findings_rank_by_time),
	  ON_A_PROFILE(test_hidden_kernels_are_no_copy_time),
	  ON_A_PROFILE(test_a_copy_that_is_waited_for_at_once_blocks),
	  ON_A_PROFILE(test_two_steps_in_flight_are_no_fault),
	  ON_A_PROFILE(test_short_runs_of_tiny_launches),
	  ON_A_PROFILE(test_a_cost_that_was_not_seen_is_unknown),
	  ON_A_PROFILE(test_a_hang_shows_in_every_period),
	  ON_A_PROFILE(test_a_busy_device_loses_nothing),
	  ON_A_PROFILE(test_a_parent_may_come_after_its_children),
	  ON_A_PROFILE(test_every_gap_of_a_long_run_is_charged),
	  ON_A_PROFILE(test_missing_times_are_not_idle), cmocka_unit_test(test_leaks_and_pools))
