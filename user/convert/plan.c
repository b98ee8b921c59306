#include "convert/plan.h"

#include <limits.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"

/* Two traces of one boot differ only by how its clocks were read. */
#define SAME_BOOT_NS (10 * NS_PER_MS)

/* As many as Perfetto takes. */
enum { MAX_CPUS = 1024 };

void plan_deinit(struct plan *plan)
{
	pieces_deinit(&plan->pieces);
	vector_for_each(machine, &plan->machines)
		free(machine->place);
	vector_deinit(&plan->machines);
}

static bool has_clock(const struct piece *piece)
{
	return piece->survey.start.epoch_ns && piece->survey.start.epoch_ns < 1ULL << 62;
}

static int64_t wall_offset_ns(const struct piece *piece)
{
	return (int64_t)(piece->survey.start.epoch_ns - piece->survey.start_ns);
}

bool pieces_share_boot(const struct piece *a, const struct piece *b)
{
	return !a->survey.is_foreign && !b->survey.is_foreign && has_clock(a) && has_clock(b) &&
	       !strcmp(a->survey.start.host, b->survey.start.host) &&
	       (uint64_t)llabs(wall_offset_ns(a) - wall_offset_ns(b)) <= SAME_BOOT_NS;
}

uint64_t pieces_overlap_ns(const struct piece *a, const struct piece *b)
{
	uint64_t from_ns = MAX(a->from_ns, b->from_ns), to_ns = MIN(a->to_ns, b->to_ns);
	return to_ns > from_ns ? to_ns - from_ns : 0;
}

/* Those of one boot keep their distances to the nanosecond. */
static int64_t boot_offset_ns(const struct plan *plan, const struct piece *piece)
{
	vector_for_each(other, &plan->pieces) {
		if (pieces_share_boot(*other, piece))
			return wall_offset_ns(*other);
	}
	return wall_offset_ns(piece);
}

static const struct piece *earliest_of(const struct plan *plan)
{
	const struct piece *earliest = plan->pieces.items[0];
	vector_for_each(piece, &plan->pieces) {
		if (has_clock(*piece) &&
		    (!has_clock(earliest) ||
		     (*piece)->survey.start_ns + boot_offset_ns(plan, *piece) <
			     earliest->survey.start_ns + boot_offset_ns(plan, earliest)))
			earliest = *piece;
	}
	return earliest;
}

/* The earliest keeps its clock, unless a slice that began before its input would fall below 0. */
static void choose_clock(struct plan *plan)
{
	const struct piece *earliest = earliest_of(plan);
	int64_t offset_ns = boot_offset_ns(plan, earliest), lift_ns = 0;
	vector_for_each(each, &plan->pieces) {
		struct piece *piece = *each;
		piece->time_shift_ns =
			has_clock(piece)
				? boot_offset_ns(plan, piece) - offset_ns
				: (int64_t)(earliest->survey.start_ns - piece->survey.start_ns);
		if (piece->survey.used.earliest_ns)
			lift_ns = MAX(lift_ns, 1 - piece->time_shift_ns -
						       (int64_t)piece->survey.used.earliest_ns);
		if (!has_clock(piece) && plan->pieces.count > 1)
			log_warning("%s has no wall clock, so it is placed at the start, and its "
				    "times say nothing of the other inputs",
				    piece->name);
	}
	plan->start_ns = earliest->survey.start_ns + lift_ns;
	plan->epoch_ns = has_clock(earliest) ? earliest->survey.start_ns + offset_ns : 0;
	vector_for_each(each, &plan->pieces) {
		struct piece *piece = *each;
		piece->time_shift_ns += lift_ns;
		piece->from_ns = shifted_time(piece->survey.start_ns, piece->time_shift_ns);
		piece->to_ns = shifted_time(piece->survey.end_ns, piece->time_shift_ns);
		plan->end_ns = MAX(plan->end_ns, piece->to_ns);
	}
}

static struct error *apply_range(struct plan *plan, struct time_range range)
{
	if (range.from_ns && range.from_ns >= plan->end_ns - plan->start_ns)
		return error_create("the range starts at %s, but the input lasts only %s",
				    units_duration(range.from_ns).text,
				    units_duration(plan->end_ns - plan->start_ns).text);
	uint64_t from_ns = plan->start_ns + range.from_ns;
	uint64_t to_ns = range.to_ns == UINT64_MAX ? UINT64_MAX : plan->start_ns + range.to_ns;
	size_t kept = 0;
	uint64_t start_ns = UINT64_MAX;
	plan->end_ns = 0;
	vector_for_each(each, &plan->pieces) {
		struct piece *piece = *each;
		if (piece->from_ns >= to_ns || (range.from_ns && piece->to_ns <= from_ns)) {
			log_status("%s lies outside the range", piece->name);
			piece_destroy(piece);
			continue;
		}
		piece->from_ns = MAX(piece->from_ns, from_ns);
		piece->to_ns = MIN(piece->to_ns, to_ns);
		start_ns = MIN(start_ns, piece->from_ns);
		plan->end_ns = MAX(plan->end_ns, piece->to_ns);
		plan->pieces.items[kept++] = piece;
	}
	plan->pieces.count = kept;
	plan->epoch_ns += plan->epoch_ns ? start_ns - plan->start_ns : 0;
	plan->start_ns = start_ns;
	return kept ? NULL : error_create("the range lies between the inputs, and holds nothing");
}

static void warn_of_holes(const struct plan *plan)
{
	enum { SHOWN_HOLES = 3 };
	size_t holes = 0;
	vector_for_each(piece, &plan->pieces) {
		const struct piece *before = NULL;
		vector_for_each(other, &plan->pieces) {
			bool is_earlier = (*other)->from_ns < (*piece)->from_ns ||
					  ((*other)->from_ns == (*piece)->from_ns && other < piece);
			if (is_earlier && (!before || (*other)->to_ns > before->to_ns))
				before = *other;
		}
		if (!before || before->to_ns >= (*piece)->from_ns || holes++ >= SHOWN_HOLES)
			continue;
		log_warning("%s starts %s after %s has ended%s", (*piece)->name,
			    units_duration((*piece)->from_ns - before->to_ns).text, before->name,
			    pieces_share_boot(before, *piece)
				    ? ""
				    : "; are they of one run, and were the clocks set?");
	}
	if (holes > SHOWN_HOLES)
		log_warning("in all, there are %zu times that no input covers", holes);
}

static struct error *plan_times(struct plan *plan, struct time_range range)
{
	choose_clock(plan);
	struct error *err = apply_range(plan, range);
	if (!err)
		warn_of_holes(plan);
	return err;
}

static void plan_cpus(const struct plan *plan)
{
	int next = 0;
	bool has_warned = false;
	for (size_t machine = 0; machine < plan->machines.count; machine++) {
		int count = 0;
		vector_for_each(piece, &plan->pieces) {
			if ((*piece)->machine == machine)
				count = MAX(count, (*piece)->survey.used.cpu_count);
		}
		if (next && next + count > MAX_CPUS) {
			if (!has_warned)
				log_warning(
					"the hosts have over %d CPUs, so some share their tracks",
					MAX_CPUS);
			has_warned = true;
			next = 0;
		}
		vector_for_each(piece, &plan->pieces) {
			if ((*piece)->machine == machine)
				(*piece)->part.cpu_shift = next;
		}
		next += count;
	}
}

/* A sidecar's next file counts on, and arrows lead from one into the other. */
static bool is_next_file(const struct piece *before, const struct piece *piece)
{
	return before && pieces_share_boot(before, piece) &&
	       before->part.id_shift == piece->part.id_shift &&
	       before->survey.end_ns == piece->survey.start_ns;
}

static struct error *plan_serials(const struct plan *plan)
{
	uint64_t used[SERIALS] = { 0 };
	const struct piece *before = NULL;
	vector_for_each(each, &plan->pieces) {
		struct piece *piece = *each;
		for (int serial = 0; serial < SERIALS; serial++) {
			bool counts_on = serial <= SERIAL_CAPTURE && is_next_file(before, piece);
			uint64_t shift = counts_on ? before->serial_shifts[serial] : used[serial];
			/* The last part of a submission has the odd id after the first's. */
			shift += serial == SERIAL_WORK ? shift % 2 : 0;
			uint64_t limit = serial >= SERIAL_TRACK ? INT_MAX : 1ULL << 59;
			if (piece->survey.used.highest[serial] > limit - shift)
				return error_create("%s has ids that are too large for a merge",
						    piece->name);
			piece->serial_shifts[serial] = shift;
			used[serial] =
				MAX(used[serial], shift + piece->survey.used.highest[serial]);
		}
		before = piece->survey.is_foreign ? before : piece;
	}
	return NULL;
}

struct error *plan_make(struct plan *plan, struct time_range range)
{
	if (!plan->pieces.count)
		return error_create("the input is cut short before its first event");
	struct error *err = plan_times(plan, range);
	if (err || plan->pieces.count == 1)
		return err;
	if ((err = plan_processes(plan)) || (err = plan_devices(plan)))
		return err;
	plan_cpus(plan);
	return plan_serials(plan);
}
