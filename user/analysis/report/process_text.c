/* One process's section of the report, for people. */
#include "analysis/report/operators.h"
#include "analysis/report/parts.h"
#include "analysis/report/tables.h"
#include "base/units.h"

enum { SHOWN_LINES = 10, SHOWN_SITES = 5 };

static void add_time(struct document *document, bool is_known, uint64_t time_ns)
{
	document_add_cell(document, "%s", is_known ? units_duration(time_ns).text : "-");
}

static void add_count(struct document *document, uint64_t count)
{
	document_add_cell(document, "%s", units_count(count).text);
}

static void add_share(struct document *document, uint64_t part, uint64_t whole)
{
	if (whole)
		document_add_cell(document, "%.1f%%", 100 * (double)part / (double)whole);
	else
		document_add_cell(document, "-");
}

static void add_place(struct document *document, const struct site *site)
{
	AUTO_FREE char *place = place_describe(site->place);
	document_add_cell(document, "%s", place);
}

static void add_spread(struct document *document, const durations_vector *parts)
{
	struct spread spread = durations_spread(parts);
	add_time(document, spread.count, spread.total_ns);
	add_time(document, spread.count, spread.p50_ns);
	add_time(document, spread.count, spread.p99_ns);
}

static void show_time(const struct profiled_process *process, struct document *document)
{
	static const char *const names[API_CATEGORY_COUNT] = {
		[CATEGORY_LAUNCH] = "launches",
		[CATEGORY_COPY] = "copies",
		[CATEGORY_ALLOC] = "allocations",
		[CATEGORY_FREE] = "frees",
		[CATEGORY_SYNC] = "waits",
		[CATEGORY_OTHER] = "other calls",
		[CATEGORY_COLLECTIVE] = "collectives",
	};
	if (!process->calling_threads)
		return;
	document_add_table(document, "lrrr", "|calls|host time|share");
	bool has_times = false;
	for (int category = 0; category < API_CATEGORY_COUNT; category++) {
		const struct category_total *total = &process->categories[category];
		bool is_timed = total->timed || total->own_ns;
		if (!total->calls)
			continue;
		has_times |= is_timed;
		document_add_cell(document, "%s", names[category]);
		AUTO_FREE char *made = must_format(
			" of ~%s", units_count(total->calls + (uint64_t)total->unseen).text);
		document_add_cell(document, "%s%s", units_count(total->calls).text,
				  total->unseen >= 1 ? made : "");
		add_time(document, is_timed, total->own_ns);
		add_share(document, total->own_ns, is_timed ? process->thread_ns : 0);
	}
	if (!has_times)
		return;
	document_add_cell(document, "%s",
			  process->paused_categories ? "the rest, with paused calls" : "the rest");
	document_add_cell(document, "%s", "");
	add_time(document, true, process_rest_ns(process));
	add_share(document, process_rest_ns(process), process->thread_ns);
}

static void show_kernels(const struct profiled_process *process, struct document *document)
{
	line_vector lines = { 0 };
	lines_add(&lines, BY_KERNEL, process);
	lines_sort(&lines);
	bool is_on_device = lines.count && lines.items[0].device_ns;
	document_add_table(document, is_on_device ? "lrrrrr" : "lrrrr",
			   is_on_device ? "kernel|runs|device time|p50|p99|host time"
					: "kernel|runs|host time to launch|p50|p99");
	for (size_t i = 0; i < MIN(lines.count, SHOWN_LINES); i++) {
		const struct line *line = &lines.items[i];
		uint64_t timed_runs = 0;
		vector_for_each(part, &line->device)
			timed_runs += (*part)->count;
		document_add_cell(document, "%s", line->name ? line->name : "[unknown]");
		add_count(document, is_on_device && timed_runs ? timed_runs
							       : line->count + line->replayed_runs);
		add_spread(document, is_on_device ? &line->device : &line->host);
		if (is_on_device)
			add_time(document, line->host_ns, line->host_ns);
	}
	if (process->unknown_replays)
		document_add(document, BLOCK_PARAGRAPH,
			     "The kernels of %s graph replay%s are unknown.",
			     units_count(process->unknown_replays).text,
			     plural(process->unknown_replays));
	lines_deinit(&lines);
}

static void show_calls(const struct profiled_process *process, struct document *document)
{
	line_vector lines = { 0 };
	lines_add(&lines, BY_FUNCTION, process);
	lines_sort(&lines);
	document_add_table(document, "lrrrr", "call|count|host time|p50|p99");
	for (size_t i = 0; i < MIN(lines.count, SHOWN_LINES); i++) {
		document_add_cell(document, "%s", lines.items[i].name);
		add_count(document, lines.items[i].count);
		add_spread(document, &lines.items[i].host);
	}
	document_add_table(document, "lrrrrr", "collective|count|bytes|host time|p50|p99");
	vector_for_each(line, &lines) {
		if (line->category != CATEGORY_COLLECTIVE)
			continue;
		document_add_cell(document, "%s", line->name);
		add_count(document, line->count);
		document_add_cell(document, "%s", line->sized ? units_size(line->bytes).text : "-");
		add_spread(document, &line->host);
	}
	lines_deinit(&lines);
}

static void show_copies(const struct profiled_process *process, struct document *document)
{
	document_add_table(document, "llrrr", "copies|size|count|bytes|host time");
	for (int direction = 0; direction < DIRECTIONS; direction++) {
		for (int size = 0; size < SIZE_CLASSES; size++) {
			const struct copy_total *total = &process->copies[direction][size];
			if (!total->count)
				continue;
			bool is_largest = size == UNKNOWN_SIZE - 1;
			document_add_cell(document, "%s", direction_name(direction));
			if (size == UNKNOWN_SIZE)
				document_add_cell(document, "unknown");
			else
				document_add_cell(
					document, "%s %s", is_largest ? "over" : "up to",
					units_size(size_class_limit(size - is_largest)).text);
			add_count(document, total->count);
			document_add_cell(document, "%s",
					  size == UNKNOWN_SIZE ? "-"
							       : units_size(total->bytes).text);
			add_time(document, total->timed, total->total_ns);
		}
	}
}

static void show_memory(const struct profiled_process *process, struct document *document)
{
	if (process->pools.count)
		document_add(document, BLOCK_PARAGRAPH,
			     "Memory allocated since the attach peaked at %s%s.",
			     units_size(process->peak_live_bytes).text,
			     profiled_process_was_paused(process, CATEGORY_ALLOC)
				     ? ", until the overhead budget stopped following it"
				     : "");
	if (process->driver_peak_bytes)
		document_add(document, BLOCK_PARAGRAPH,
			     "By the driver's count, it held up to %s on one device.",
			     units_size(process->driver_peak_bytes).text);
	share_vector shares = shares_of(process, SHARES_OF_UNFREED);
	document_add_table(document, "rrl",
			   process->has_doubtful_frees ? "no free seen|count|allocated at"
						       : "not freed|count|allocated at");
	for (size_t i = 0; i < MIN(shares.count, SHOWN_SITES); i++) {
		const struct share *share = &shares.items[i];
		document_add_cell(document, "%s",
				  share->amount ? units_size(share->amount).text : "-");
		add_count(document, share->site->unfreed_count);
		add_place(document, share->site);
	}
	vector_deinit(&shares);
}

static void show_trouble(const struct profiled_process *process, struct document *document)
{
	share_vector shares = shares_of(process, SHARES_OF_FAILURES);
	document_add_table(document, "lrll", "failed call|count|first result|at");
	for (size_t i = 0; i < MIN(shares.count, SHOWN_SITES); i++) {
		AUTO_FREE char *result = site_describe_failure(shares.items[i].site);
		document_add_cell(document, "%s", shares.items[i].site->function);
		add_count(document, shares.items[i].amount);
		document_add_cell(document, "%s", result);
		add_place(document, shares.items[i].site);
	}
	vector_deinit(&shares);

	document_add_table(document, "lrrl", "still open at the end|thread|for|at");
	for (size_t i = 0; i < MIN(process->open_calls.count, SHOWN_LINES); i++) {
		const struct open_at_end *open = &process->open_calls.items[i];
		document_add_cell(document, "%s", open->site->function);
		document_add_cell(document, "%d", open->tid);
		document_add_cell(document, "%s%s", open->is_under_way ? "over " : "",
				  units_duration(open->open_ns).text);
		add_place(document, open->site);
	}
}

static const char *off_cpu_words(enum off_cpu_reason reason)
{
	static const char *const words[OFF_CPU_REASONS] = {
		[OFF_CPU_PREEMPTED] = "waiting for a CPU",
		[OFF_CPU_QUOTA] = "held by the CPU quota",
		[OFF_CPU_DISK] = "waiting for a disk",
		[OFF_CPU_LOCK] = "waiting for a lock",
		[OFF_CPU_GIL] = "waiting for the GIL",
		[OFF_CPU_SLEEP] = "asleep",
		[OFF_CPU_OTHER] = "blocked",
	};
	return words[reason];
}

/* Unlike the lines, these include the intervals that were too short to list. */
static void show_off_cpu_totals(const struct profiled_process *process, struct document *document)
{
	document_add_table(document, "lr", "calling threads off the CPU|in all");
	for (int reason = 0; reason < OFF_CPU_REASONS; reason++) {
		if (!process->calling_off_cpu_ns[reason])
			continue;
		document_add_cell(document, "%s", off_cpu_words(reason));
		add_time(document, true, process->calling_off_cpu_ns[reason]);
	}
}

static void show_host_side(const struct profiled_process *process, struct document *document)
{
	show_off_cpu_totals(process, document);
	share_vector shares = shares_of(process, SHARES_OF_OFF_CPU);
	document_add_table(document, "lrl", "their longer absences|time|at");
	for (size_t i = 0; i < MIN(shares.count, SHOWN_SITES); i++) {
		document_add_cell(document, "%s", off_cpu_words(shares.items[i].cause));
		add_time(document, true, shares.items[i].amount);
		add_place(document, shares.items[i].site);
	}
	vector_deinit(&shares);

	shares = shares_of(process, SHARES_OF_SAMPLES);
	document_add_table(document, "rrl", "CPU samples|share|at");
	for (size_t i = 0; i < MIN(shares.count, SHOWN_SITES); i++) {
		add_count(document, shares.items[i].amount);
		add_share(document, shares.items[i].amount, process->samples);
		add_place(document, shares.items[i].site);
	}
	vector_deinit(&shares);
}

static char *describe_idle_cause(const struct share *share)
{
	static const char *const words[IDLE_CAUSES] = {
		[IDLE_IN_CALL] = "inside ",	     [IDLE_BEFORE_CALL] = "in host code before ",
		[IDLE_SAMPLED] = "running",	     [IDLE_SUBMITTED] = "past ",
		[IDLE_IN_PROBES] = "held by gpuobs", [IDLE_UNKNOWN] = "not observed",
	};
	if (share->cause < IDLE_IN_CALL)
		return must_strdup(off_cpu_words(share->cause));
	return must_format("%s%s", words[share->cause],
			   share->site->function ? share->site->function : "");
}

static void show_idle(const struct profiled_process *process, struct document *document)
{
	share_vector shares = shares_of(process, SHARES_OF_IDLE);
	document_add_table(document, "rrll", "device idle|share|while the launching thread was|at");
	for (size_t i = 0; i < MIN(shares.count, SHOWN_LINES); i++) {
		const struct share *share = &shares.items[i];
		AUTO_FREE char *cause = describe_idle_cause(share);
		add_time(document, true, share->amount);
		add_share(document, share->amount, process->idle_ns);
		document_add_cell(document, "%s", cause);
		if (share->cause >= IDLE_IN_PROBES)
			document_add_cell(document, "%s", "");
		else
			add_place(document, share->site);
	}
	vector_deinit(&shares);
}

void process_to_document(const struct profile *profile, const struct profiled_process *process,
			 struct document *document)
{
	AUTO_FREE char *title = profiled_process_title(process);
	document_add(document, BLOCK_HEADING, "%s%s%s", title, profile->host ? " on " : "",
		     profile->host ? profile->host : "");
	AUTO_FREE char *cost =
		must_format(" gpuobs cost it about %s.", units_duration(process->overhead_ns).text);
	if (process->calling_threads)
		document_add(document, BLOCK_PARAGRAPH, "%s call%s from %u thread%s in %s.%s",
			     units_count(profiled_process_calls(process)).text,
			     plural(profiled_process_calls(process)), process->calling_threads,
			     plural(process->calling_threads),
			     units_duration(process->span.end_ns - process->span.start_ns).text,
			     process->has_costs ? cost : "");
	show_time(process, document);
	operators_to_document(process, document);
	show_kernels(process, document);
	show_calls(process, document);
	show_copies(process, document);
	show_memory(process, document);
	show_trouble(process, document);
	show_idle(process, document);
	show_host_side(process, document);
}
