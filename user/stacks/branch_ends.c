#include "stacks/branch_ends.h"

#include "symbols/named_frames.h"

struct branch_end {
	struct point *point; /* NULL where no code is mapped. */
	struct frame frame;
};

struct branch_ends {
	struct points *owner;
	struct branch *branches;
	size_t count, named_count;
	struct branch_end items[]; /* Each branch's source, and then its target. */
};

struct branch_ends *branch_ends_create(struct points *points, const struct address_space *space,
				       const struct branch *branches, size_t count)
{
	if (!count)
		return NULL;
	struct branch_ends *ends = must_calloc(1, sizeof(*ends) + 2 * count * sizeof(*ends->items));
	ends->owner = points_retain(points);
	ends->branches =
		memcpy(must_calloc(count, sizeof(*branches)), branches, count * sizeof(*branches));
	ends->count = 2 * count;
	for (size_t i = 0; i < ends->count; i++) {
		uint64_t address = i % 2 ? branches[i / 2].to : branches[i / 2].from;
		struct point *point = points_get_native(points, space, address, true);
		if (point)
			points_ask(points, point);
		ends->items[i].point = point;
	}
	return ends;
}

void branch_ends_destroy(struct branch_ends *ends)
{
	if (!ends)
		return;
	points_release(ends->owner);
	free(ends->branches);
	free(ends);
}

bool branch_ends_are_named(struct branch_ends *ends)
{
	for (; ends && ends->named_count < ends->count; ends->named_count++) {
		const struct point *point = ends->items[ends->named_count].point;
		if (point && !point_is_named(point))
			return false;
	}
	return true;
}

static const struct frame *frame_of(struct points *points, struct branch_end *end)
{
	struct point *point = end->point;
	if (!point)
		return NULL;
	const struct frame *frames;
	size_t count = points_frames_of(points, point, &frames);
	end->frame = named_branch_end(frames, count,
				      named_function_start(point->function, point->source));
	return &end->frame;
}

const struct branch *branch_ends_branches(struct branch_ends *ends)
{
	for (size_t i = 0; i < ends->count / 2; i++) {
		ends->branches[i].from_frame = frame_of(ends->owner, &ends->items[2 * i]);
		ends->branches[i].to_frame = frame_of(ends->owner, &ends->items[2 * i + 1]);
	}
	return ends->branches;
}
