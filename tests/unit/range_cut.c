/* What a cut makes of the orders of events that a short recording does not bring. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "convert/cut.h"
#include "unit.h"

enum { PID = 7, TID = 8, OTHER_PID = 20 };

#define AT(kind, time_ns, member, type, ...)                                                       \
	sink_emit(sink, (struct event){ kind, time_ns, .member = &(struct type){ __VA_ARGS__ } })
#define SAY(...) text_append_format(text, __VA_ARGS__)

static void tell(void *state, const struct event *event)
{
	byte_vector *text = state;
	uint64_t time_ns = event->time_ns;
	if (event->kind == EVENT_CALL_BEGIN)
		SAY("%s@%" PRIu64 " ", event->call->function, time_ns);
	else if (event->kind == EVENT_CALL_END)
		SAY("%s@%" PRIu64 " ", event->call_end->args.incomplete ? "cut" : "end", time_ns);
	else if (event->kind == EVENT_THREAD && event->thread->pid != PID)
		SAY("thread=%d ", event->thread->tid);
	else if (event->kind == EVENT_BYTES)
		SAY("bytes=%" PRIu64 "@%" PRIu64 " ", event->bytes->bytes, time_ns);
	else if (event->kind == EVENT_GAP_BEGIN || event->kind == EVENT_GAP_END)
		SAY("gap%" PRIu64 "@%" PRIu64 " ", event->gap->id, time_ns);
	else if (event->kind == EVENT_OFF_CPU)
		SAY("away@%" PRIu64 "+%" PRIu64 " ", time_ns, event->off_cpu->duration_ns);
	else if (event->kind == EVENT_ESTIMATE)
		SAY("unseen=%g ", event->estimate->unseen_per_sample);
	else if (event->kind == EVENT_THREAD_COST)
		SAY("cost=%" PRIu64 " ", event->thread_cost->overhead_ns);
	else if (event->kind == EVENT_LOSSES)
		SAY("lost=%" PRIu64 " ", event->losses->calls);
}

static void assert_cut(uint64_t from_ns, uint64_t to_ns, void (*emit)(const struct sink *sink),
		       const char *wanted)
{
	byte_vector text = { 0 };
	struct cut *cut = cut_create(from_ns, to_ns, (struct sink){ tell, &text });
	const struct sink passes[] = { cut_preview_sink(cut), cut_sink(cut) };
	for (const struct sink *sink = passes; sink < passes + ARRAY_SIZE(passes); sink++) {
		AT(EVENT_START, 100, start, recording_start, "node");
		AT(EVENT_THREAD, 100, thread, thread_info, PID, TID, "", "job");
		emit(sink);
		sink_emit(sink, (struct event){ EVENT_END, 9 * NS_PER_S });
	}
	cut_destroy(cut);
	vector_push(&text, '\0');
	assert_string_equal(text.items, wanted);
	vector_deinit(&text);
}

static void begin(const struct sink *sink, const char *function, uint64_t time_ns)
{
	AT(EVENT_CALL_BEGIN, time_ns, call, call, PID, TID, time_ns, .function = function);
}

static void emit_late_parent(const struct sink *sink)
{
	begin(sink, "wait", 150);
	AT(EVENT_CALL_END, 300, call_end, call_end, TID);
	begin(sink, "copy", 140);
	AT(EVENT_CALL_END, 310, call_end, call_end, TID);
	begin(sink, "hang", 400);
}

static void a_parent_that_comes_after_its_child_stays_around_it(void **state)
{
	assert_cut(200, 500, emit_late_parent,
		   "wait@201 end@300 copy@200 end@310 hang@400 cut@500 ");
	assert_cut(300, 400, emit_late_parent, "copy@300 end@310 ");
	assert_cut(450, UINT64_MAX, emit_late_parent, "hang@450 ");
}

static void emit_states(const struct sink *sink)
{
	AT(EVENT_THREAD, 100, thread, thread_info, OTHER_PID, 21, "", "gone");
	AT(EVENT_THREAD, 100, thread, thread_info, OTHER_PID, 22, "", "idle");
	AT(EVENT_THREAD_END, 150, thread, thread_info, OTHER_PID, 21, "", "");
	AT(EVENT_BYTES_TRACK, 100, thread, thread_info, PID, -1, "live", "job");
	for (uint64_t time_ns = 110; time_ns < 600; time_ns += 80)
		AT(EVENT_BYTES, time_ns, bytes, track_bytes, -1, time_ns);
	for (uint64_t id = 1; id <= 2; id++) {
		AT(EVENT_GAP_BEGIN, 120, gap, gap, id);
		AT(EVENT_GAP_END, id == 1 ? 130 : 900, gap, gap, id);
	}
	AT(EVENT_OFF_CPU, 180, off_cpu, off_cpu, PID, TID, 0, 50);
	AT(EVENT_THREAD, 700, thread, thread_info, OTHER_PID, 23, "", "later");
}

static void only_what_held_in_the_range_is_kept(void **state)
{
	assert_cut(200, 300, emit_states,
		   "thread=22 bytes=190@200 bytes=270@270 gap2@200 gap2@300 away@200+30 ");
}

static void emit_totals(const struct sink *sink)
{
	for (uint64_t second = 2; second <= 8; second += 2) {
		AT(EVENT_ESTIMATE, second * NS_PER_S, estimate, estimate, TID, 10);
		AT(EVENT_THREAD_COST, second * NS_PER_S, thread_cost, thread_cost, PID, TID, 1000);
		AT(EVENT_LOSSES, second * NS_PER_S, losses, losses, second * second);
	}
}

static void totals_get_the_ranges_share(void **state)
{
	assert_cut(3 * NS_PER_S, 4500 * NS_PER_MS, emit_totals,
		   "unseen=5 cost=500 lost=12 unseen=2.5 cost=250 ");
}

RUN_TESTS(cmocka_unit_test(a_parent_that_comes_after_its_child_stays_around_it),
	  cmocka_unit_test(only_what_held_in_the_range_is_kept),
	  cmocka_unit_test(totals_get_the_ranges_share))
