/* Work that has ended, by its end. It is held for a moment, so that a wait can still choose it. */
#pragma once

#include "base/vector.h"
#include "timing/submissions.h"

/* It holds references. */
struct finished {
	uint64_t start_ns, end_ns;
	struct submission *submission; /* NULL if unknown. */
	struct kernel *kernel;	       /* Or NULL. */
	struct agent_work work;
	bool ends_wait;
};

/* A zeroed one is empty. */
struct finished_work {
	VECTOR(struct finished) all;
	size_t first, sorted_end; /* Those before `first` have been taken. */
	uint64_t latest_submission_ns;
};

void finished_release(struct finished *finished);

void finished_work_deinit(struct finished_work *held);
/* Takes its references over. */
void finished_work_add(struct finished_work *held, const struct finished *finished);
/* Between the last add and any other use. */
void finished_work_sort(struct finished_work *held);
/* The first, if it ended before that time or too many are held; or NULL. Release it at once. */
struct finished *finished_work_take(struct finished_work *held, uint64_t before_ns);
