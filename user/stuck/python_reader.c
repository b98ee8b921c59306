#include "stuck/python_reader.h"

#include "arch/thread_state.h"
#include "python/interpreter.h"

/* bpf/python.bpf.h and bpf/python_code.bpf.h explain these. */
enum {
	MAX_SEARCH_STEPS = 1 << 14,
	FIRST_SHIM_OWNER = 3,
	REFERENCE_TAG_MASK = 7,
	STRING_KIND_MASK = 7,
	STRING_COMPACT = 1 << 3,
	STRING_ASCII = 1 << 4,
};

void python_reader_deinit(struct python_reader *reader)
{
	vector_deinit(&reader->threads);
}

static uint64_t word_at(const struct python_reader *reader, uint64_t address)
{
	return process_view_word(reader->view, address);
}

/* The newest interpreter comes first. */
void python_reader_start(struct python_reader *reader, const struct mapping *mapping)
{
	reader->layout = python_interpreter_in(mapping->module)->layout;
	reader->layout.runtime += mapping->bias;
	const struct python_layout *layout = &reader->layout;
	int steps = 0;
	for (uint64_t interpreter = word_at(reader, layout->runtime + layout->runtime_interpreters);
	     interpreter && steps++ < MAX_SEARCH_STEPS;
	     interpreter = word_at(reader, interpreter + layout->interpreter_next)) {
		for (uint64_t state = word_at(reader, interpreter + layout->interpreter_threads);
		     state && steps++ < MAX_SEARCH_STEPS;
		     state = word_at(reader, state + layout->thread_next))
			vector_push(&reader->threads,
				    (struct python_thread){
					    word_at(reader, state + layout->thread_id), state });
	}
}

static uint64_t top_frame(const struct python_reader *reader, uint64_t thread_pointer)
{
	const struct python_layout *layout = &reader->layout;
	vector_for_each(thread, &reader->threads) {
		if (!pthread_is_at(thread->pthread, thread_pointer))
			continue;
		uint64_t frame = word_at(reader, thread->state + layout->thread_frame);
		if (frame && layout->flags & PYTHON_HAS_CFRAME)
			frame = word_at(reader, frame + layout->cframe_frame);
		if (frame)
			return frame;
	}
	return 0;
}

/* Fills the chunk's address and sizes. */
static bool locate_part(const struct python_reader *reader, uint64_t object,
			struct python_chunk *chunk)
{
	const struct python_layout *layout = &reader->layout;
	if (chunk->part == PYTHON_LINES) {
		chunk->character_bytes = 1;
		chunk->address = object + layout->bytes_data;
		uint64_t size = word_at(reader, object + layout->bytes_size);
		chunk->size = chunk->part_size = MIN(size, MAX_PYTHON_LINES_BYTES);
		return true;
	}
	uint64_t state =
		word_at(reader, object + layout->string_state) >> layout->string_state_shift;
	uint64_t limit = chunk->part == PYTHON_NAME ? MAX_PYTHON_NAME_BYTES : MAX_PYTHON_FILE_BYTES;
	uint8_t width = chunk->character_bytes = state & STRING_KIND_MASK;
	uint64_t size = word_at(reader, object + layout->string_length) * width;
	chunk->size = chunk->part_size = MIN(size, limit);
	chunk->address = !(state & STRING_COMPACT) ? word_at(reader, object + layout->unicode_data)
			 : state & STRING_ASCII	   ? object + layout->ascii_data
						   : object + layout->unicode_data;
	return width == 1 || width == 2 || width == 4;
}

static bool is_code_object(const struct python_reader *reader, uint64_t code)
{
	char name[sizeof("code")];
	uint64_t type = word_at(reader, code + reader->layout.object_type);
	return process_view_read(reader->view, word_at(reader, type + reader->layout.type_name),
				 name, sizeof(name)) &&
	       !memcmp(name, "code", sizeof(name));
}

/* Returns its id, or 0 if it cannot be read. */
static uint64_t learn_code(const struct python_reader *reader, uint64_t code)
{
	const struct python_layout *layout = &reader->layout;
	const uint64_t parts[PYTHON_PARTS] = { word_at(reader, code + layout->code_name),
					       word_at(reader, code + layout->code_file),
					       word_at(reader, code + layout->code_lines) };
	uint64_t id = PYTHON_FRAME_ID(hash_bytes(parts, sizeof(parts), code)) ?: 1;
	if (python_codes_find(reader->codes, id))
		return id;
	if (!is_code_object(reader, code))
		return 0;

	struct python_code_draft draft = { 0 };
	struct python_chunk chunk = { id, .minor_version = layout->minor_version };
	process_view_read(reader->view, code + layout->code_first_line, &chunk.first_line,
			  sizeof(chunk.first_line));
	for (; chunk.part < PYTHON_PARTS && locate_part(reader, parts[chunk.part], &chunk);
	     chunk.part++) {
		AUTO_FREE char *bytes = must_calloc(chunk.size + 1, 1);
		if (!process_view_read(reader->view, chunk.address, bytes, chunk.size))
			break;
		python_codes_add(reader->codes, &draft, &reader->view->space, &chunk, bytes);
	}
	python_code_draft_deinit(&draft);
	return python_codes_find(reader->codes, id) ? id : 0;
}

static uint64_t position_of(const struct python_reader *reader, uint64_t frame, uint64_t code)
{
	const struct python_layout *layout = &reader->layout;
	uint64_t position = word_at(reader, frame + layout->frame_position);
	if (layout->minor_version < 11)
		return (uint32_t)position >> (layout->minor_version == 9);
	uint64_t copy = layout->frame_copy_index
				? (uint32_t)word_at(reader, frame + layout->frame_copy_index)
				: 0;
	uint64_t bytecode =
		copy ? word_at(reader, word_at(reader, code + layout->code_copies) + 8 + copy * 8)
		     : code + layout->code_bytecode;
	return (position - bytecode) / 2;
}

static enum stack_end add_frame(const struct python_reader *reader, uint64_t frame,
				struct python_frames *frames)
{
	const struct python_layout *layout = &reader->layout;
	uint8_t marker;
	if (!process_view_read(reader->view, frame + layout->frame_marker, &marker, 1))
		return STACK_UNREADABLE;
	if (frames->words.count == MAX_PYTHON_FRAMES)
		return STACK_TOO_DEEP;
	if (layout->minor_version >= 12 && marker >= FIRST_SHIM_OWNER) {
		size_t count = frames->words.count;
		if (!count || PYTHON_FRAME_ENDS_CALL(frames->words.items[count - 1]))
			vector_push(&frames->words, 0);
		frames->words.items[frames->words.count - 1] |= PYTHON_FRAME(0, 0, true);
		return STACK_GOES_ON;
	}
	uint64_t code = word_at(reader, frame + layout->frame_code) & ~(uint64_t)REFERENCE_TAG_MASK;
	uint64_t id = learn_code(reader, code), position = position_of(reader, frame, code);
	bool ends_call = layout->minor_version < 11 || (layout->minor_version == 11 && marker);
	if (id)
		vector_push(&frames->words,
			    PYTHON_FRAME(id, MIN(position, PYTHON_NO_POSITION), ends_call));
	return id ? STACK_GOES_ON : STACK_UNREADABLE;
}

void python_reader_walk(struct python_reader *reader, uint64_t thread_pointer,
			struct python_frames *frames)
{
	frames->words.count = 0;
	enum stack_end end = STACK_GOES_ON;
	for (uint64_t frame = top_frame(reader, thread_pointer); frame && end == STACK_GOES_ON;
	     frame = word_at(reader, frame + reader->layout.frame_previous))
		end = add_frame(reader, frame, frames);
	frames->end = end == STACK_GOES_ON ? STACK_AT_ROOT : end;
}
