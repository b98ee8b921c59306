/* Counts the threads' time off the CPU, their samples, and what gpuobs has cost them. */
#include "analysis/profile/profiling.h"

enum { MIN_SUBMISSIONS_OF_LAUNCHER = 10 };

/* An OpenCL driver's threads may be the device itself, and then it is not idle meanwhile. */
static bool is_starvation(const struct profiled_process *process, enum off_cpu_reason reason,
			  enum cpu_taker taker)
{
	bool may_be_device = process->uses_opencl && taker != TAKER_OTHER_PROCESS;
	return reason == OFF_CPU_QUOTA ||
	       (reason == OFF_CPU_PREEMPTED && taker != TAKER_GPUOBS && !may_be_device);
}

/* Returns true if it was a launching thread's starvation. */
static bool count_off_cpu(struct profiled_thread *thread, enum off_cpu_reason reason,
			  enum cpu_taker taker, uint64_t duration_ns)
{
	thread->process->off_cpu_ns[reason] += duration_ns;
	thread->off_cpu_ns[reason] += duration_ns;
	if (!thread->submissions || !is_starvation(thread->process, reason, taker))
		return false;
	struct starvation *pending = &thread->pending_starvation;
	*(reason == OFF_CPU_QUOTA ? &pending->quota_ns : &pending->preempted_ns) += duration_ns;
	return true;
}

static void add_off_cpu(struct profile *profile, uint64_t start_ns, const struct off_cpu *off)
{
	struct profiled_thread *thread = threads_find(profile, off->pid, off->tid);
	bool is_starved = count_off_cpu(thread, off->reason, off->taker, off->duration_ns);
	if (!thread->span.end_ns)
		return;
	struct site *site =
		profile_site(profile, thread->process, off->stack, NULL, CATEGORY_OTHER);
	uint64_t end_ns = start_ns + off->duration_ns;
	site->off_cpu_ns[off->reason] += off->duration_ns;
	if (is_starved)
		habit_tally_add(
			&site->habits[HABIT_STARVATION],
			&(struct habit_tally){ 1, 0, off->duration_ns, 0, { start_ns, end_ns } });
	if (profile->times_devices)
		threads_remember(profile, &thread->off_cpu,
				 (struct stretch){ start_ns, end_ns, site,
						   off->taker == TAKER_GPUOBS
							   ? IDLE_IN_PROBES
							   : (enum idle_cause)off->reason });
}

static void add_sample(struct profile *profile, uint64_t time_ns, const struct cpu_sample *sample)
{
	struct profiled_thread *thread = threads_find(profile, sample->pid, sample->tid);
	struct site *site =
		profile_site(profile, thread->process, sample->stack, NULL, CATEGORY_OTHER);
	thread->process->samples++;
	site->samples++;
	if (profile->times_devices && thread->span.end_ns)
		threads_remember(profile, &thread->samples,
				 (struct stretch){ time_ns, time_ns, site, IDLE_SAMPLED });
}

static void add_cost(struct profile *profile, const struct thread_cost *cost)
{
	struct profiled_thread *thread = threads_find(profile, cost->pid, cost->tid);
	struct profiled_process *process = thread->process;
	process->has_costs = true;
	process->overhead_ns += cost->overhead_ns;
	process->call_overhead_ns += cost->call_overhead_ns;
	process->charged_calls += cost->calls;
	for (int reason = 0; reason < OFF_CPU_REASONS; reason++)
		count_off_cpu(thread, reason, TAKER_UNKNOWN, cost->unlisted_off_cpu_ns[reason]);
	/* They lie among the calls that it has just been charged for. */
	if (cost->calls)
		host_time_note_call(thread);
}

void host_time_add_event(struct profile *profile, const struct event *event)
{
	if (event->kind == EVENT_OFF_CPU)
		add_off_cpu(profile, event->time_ns, event->off_cpu);
	else if (event->kind == EVENT_CPU_SAMPLE)
		add_sample(profile, event->time_ns, event->cpu_sample);
	else
		add_cost(profile, event->thread_cost);
}

void host_time_note_call(struct profiled_thread *thread)
{
	thread->starvation.preempted_ns += thread->pending_starvation.preempted_ns;
	thread->starvation.quota_ns += thread->pending_starvation.quota_ns;
	thread->pending_starvation = (struct starvation){ 0 };
}

void host_time_end_thread(struct profiled_thread *thread)
{
	struct profiled_process *process = thread->process;
	for (int reason = 0; thread->span.end_ns && reason < OFF_CPU_REASONS; reason++)
		process->calling_off_cpu_ns[reason] += thread->off_cpu_ns[reason];
	const struct starvation *own = &thread->starvation, *worst = &process->starved;
	if (thread->submissions >= MIN_SUBMISSIONS_OF_LAUNCHER &&
	    own->preempted_ns + own->quota_ns > worst->preempted_ns + worst->quota_ns)
		process->starved =
			(struct starvation){ thread->tid, own->preempted_ns, own->quota_ns,
					     thread->span.end_ns - thread->span.start_ns };
}
