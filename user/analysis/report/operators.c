#include "analysis/report/operators.h"

#include "base/json_writer.h"
#include "base/units.h"

enum { SHOWN_OPERATORS = 15, SHOWN_CHANGES = 8, LISTED_OPERATORS = 500 };
enum { BEFORE, NOW, SIDES };

static const char *const kind_names[] = { [OPERATOR_OF_FRAMEWORK] = "operator",
					  [OPERATOR_ANNOTATION] = "annotation",
					  [OPERATOR_CALL] = "call" };

static void add_name(struct document *document, const struct operator_total *total)
{
	if (total->kind == OPERATOR_OF_FRAMEWORK)
		document_add_cell(document, "%s", total->name);
	else
		document_add_cell(document, "%s (%s)", total->name, kind_names[total->kind]);
}

static int compare_device_times(const void *left, const void *right)
{
	const struct operator_total *a = left, *b = right;
	return a->device_ns != b->device_ns ? COMPARE(b->device_ns, a->device_ns)
					    : strcmp(a->name, b->name);
}

static void show_device_times(const struct profiled_process *process, struct document *document)
{
	VECTOR(struct operator_total) sorted = { 0 };
	vector_for_each(total, &process->operators) {
		if (total->device_ns)
			vector_push(&sorted, *total);
	}
	vector_sort(&sorted, compare_device_times);
	document_add_table(document, "lrr", "operator|count|device time of its own work");
	for (size_t i = 0; i < MIN(sorted.count, SHOWN_CHANGES); i++) {
		add_name(document, &sorted.items[i]);
		document_add_cell(document, "%s", units_count(sorted.items[i].count).text);
		document_add_cell(document, "%s", units_duration(sorted.items[i].device_ns).text);
	}
	vector_deinit(&sorted);
}

void operators_to_document(const struct profiled_process *process, struct document *document)
{
	document_add_table(document, "lrrr", "operator|count|self time|host time");
	for (size_t i = 0; i < MIN(process->operators.count, SHOWN_OPERATORS); i++) {
		const struct operator_total *total = &process->operators.items[i];
		add_name(document, total);
		document_add_cell(document, "%s", units_count(total->count).text);
		document_add_cell(document, "%s", units_duration(total->self_ns).text);
		document_add_cell(document, "%s", units_duration(total->total_ns).text);
	}
	show_device_times(process, document);
}

static void list_figures(const struct operator_total *total, byte_vector *json)
{
	json_add_integer(json, "count", total->count);
	json_add_integer(json, "total_ns", total->total_ns);
	json_add_integer(json, "self_ns", total->self_ns);
	if (total->device_ns)
		json_add_integer(json, "device_ns", total->device_ns);
}

static void open_operator(const struct operator_total *total, byte_vector *json)
{
	json_open_object(json, NULL);
	json_add_text(json, "name", total->name);
	json_add_text(json, "kind", kind_names[total->kind]);
}

void operators_to_json(const struct profiled_process *process, byte_vector *json)
{
	if (profiled_process_has_foreign_calls(process))
		json_add_text(json, "calls_from", "pytorch");
	if (!process->operators.count)
		return;
	json_open_array(json, "operators");
	for (size_t i = 0; i < MIN(process->operators.count, LISTED_OPERATORS); i++) {
		open_operator(&process->operators.items[i], json);
		list_figures(&process->operators.items[i], json);
		json_close_object(json);
	}
	json_close_array(json);
	json_add_integer(json, "operator_kinds", process->operators.count);
}

struct change {
	struct operator_total sides[SIDES];
};

typedef VECTOR(struct change) change_vector;

static int64_t more_ns(const struct change *change)
{
	return (int64_t)(change->sides[NOW].self_ns - change->sides[BEFORE].self_ns);
}

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;
	return llabs(more_ns(a)) != llabs(more_ns(b))
		       ? COMPARE(llabs(more_ns(b)), llabs(more_ns(a)))
		       : strcmp(a->sides->name, b->sides->name);
}

static void add_to_side(change_vector *changes, struct hashmap *index_after, int side,
			const struct operator_total *added)
{
	uint64_t key = hash_string(added->name, added->kind);
	if (!hashmap_get_number(index_after, key)) {
		struct operator_total none = { added->name, added->kind };
		vector_push(changes, (struct change){ { none, none } });
		hashmap_put_number(index_after, key, changes->count);
	}
	struct operator_total *sum =
		&changes->items[hashmap_get_number(index_after, key) - 1].sides[side];
	sum->count += added->count;
	sum->total_ns += added->total_ns;
	sum->self_ns += added->self_ns;
	sum->device_ns += added->device_ns;
}

static change_vector changes_of(const struct report *now, const struct report *before)
{
	change_vector changes = { 0 };
	vector_reserve(&changes, 1);
	struct hashmap index_after = { 0 };
	bool has_any[SIDES] = { false, false };
	for (int side = 0; side < SIDES; side++) {
		vector_for_each(input, &(side == NOW ? now : before)->inputs) {
			vector_for_each(process, &input->profile->processes) {
				has_any[side] |= (*process)->operators.count > 0;
				vector_for_each(total, &(*process)->operators)
					add_to_side(&changes, &index_after, side, total);
			}
		}
	}
	hashmap_deinit(&index_after);
	if (!has_any[BEFORE] || !has_any[NOW])
		changes.count = 0;
	vector_sort(&changes, compare_changes);
	return changes;
}

void operator_changes_to_document(const struct report *now, const struct report *before,
				  struct document *document)
{
	change_vector changes = changes_of(now, before);
	document_add_table(document, "lrrr", "operator|count|self time|change");
	for (size_t i = 0; i < MIN(changes.count, SHOWN_CHANGES); i++) {
		const struct operator_total *old = &changes.items[i].sides[BEFORE];
		const struct operator_total *new = &changes.items[i].sides[NOW];
		add_name(document, new);
		document_add_cell(document, "%s -> %s", units_count(old->count).text,
				  units_count(new->count).text);
		document_add_cell(document, "%s -> %s",
				  old->count ? units_duration(old->self_ns).text : "-",
				  new->count ? units_duration(new->self_ns).text : "-");
		if (old->self_ns && new->count)
			document_add_cell(document, "%+.0f%%",
					  100 * ((double)new->self_ns / (double)old->self_ns - 1));
		else
			document_add_cell(document, "%s",
					  !old->count	? "new"
					  : !new->count ? "gone"
							: "");
	}
	vector_deinit(&changes);
}

void operator_changes_to_json(const struct report *now, const struct report *before,
			      byte_vector *json)
{
	change_vector changes = changes_of(now, before);
	if (changes.count)
		json_open_array(json, "operators");
	for (size_t i = 0; i < MIN(changes.count, LISTED_OPERATORS); i++) {
		open_operator(changes.items[i].sides, json);
		json_add_signed(json, "change_ns", more_ns(&changes.items[i]));
		for (int side = 0; side < SIDES; side++) {
			json_open_object(json, side == NOW ? "now" : "before");
			list_figures(&changes.items[i].sides[side], json);
			json_close_object(json);
		}
		json_close_object(json);
	}
	if (changes.count)
		json_close_array(json);
	vector_deinit(&changes);
}

void operators_add_caveat(struct report *report)
{
	bool has_calls = false, has_python = false;
	vector_for_each(input, &report->inputs) {
		vector_for_each(process, &input->profile->processes) {
			const struct interpretation *seen = &(*process)->from_pytorch;
			has_calls |= seen->calls > 0;
			has_python |= seen->calls && seen->has_python;
		}
	}
	if (!has_calls)
		return;
	const char *about_lines =
		has_python ? "A line is mostly where its function starts, and not that of the call."
			   : "With with_stack=True, findings would name Python functions instead "
			     "of operators.";
	vector_push(
		&report->notices,
		must_format("The PyTorch profiler does not record results or its own overhead. So "
			    "failures and memory are not judged, and host times include that "
			    "overhead. %s",
			    about_lines));
}

text_vector operators_notices(const struct profile *profile)
{
	struct interpretation sum = { 0 };
	vector_for_each(process, &profile->processes) {
		const struct interpretation *added = &(*process)->from_pytorch;

		sum.doubled_calls += added->doubled_calls;
		sum.doubled_work += added->doubled_work;
		sum.stray_work += added->stray_work;
	}
	text_vector notices = { 0 };
	if (sum.doubled_calls)
		vector_push(&notices,
			    must_format("gpuobs recorded the same process as the PyTorch profiler, "
					"whose %s call%s are left out.",
					units_count(sum.doubled_calls).text,
					plural(sum.doubled_calls)));
	if (sum.doubled_work)
		vector_push(
			&notices,
			must_format("gpuobs has its own device times, so the PyTorch profiler's "
				    "%s kernels and copies count only for their operators.",
				    units_count(sum.doubled_work).text));
	if (sum.stray_work)
		vector_push(&notices, must_format("%s kernels and copies are left out, since their "
						  "device has no number under %d.",
						  units_count(sum.stray_work).text, MAX_DEVICES));
	return notices;
}

bool report_rests_on_pytorch(const struct report *report)
{
	vector_for_each(input, &report->inputs) {
		vector_for_each(process, &input->profile->processes) {
			if ((*process)->operators.count ||
			    profiled_process_has_foreign_calls(*process))
				return true;
		}
	}
	return false;
}
