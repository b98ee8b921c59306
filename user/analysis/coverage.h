/* How much time some intervals cover. They may overlap, and come in any order. */
#pragma once

#include "base/hashmap.h"
#include "base/vector.h"

struct interval {
	uint64_t start_ns, end_ns;
};

/* 0 if it ends before it starts. */
static inline uint64_t time_between(uint64_t start_ns, uint64_t end_ns)
{
	return end_ns > start_ns ? end_ns - start_ns : 0;
}

static inline uint64_t interval_overlap(struct interval a, struct interval b)
{
	return time_between(MAX(a.start_ns, b.start_ns), MIN(a.end_ns, b.end_ns));
}

/* A zeroed one is empty. */
struct coverage {
	struct hashmap open;		/* From an id to its start, plus 1. */
	VECTOR(struct interval) closed; /* In order, and apart. */
	/* To bound the memory, the oldest are only a sum. Nothing is added before their end. */
	uint64_t settled_ns, settled_until_ns;
};

void coverage_deinit(struct coverage *coverage);
void coverage_begin(struct coverage *coverage, uint64_t id, uint64_t time_ns);
/* Ignores an id that is not open. */
void coverage_end(struct coverage *coverage, uint64_t id, uint64_t time_ns);
void coverage_end_all(struct coverage *coverage, uint64_t time_ns);
/* All of it, if it reaches back to what is only a sum. */
uint64_t coverage_within(const struct coverage *coverage, struct interval span);
/* Returns the time covered within `period`, and forgets all before its end. */
uint64_t coverage_take(struct coverage *coverage, struct interval period);
