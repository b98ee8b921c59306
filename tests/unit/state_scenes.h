/* Made-up intervals off the CPU, whose thread states are hard to keep in order. */
#pragma once

#include "trace_events.h"

/* Several threads' intervals end at one time, and then each calls exec and goes on. */
static inline void emit_execs(const struct sink *sink)
{
	for (uint64_t round = 0; round < 2; round++) {
		for (int tid = 1; tid < 4; tid++) {
			struct thread_info thread = { tid, tid, "sh", "sh" };
			struct off_cpu away = { tid, tid, tid, 1000, .ran_ns = 4000 * round };
			uint64_t start_ns = first_ns + 5000 * round;
			sink_emit(sink,
				  (struct event){ EVENT_THREAD, start_ns, .thread = &thread });
			sink_emit(sink,
				  (struct event){ EVENT_OFF_CPU, start_ns, .off_cpu = &away });
			sink_emit(sink, (struct event){ EVENT_THREAD_END, start_ns + 2000,
							.thread = &thread });
		}
	}
}

/* Threads change places on two CPUs every few nanoseconds, so their states meet in every way. */
static inline void emit_crowd(const struct sink *sink)
{
	enum { THREADS = 8, INTERVALS = 40000 };
	unsigned short seed[3] = { 1 };
	uint64_t ends_ns[THREADS] = { 0 };
	for (int i = 0; i < INTERVALS; i++) {
		int index = i % THREADS;
		uint64_t between_ns = nrand48(seed) % 40;
		uint64_t start_ns = MAX(ends_ns[index], (uint64_t)i * 8) + between_ns;
		struct off_cpu away = { 1, index + 1, (int)(nrand48(seed) % 2),
					1 + nrand48(seed) % 40 };
		away.ran_ns = nrand48(seed) % (between_ns + 1);
		away.next_cpu = (int)(nrand48(seed) % 2);
		ends_ns[index] = start_ns + away.duration_ns;
		sink_emit(sink,
			  (struct event){ EVENT_OFF_CPU, first_ns + start_ns, .off_cpu = &away });
	}
}

/* As in a merge of cuts, where the intervals of all blocked threads end and go on. */
static inline void emit_pieces(const struct sink *sink)
{
	enum { THREADS = 500, PIECES = 3 };
	for (int i = 0; i < THREADS * PIECES; i++) {
		struct off_cpu away = { 1, i % THREADS + 1, 0, NS_PER_MS };
		uint64_t start_ns = first_ns + (uint64_t)(i / THREADS) * NS_PER_MS;
		sink_emit(sink, (struct event){ EVENT_OFF_CPU, start_ns, .off_cpu = &away });
	}
}

/* As in a merge of a range: each input has a thread asleep at the end, and a busy one. */
static inline void emit_inputs(const struct sink *sink)
{
	enum { INTERVALS = 25000, PERIOD_NS = 10000 };
	for (int pid = 10; pid <= 20; pid += 10) {
		struct off_cpu asleep = { pid, pid, 0, (uint64_t)INTERVALS * PERIOD_NS + 1000,
					  OFF_CPU_SLEEP };
		struct off_cpu busy = { pid, pid + 1, pid, 1000, .ran_ns = 1000, .next_cpu = pid };
		for (uint64_t i = 1; i <= INTERVALS; i++)
			sink_emit(sink, (struct event){ EVENT_OFF_CPU, first_ns + i * PERIOD_NS,
							.off_cpu = &busy });
		sink_emit(sink, (struct event){ EVENT_OFF_CPU, first_ns, .off_cpu = &asleep });
	}
}
