/*
 * The points in one process's code that its stacks pass through: how to unwind each, and what it is
 * called.
 *
 * They hold until code is replaced. The owner then makes a new set, and stacks that are still on
 * their way keep the old one alive through their references.
 */
#pragma once

#include "event/event.h"
#include "process/address_space.h"
#include "python/codes.h"
#include "symbols/symbolizer.h"
#include "unwind/row.h"

struct point {
	uint64_t address;	      /* 0 for a Python frame. */
	struct module *module;	      /* NULL for generated code, too. */
	const struct unwind_row *row; /* NULL if its unwind data is damaged. */
	union frame_rule rule;
	struct frame bare; /* Without what the symbolizer adds. */

	/* The rest is for points.c. */
	bool is_exact;			  /* Its address does not come after a call. */
	struct lookup *function, *source; /* NULL until they are asked for. */
	struct frame named;
	struct frame *frames;
	size_t frame_count;
};

struct points;

struct points *points_create(struct symbolizer *symbolizer);
/* Both accept NULL. */
struct points *points_retain(struct points *points);
void points_release(struct points *points);
/* True when it is time to replace the set. */
bool points_are_many(const struct points *points);
bool points_any_between(const struct points *points, uint64_t start, uint64_t end);

/*
 * The address is a return address, unless a signal has interrupted the code there. Returns NULL if
 * it cannot be that.
 */
struct point *points_get_native(struct points *points, const struct address_space *space,
				uint64_t address, bool is_interrupted);
/* `word` is a PYTHON_FRAME of that code. */
struct point *points_get_python(struct points *points, const struct python_code *code,
				uint64_t word);

/* Has the symbolizer name the point, unless it was asked before. */
void points_ask(struct points *points, struct point *point);
bool point_is_named(const struct point *point);
/* Its frames as far as they are known by now, innermost first. They last as long as the set. */
size_t points_frames_of(struct points *points, struct point *point,
			const struct frame **frames_out);
