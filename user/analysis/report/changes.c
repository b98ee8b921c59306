#include "analysis/report/changes.h"

#include <math.h>

#include "analysis/report/operators.h"
#include "analysis/report/parts.h"
#include "analysis/report/tables.h"
#include "base/json_writer.h"
#include "base/units.h"

#define UNKNOWN UINT64_MAX

enum { BEFORE, NOW, SIDES };
enum { SHOWN_CHANGES = 8, LISTED_CHANGES = 200 };

struct side {
	uint64_t recorded_ns, thread_ns;
	bool has_times;
	struct category_total categories[API_CATEGORY_COUNT];
	line_vector lines[BY_KERNEL + 1];
};

struct change {
	const struct line *lines[SIDES]; /* NULL on a side that lacks it. */
	const struct line *any;
	bool is_on_device;
	uint64_t counts[SIDES], times_ns[SIDES]; /* A time may be UNKNOWN. */
	int64_t more_ns;
};

typedef VECTOR(struct change) change_vector;

static bool is_comparable(uint64_t before_ns, uint64_t now_ns)
{
	return before_ns != UNKNOWN && now_ns != UNKNOWN;
}

static struct side side_of(const struct report *report)
{
	struct side side = { 0 };
	vector_for_each(input, &report->inputs) {
		side.recorded_ns += input->profile->span.end_ns - input->profile->span.start_ns;
		vector_for_each(process, &input->profile->processes) {
			side.thread_ns += (*process)->thread_ns;
			side.has_times |= profiled_process_has_times(*process);
			for (int category = 0; category < API_CATEGORY_COUNT; category++) {
				side.categories[category].calls +=
					(*process)->categories[category].calls;
				side.categories[category].unseen +=
					(*process)->categories[category].unseen;
				side.categories[category].own_ns +=
					(*process)->categories[category].own_ns;
			}
			lines_add(&side.lines[BY_FUNCTION], BY_FUNCTION, *process);
			lines_add(&side.lines[BY_KERNEL], BY_KERNEL, *process);
		}
	}
	return side;
}

static void sides_deinit(struct side sides[SIDES])
{
	for (int side = 0; side < SIDES; side++) {
		lines_deinit(&sides[side].lines[BY_FUNCTION]);
		lines_deinit(&sides[side].lines[BY_KERNEL]);
	}
}

/* With what the overhead budget has hidden, so that both sides stand for all their calls. */
static uint64_t scaled(const struct side *side, enum category category, uint64_t seen)
{
	const struct category_total *total = &side->categories[category];
	return total->calls ? seen + (uint64_t)((double)seen * total->unseen / (double)total->calls)
			    : seen;
}

static bool is_estimate(const struct side *side)
{
	double unseen = 0;
	for (int category = 0; category < API_CATEGORY_COUNT; category++)
		unseen += side->categories[category].unseen;
	return unseen > 0;
}

static uint64_t time_in(const struct side *side, enum category category)
{
	const struct category_total *total = &side->categories[category];
	return total->calls && !total->own_ns ? UNKNOWN : scaled(side, category, total->own_ns);
}

static uint64_t rest_of(const struct side *side)
{
	uint64_t calls_ns = 0;
	for (int category = 0; category < API_CATEGORY_COUNT; category++)
		calls_ns += scaled(side, category, side->categories[category].own_ns);
	return side->has_times ? time_between(calls_ns, side->thread_ns) : UNKNOWN;
}

static void measure(struct change *change, const struct side sides[SIDES])
{
	for (int side = 0; side < SIDES; side++) {
		const struct line *line = change->lines[side];
		if (!line)
			continue;
		change->counts[side] =
			scaled(&sides[side], line->category, line->count + line->replayed_runs);
		uint64_t time_ns = change->is_on_device
					   ? line->device_ns
					   : scaled(&sides[side], line->category, line->host_ns);
		change->times_ns[side] = time_ns ? time_ns : UNKNOWN;
	}
	if (is_comparable(change->times_ns[BEFORE], change->times_ns[NOW]))
		change->more_ns = (int64_t)(change->times_ns[NOW] - change->times_ns[BEFORE]);
}

static struct spread spread_of(const struct change *change, int side)
{
	const struct line *line = change->lines[side];
	return line ? durations_spread(change->is_on_device ? &line->device : &line->host)
		    : (struct spread){ 0 };
}

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;
	return llabs(a->more_ns) != llabs(b->more_ns)
		       ? COMPARE(llabs(b->more_ns), llabs(a->more_ns))
		       : COMPARE(line_key(a->any), line_key(b->any));
}

/* Device times are compared only if both sides have them. */
static change_vector changes_of(const struct side sides[SIDES], enum grouping grouping)
{
	change_vector changes = { 0 };
	vector_reserve(&changes, 1);
	struct hashmap index_after = { 0 };
	bool has_device_times[SIDES] = { false, false };
	for (int side = 0; side < SIDES; side++) {
		vector_for_each(line, &sides[side].lines[grouping]) {
			has_device_times[side] |= line->device_ns > 0;
			size_t after = hashmap_get_number(&index_after, line_key(line));
			if (!after) {
				vector_push(&changes, (struct change){ .any = line });
				after = changes.count;
				hashmap_put_number(&index_after, line_key(line), after);
			}
			changes.items[after - 1].lines[side] = line;
		}
	}
	vector_for_each(change, &changes) {
		change->is_on_device = has_device_times[BEFORE] && has_device_times[NOW];
		measure(change, sides);
	}
	vector_sort(&changes, compare_changes);
	hashmap_deinit(&index_after);
	return changes;
}

/* One of the same kind counts even at another line, since an edit moves lines. */
static bool has_alike(const struct report *report, const struct finding *wanted)
{
	vector_for_each(finding, &report->findings) {
		const struct code_place *a = finding->places[0], *b = wanted->places[0];
		if (strcmp(finding->id, wanted->id) != 0)
			continue;
		if (!a || !b || !a->frame.function || !b->frame.function ||
		    !strcmp(a->frame.function, b->frame.function))
			return true;
	}
	return false;
}

static void add_count_cell(struct document *document, uint64_t before, uint64_t now)
{
	document_add_cell(document, "%s -> %s", units_count(before).text, units_count(now).text);
}

static void add_time_cells(struct document *document, uint64_t before_ns, uint64_t now_ns)
{
	document_add_cell(document, "%s -> %s",
			  before_ns == UNKNOWN ? "-" : units_duration(before_ns).text,
			  now_ns == UNKNOWN ? "-" : units_duration(now_ns).text);
	if (!is_comparable(before_ns, now_ns))
		document_add_cell(document, "%s", "");
	else if (before_ns && now_ns)
		document_add_cell(document, "%+.0f%%",
				  100 * ((double)now_ns / (double)before_ns - 1));
	else
		document_add_cell(document, "%s", now_ns ? "new" : before_ns ? "gone" : "");
}

static void show_totals(const struct side sides[SIDES], struct document *document)
{
	document_add_table(document, "lrrr", "host time in|calls|time|change");
	for (int category = 0; category < API_CATEGORY_COUNT; category++) {
		const struct category_total *before = &sides[BEFORE].categories[category];
		const struct category_total *now = &sides[NOW].categories[category];
		if (!before->calls && !now->calls)
			continue;
		document_add_cell(document, "%s", category_name(category));
		add_count_cell(document, scaled(&sides[BEFORE], category, before->calls),
			       scaled(&sides[NOW], category, now->calls));
		add_time_cells(document, time_in(&sides[BEFORE], category),
			       time_in(&sides[NOW], category));
	}
	document_add_cell(document, "no GPU call");
	document_add_cell(document, "%s", "");
	add_time_cells(document, rest_of(&sides[BEFORE]), rest_of(&sides[NOW]));
	document_add_cell(document, "the recording");
	document_add_cell(document, "%s", "");
	add_time_cells(document, sides[BEFORE].recorded_ns, sides[NOW].recorded_ns);
}

static void show_lines(const struct side sides[SIDES], enum grouping grouping,
		       struct document *document)
{
	change_vector changes = changes_of(sides, grouping);
	AUTO_FREE char *heads = must_format(
		"%s|count|%s time|change|p50", grouping == BY_KERNEL ? "kernel" : "call",
		changes.count && changes.items[0].is_on_device ? "device" : "host");
	document_add_table(document, "lrrrr", heads);
	for (size_t i = 0; i < MIN(changes.count, SHOWN_CHANGES); i++) {
		const struct change *change = &changes.items[i];
		struct spread before = spread_of(change, BEFORE), now = spread_of(change, NOW);
		document_add_cell(document, "%s",
				  change->any->name ? change->any->name : "[unknown]");
		add_count_cell(document, change->counts[BEFORE], change->counts[NOW]);
		add_time_cells(document, change->times_ns[BEFORE], change->times_ns[NOW]);
		document_add_cell(document, "%s -> %s",
				  before.count ? units_duration(before.p50_ns).text : "-",
				  now.count ? units_duration(now.p50_ns).text : "-");
	}
	vector_deinit(&changes);
}

static void show_findings_only_in(const struct report *report, const struct report *other,
				  const char *word, struct document *document)
{
	vector_for_each(finding, &report->findings) {
		if (has_alike(other, finding))
			continue;
		AUTO_FREE char *place = place_describe(finding->places[0]);
		document_add_cell(document, "%s", word);
		document_add_cell(document, "%s", finding->id);
		document_add_cell(document, "%s", place);
	}
}

static const enum counter compared_counters[] = { COUNTER_UTILISATION, COUNTER_CLOCK,
						  COUNTER_POWER };

/* Over all devices; NAN if none has it. */
static double mean_of_counter(const struct report *report, enum counter counter)
{
	double sum = 0, count = 0;
	vector_for_each(input, &report->inputs) {
		for (int device = 0; device < MAX_DEVICES; device++) {
			const struct counter_mean *mean =
				profile_counter(input->profile, device, counter);
			sum += mean ? counter_mean_value(mean) : 0;
			count += mean != NULL;
		}
	}
	return count > 0 ? sum / count : NAN;
}

void changes_to_document(const struct report *now, const struct report *before,
			 struct document *document)
{
	struct side sides[SIDES] = { side_of(before), side_of(now) };
	document_add(document, BLOCK_HEADING, "Changes since %s", before->inputs.items[0].path);
	vector_for_each(notice, &before->notices)
		document_add(document, BLOCK_NOTICE, "In the baseline: %s", *notice);
	if (is_estimate(&sides[BEFORE]) || is_estimate(&sides[NOW]))
		document_add(document, BLOCK_NOTICE,
			     "These counts and totals are estimates, scaled for the overhead "
			     "budget's pauses.");
	document_add_table(document, "lll", "finding|id|at");
	show_findings_only_in(now, before, "new", document);
	show_findings_only_in(before, now, "gone", document);
	show_totals(sides, document);
	operator_changes_to_document(now, before, document);
	show_lines(sides, BY_FUNCTION, document);
	show_lines(sides, BY_KERNEL, document);
	document_add_table(document, "lr", "devices' counter|mean");
	for (size_t i = 0; i < ARRAY_SIZE(compared_counters); i++) {
		const struct counter_spec *spec = counter_spec(compared_counters[i]);
		double mean_before = mean_of_counter(before, compared_counters[i]);
		double mean_now = mean_of_counter(now, compared_counters[i]);
		if (isnan(mean_before) || isnan(mean_now))
			continue;
		document_add_cell(document, "%s", spec->name);
		document_add_cell(document, "%.0f -> %.0f %s", mean_before, mean_now,
				  unit_name(spec->unit));
	}
	sides_deinit(sides);
}

static const char *const side_names[SIDES] = { "before", "now" };

static void list_lines(const struct side sides[SIDES], enum grouping grouping, byte_vector *json)
{
	change_vector changes = changes_of(sides, grouping);
	json_open_array(json, grouping == BY_KERNEL ? "kernels" : "calls");
	for (size_t i = 0; i < MIN(changes.count, LISTED_CHANGES); i++) {
		const struct change *change = &changes.items[i];
		json_open_object(json, NULL);
		json_add_text(json, "name", change->any->name);
		json_add_text(json, "time_basis", change->is_on_device ? "device" : "host");
		if (is_comparable(change->times_ns[BEFORE], change->times_ns[NOW]))
			json_add_signed(json, "change_ns", change->more_ns);
		for (int side = 0; side < SIDES; side++) {
			struct spread spread = spread_of(change, side);
			json_open_object(json, side_names[side]);
			json_add_integer(json, "count", change->counts[side]);
			spread_to_json(&spread, json);
			json_close_object(json);
		}
		json_close_object(json);
	}
	json_close_array(json);
	vector_deinit(&changes);
}

static void list_findings_only_in(const struct report *report, const struct report *other,
				  const char *name, byte_vector *json)
{
	json_open_array(json, name);
	vector_for_each(finding, &report->findings) {
		if (!has_alike(other, finding))
			finding_to_json(finding, json);
	}
	json_close_array(json);
}

static void list_side(const struct report *report, const struct side *side, byte_vector *json)
{
	json_add_integer(json, "duration_ns", side->recorded_ns);
	json_add_bool(json, "is_estimate", is_estimate(side));
	if (side->has_times)
		json_add_integer(json, "rest_ns", rest_of(side));
	for (int category = 0; category < API_CATEGORY_COUNT; category++) {
		json_open_object(json, category_name(category));
		json_add_integer(json, "count",
				 scaled(side, category, side->categories[category].calls));
		if (time_in(side, category) != UNKNOWN)
			json_add_integer(json, "own_ns", time_in(side, category));
		json_close_object(json);
	}
	for (size_t i = 0; i < ARRAY_SIZE(compared_counters); i++)
		json_add_number(json, counter_spec(compared_counters[i])->name,
				mean_of_counter(report, compared_counters[i]));
}

void changes_to_json(const struct report *now, const struct report *before, byte_vector *json)
{
	struct side sides[SIDES] = { side_of(before), side_of(now) };
	json_open_object(json, "baseline");
	name_to_json("path", before->inputs.items[0].path, json);
	notices_to_json(&before->notices, json);
	list_findings_only_in(now, before, "new_findings", json);
	list_findings_only_in(before, now, "gone_findings", json);
	for (int side = 0; side < SIDES; side++) {
		json_open_object(json, side_names[side]);
		list_side(side == BEFORE ? before : now, &sides[side], json);
		json_close_object(json);
	}
	operator_changes_to_json(now, before, json);
	list_lines(sides, BY_FUNCTION, json);
	list_lines(sides, BY_KERNEL, json);
	json_close_object(json);
	sides_deinit(sides);
}
