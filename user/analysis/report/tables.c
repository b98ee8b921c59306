#include "analysis/report/tables.h"

#include <math.h>

#include "base/clock.h"

uint64_t line_key(const struct line *line)
{
	return line->full_name ? hash_string(line->full_name, 0) : 0;
}

static struct line line_for(const struct profile_row *row, enum grouping grouping)
{
	if (grouping == BY_FUNCTION)
		return (struct line){ row->function, row->function, row->operation, row->category };
	return row->kernel ? (struct line){ row->kernel->short_name, row->kernel->full_name }
			   : (struct line){ 0 };
}

void lines_add(line_vector *lines, enum grouping grouping, const struct profiled_process *process)
{
	struct hashmap index_after = { 0 };
	for (size_t i = 0; i < lines->count; i++)
		hashmap_put_number(&index_after, line_key(&lines->items[i]), i + 1);
	hashmap_for_each(entry, &process->rows) {
		const struct profile_row *row = entry->value;
		if (grouping == BY_FUNCTION ? !row->function : !row->has_kernel)
			continue;
		struct line wanted = line_for(row, grouping);
		size_t after = hashmap_get_number(&index_after, line_key(&wanted));
		if (!after) {
			vector_push(lines, wanted);
			after = lines->count;
			hashmap_put_number(&index_after, line_key(&wanted), after);
		}
		struct line *line = &lines->items[after - 1];
		line->count += row->count;
		line->replayed_runs += row->replayed_runs;
		line->bytes += row->bytes;
		line->sized += row->sized;
		*(row->function ? &line->host_ns : &line->device_ns) += row->durations.total_ns;
		vector_push(row->function ? &line->host : &line->device, &row->durations);
	}
	hashmap_deinit(&index_after);
}

static int compare_lines(const void *left, const void *right)
{
	const struct line *a = left, *b = right;
	if (a->device_ns != b->device_ns)
		return COMPARE(b->device_ns, a->device_ns);
	if (a->host_ns != b->host_ns)
		return COMPARE(b->host_ns, a->host_ns);
	uint64_t runs_a = a->count + a->replayed_runs, runs_b = b->count + b->replayed_runs;
	return runs_a != runs_b ? COMPARE(runs_b, runs_a) : COMPARE(line_key(a), line_key(b));
}

void lines_sort(line_vector *lines)
{
	vector_sort(lines, compare_lines);
}

void lines_deinit(line_vector *lines)
{
	vector_for_each(line, lines) {
		vector_deinit(&line->host);
		vector_deinit(&line->device);
	}
	vector_deinit(lines);
}

static int compare_shares(const void *left, const void *right)
{
	const struct share *a = left, *b = right;
	if (a->amount != b->amount)
		return COMPARE(b->amount, a->amount);
	return COMPARE(a->site->place ? a->site->place->key : 0,
		       b->site->place ? b->site->place->key : 0);
}

share_vector shares_of(const struct profiled_process *process, enum share_kind kind)
{
	share_vector shares = { 0 };
	process_for_each_site(site, process) {
		const struct {
			const uint64_t *amounts;
			int count;
		} sources[] = {
			[SHARES_OF_CALL_TIME] = { &site->total_ns, 1 },
			[SHARES_OF_FAILURES] = { &site->habits[HABIT_FAILURE].count, 1 },
			[SHARES_OF_UNFREED] = { &site->unfreed_bytes, 1 },
			[SHARES_OF_SAMPLES] = { &site->samples, 1 },
			[SHARES_OF_OFF_CPU] = { site->off_cpu_ns, OFF_CPU_REASONS },
			[SHARES_OF_IDLE] = { site->idle_ns, IDLE_CAUSES },
		};
		for (int cause = 0; cause < sources[kind].count; cause++) {
			uint64_t amount = sources[kind].amounts[cause];
			if (amount || (kind == SHARES_OF_UNFREED && site->unfreed_count))
				vector_push(&shares, (struct share){ site, cause, amount });
		}
	}
	vector_sort(&shares, compare_shares);
	return shares;
}

const char *idle_cause_name(enum idle_cause cause)
{
	static const char *const names[IDLE_CAUSES] = {
		[IDLE_IN_CALL] = "call",     [IDLE_BEFORE_CALL] = "before_call",
		[IDLE_SAMPLED] = "running",  [IDLE_SUBMITTED] = "submitted",
		[IDLE_IN_PROBES] = "gpuobs", [IDLE_UNKNOWN] = "unknown",
	};
	return cause < IDLE_IN_CALL ? off_cpu_reason_name((enum off_cpu_reason)cause)
				    : names[cause];
}

double device_energy_joules(const struct profile *profile, int device)
{
	const struct counter_mean *energy = profile_counter(profile, device, COUNTER_ENERGY);
	const struct counter_mean *power = profile_counter(profile, device, COUNTER_POWER);
	if (energy && energy->highest > energy->lowest)
		return energy->highest - energy->lowest;
	return power && power->covered_ns ? power->integral / NS_PER_S : NAN;
}

bool process_is_worth_showing(const struct profiled_process *process)
{
	return profiled_process_calls(process) || process->work_count || process->samples ||
	       process->driver_peak_bytes || process->operators.count;
}

uint64_t process_rest_ns(const struct profiled_process *process)
{
	uint64_t calls_ns = 0;
	for (int category = 0; category < API_CATEGORY_COUNT; category++)
		calls_ns += process->categories[category].own_ns;
	return time_between(calls_ns, process->thread_ns);
}
