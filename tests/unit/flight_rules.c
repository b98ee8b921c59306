/* The rate limit and the search for stalls, on simulated time. */
#include <signal.h>

#include "base/clock.h"
#include "flight/allowance.h"
#include "flight/stalls.h"
#include "runtimes/catalog.h"
#include "unit.h"

#define SECONDS(count) ((uint64_t)((count) * (double)NS_PER_S))

enum { PID = 70, DAY_S = 86400, LIMIT_S = 30 };

static void a_day_of_failures_leaves_the_other_allowances_whole(void **state)
{
	struct allowance allowance = { 0 };
	int repeats = 0, deaths = 0;
	for (int second = 1; second <= DAY_S; second++) {
		struct trigger failure = { TRIGGER_FAILURE, SECONDS(second), .name = "cuMemAlloc" };
		repeats += allowance_grant(&allowance, &failure, false);
		deaths += allowance_grant(
			&allowance, &(struct trigger){ TRIGGER_DEATH, SECONDS(second) }, false);
	}
	assert_int_equal(repeats, 7);
	assert_int_equal(deaths, 5 + 47);
	for (int kind = TRIGGER_STALL; kind < TRIGGER_KINDS; kind++) {
		for (int number = 0; number < 6; number++) {
			struct trigger trigger = { kind, SECONDS(DAY_S), .number = number };
			assert_int_equal(allowance_grant(&allowance, &trigger, false), number < 5);
		}
	}
	struct trigger later = { TRIGGER_FAILURE, SECONDS(DAY_S + 3700), .name = "cuMemAlloc" };
	assert_true(allowance_grant(&allowance, &later, false));
	allowance_deinit(&allowance);
}

static void terminations_cannot_cost_a_crash_its_dump(void **state)
{
	struct allowance allowance = { 0 };
	const int signals[] = {
		SIGTERM, SIGINT, SIGHUP, SIGPIPE, SIGTERM, SIGINT, SIGSEGV, SIGKILL
	};
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		struct trigger death = { TRIGGER_DEATH, SECONDS(1), .number = signals[i] };
		assert_int_equal(allowance_grant(&allowance, &death, false), i != 5);
	}
	allowance_deinit(&allowance);
}

struct story {
	double call_s;	       /* Of each call in the loop. */
	double paused_until_s; /* Until then, the probes are in for 20 ms of each second. */
	bool spins, is_refused;
	double first_stall_s;
	int offers, repeats;
};

static bool note_offer(void *context, const struct trigger *trigger, bool is_repeat)
{
	struct story *story = context;
	if (!story->offers++)
		story->first_stall_s = (double)trigger->time_ns / NS_PER_S;
	story->repeats += is_repeat;
	return !story->is_refused;
}

static void look(struct stalls *stalls, const struct story *story, uint64_t time_ns)
{
	int_vector probed = { &(int){ PID }, 1 }, pids = { 0 };
	stalls_choose(stalls, &probed, time_ns, &pids);
	struct stuck_thread thread = {
		PID,
		.call = { "cuStreamSynchronize", .probe = catalog_find("cuStreamSynchronize"),
			  .id = 1 },
		.seen_ns = time_ns,
		.switches = time_ns / SECONDS(story->call_s),
		.cpu_ns = story->spins ? time_ns : 0,
	};
	struct stuck_process process = { .pid = PID, .threads = { &thread, 1 } };
	if (pids.count)
		stalls_add_snapshot(stalls, &pids,
				    &(struct stuck_snapshot){ .processes = { &process, 1 } },
				    time_ns);
	vector_deinit(&pids);
}

/* Five minutes, in steps of 10 ms, of a thread that is always inside a call without a return. */
static struct story play(struct story story)
{
	struct stalls stalls = { SECONDS(LIMIT_S), ALL_APIS };
	struct gap pause = { 1, PID, .paused = "waits", .paused_categories = 1U << CATEGORY_SYNC };
	bool is_paused = false;
	for (uint64_t step = 1; step <= 30000; step++) {
		uint64_t time_ns = step * 10 * NS_PER_MS;
		bool was_paused = is_paused;
		is_paused = time_ns < SECONDS(story.paused_until_s) && step % 100 < 98;
		struct event edge = { is_paused ? EVENT_GAP_BEGIN : EVENT_GAP_END, time_ns,
				      .gap = &pause };
		if (is_paused != was_paused)
			stalls_add(&stalls, &edge, NULL);
		struct call call = { PID, PID, time_ns, CATEGORY_SYNC, "cuStreamSynchronize" };
		if (!is_paused && time_ns % SECONDS(story.call_s) == 0)
			stalls_add(&stalls,
				   &(struct event){ EVENT_CALL_INSTANT, time_ns, .call = &call },
				   NULL);
		if (step % 50 == 1) {
			look(&stalls, &story, time_ns + 1);
			stalls_find(&stalls, time_ns + 1, note_offer, &story);
		}
	}
	stalls_deinit(&stalls);
	return story;
}

static void a_loop_that_every_window_misses_is_no_stall(void **state)
{
	const double lengths_s[] = { 0.5, 1, 5, 20 };
	for (size_t i = 0; i < ARRAY_SIZE(lengths_s); i++) {
		assert_int_equal(play((struct story){ lengths_s[i], DAY_S, false }).offers, 0);
		assert_int_equal(play((struct story){ lengths_s[i], DAY_S, true }).offers, 0);
		assert_int_equal(play((struct story){ lengths_s[i], 0, true }).offers, 0);
	}
}

static void a_hang_in_a_pause_is_found_once(void **state)
{
	const struct story stories[] = { { DAY_S, DAY_S, false }, { DAY_S, 15, true } };
	for (size_t i = 0; i < ARRAY_SIZE(stories); i++) {
		struct story story = play(stories[i]);
		assert_int_equal(story.offers, 1);
		assert_in_range(story.first_stall_s, LIMIT_S, LIMIT_S + 7);
	}
}

static void a_stall_that_is_refused_is_offered_again(void **state)
{
	struct story story = play((struct story){ DAY_S, .is_refused = true });
	assert_true(story.offers > 1);
	assert_int_equal(story.repeats, story.offers - 1);
}

RUN_TESTS(cmocka_unit_test(a_day_of_failures_leaves_the_other_allowances_whole),
	  cmocka_unit_test(terminations_cannot_cost_a_crash_its_dump),
	  cmocka_unit_test(a_loop_that_every_window_misses_is_no_stall),
	  cmocka_unit_test(a_hang_in_a_pause_is_found_once),
	  cmocka_unit_test(a_stall_that_is_refused_is_offered_again))
