#include "symbols/named_frames.h"

struct frame *named_frames_create(const struct frame *named, const struct lookup *source,
				  size_t *count_out)
{
	size_t count = lookup_count(source);
	*count_out = MAX(count, 1);
	struct frame *frames = must_calloc(*count_out, sizeof(*frames));
	frames[0] = *named;
	for (size_t i = 0; i < count; i++) {
		const struct source_place *place = &source->places.items[i];
		struct frame *frame = &frames[i];
		*frame = *named;
		/* For the real function, the symbol's name is the one that other tools show. */
		if (i + 1 < count || !frame->function)
			frame->function = place->function;
		frame->file = place->file;
		frame->line = place->line;
		frame_seal(frame);
	}
	return frames;
}

uint64_t named_function_start(const struct lookup *function, const struct lookup *source)
{
	const struct lookup *lookup = lookup_count(function) ? function : source;
	size_t count = lookup_count(lookup);
	return count ? lookup->places.items[count - 1].function_start : 0;
}

struct frame named_branch_end(const struct frame *frames, size_t count, uint64_t function_start)
{
	struct frame end = frames[count - 1];
	end.file = frames[0].file;
	end.line = frames[0].line;
	uint64_t offset = end.elf_address - function_start;
	end.knows_function_offset = end.function && function_start && offset <= UINT32_MAX;
	end.function_offset = end.knows_function_offset ? offset : 0;
	frame_seal(&end);
	return end;
}
