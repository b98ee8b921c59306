#include "python/layouts.h"

#define COMMON_TO_3_12                                                                             \
	.thread_next = 8, .object_type = 8, .type_name = 24, .bytes_size = 16, .bytes_data = 32,   \
	.string_length = 16, .string_state = 32, .string_state_shift = 2

#define COMMON_TO_3_10                                                                             \
	COMMON_TO_3_12, .runtime_interpreters = 32, .interpreter_threads = 8, .thread_id = 176,    \
			.thread_frame = 24, .frame_previous = 24, .frame_code = 32,                \
			.code_name = 112, .code_file = 104, .code_lines = 120,                     \
			.code_first_line = 40, .code_version = 40, .code_flags = 36,               \
			.ascii_data = 48, .unicode_data = 72

/* Before 3.12 code has no version, and its first line stands in. */
static const struct python_layout fixed_layouts[] = {
	{ COMMON_TO_3_10, .minor_version = 9, .frame_position = 104 },
	{ COMMON_TO_3_10, .minor_version = 10, .frame_position = 96 },
	{ COMMON_TO_3_12,
	  .minor_version = 11,
	  .flags = PYTHON_HAS_CFRAME,
	  .runtime_interpreters = 40,
	  .interpreter_threads = 16,
	  .thread_id = 152,
	  .thread_frame = 56,
	  .cframe_frame = 8,
	  .frame_previous = 48,
	  .frame_code = 32,
	  .frame_position = 56,
	  .frame_marker = 68,
	  .code_name = 128,
	  .code_file = 112,
	  .code_lines = 136,
	  .code_first_line = 72,
	  .code_version = 72,
	  .code_flags = 48,
	  .code_bytecode = 184,
	  .ascii_data = 48,
	  .unicode_data = 72 },
	{ COMMON_TO_3_12, .minor_version = 12, .flags = PYTHON_HAS_CFRAME,
	  .runtime_interpreters = 40, .interpreter_threads = 72, .thread_id = 136,
	  .thread_frame = 56, .frame_previous = 8, .frame_position = 56, .frame_marker = 70,
	  .code_name = 128, .code_file = 112, .code_lines = 136, .code_first_line = 68,
	  .code_version = 92, .code_flags = 48, .code_bytecode = 192, .ascii_data = 40,
	  .unicode_data = 56 },
};

enum {
	FIRST_DESCRIBED = 13,
	DESCRIPTION_WORDS = 96,
	VERSION_WORD = 1,
	FREE_THREADED_WORD = 2,
	/* What the description leaves out is at a fixed distance from what it has. */
	FIRST_LINE_TO_VERSION = 24,
	FLAGS_TO_FIRST_LINE = 20,
	ASCII_TO_UNICODE = 16,
	RELEASE_CANDIDATE = 0xc,
};

/* From 3.13, _PyRuntime starts with a table of offsets. These say which word of it has which. */
static const struct python_layout description_indexes[] = {
	{ .runtime_interpreters = 5,
	  .interpreter_next = 8,
	  .interpreter_threads = 9,
	  .thread_next = 21,
	  .thread_frame = 23,
	  .thread_id = 24,
	  .frame_previous = 29,
	  .frame_code = 30,
	  .frame_position = 31,
	  .frame_marker = 33,
	  .code_file = 35,
	  .code_name = 37,
	  .code_lines = 38,
	  .code_first_line = 39,
	  .code_bytecode = 43,
	  .object_type = 45,
	  .type_name = 47,
	  .bytes_size = 65,
	  .bytes_data = 66,
	  .string_state = 68,
	  .string_length = 69,
	  .ascii_data = 70 },
	{ .runtime_interpreters = 5,
	  .interpreter_next = 8,
	  .interpreter_threads = 9,
	  .thread_next = 24,
	  .thread_frame = 26,
	  .thread_id = 27,
	  .frame_previous = 32,
	  .frame_code = 33,
	  .frame_position = 34,
	  .frame_marker = 36,
	  .frame_copy_index = 38,
	  .code_file = 40,
	  .code_name = 42,
	  .code_lines = 43,
	  .code_first_line = 44,
	  .code_bytecode = 48,
	  .code_copies = 49,
	  .object_type = 51,
	  .type_name = 53,
	  .bytes_size = 75,
	  .bytes_data = 76,
	  .string_state = 78,
	  .string_length = 79,
	  .ascii_data = 80 },
};
_Static_assert(ARRAY_SIZE(fixed_layouts) == FIRST_DESCRIBED - OLDEST_PYTHON &&
		       ARRAY_SIZE(description_indexes) == NEWEST_PYTHON - FIRST_DESCRIBED + 1,
	       "every version has a row");

static void look_up_offsets(const uint64_t *words, const struct python_layout *indexes,
			    struct python_layout *layout)
{
#define LOOK_UP(field) (layout->field = indexes->field ? words[indexes->field] : 0)
	LOOK_UP(runtime_interpreters), LOOK_UP(interpreter_next), LOOK_UP(interpreter_threads);
	LOOK_UP(thread_next), LOOK_UP(thread_frame), LOOK_UP(thread_id);
	LOOK_UP(frame_previous), LOOK_UP(frame_code), LOOK_UP(frame_position);
	LOOK_UP(frame_marker), LOOK_UP(frame_copy_index);
	LOOK_UP(code_file), LOOK_UP(code_name), LOOK_UP(code_lines), LOOK_UP(code_first_line);
	LOOK_UP(code_bytecode), LOOK_UP(code_copies);
	LOOK_UP(object_type), LOOK_UP(type_name), LOOK_UP(bytes_size), LOOK_UP(bytes_data);
	LOOK_UP(string_state), LOOK_UP(string_length), LOOK_UP(ascii_data);
#undef LOOK_UP
}

bool python_layout_find(const struct module *module, uint64_t runtime_elf_address, uint32_t version,
			struct python_layout *layout_out)
{
	unsigned int minor = version >> 16 & 0xff;
	/* The structures may still change in an alpha or a beta. */
	if (version >> 24 != 3 || minor < OLDEST_PYTHON || minor > NEWEST_PYTHON ||
	    (version >> 4 & 0xf) < RELEASE_CANDIDATE)
		return false;
	if (minor < FIRST_DESCRIBED) {
		*layout_out = fixed_layouts[minor - OLDEST_PYTHON];
		return true;
	}

	uint64_t words[DESCRIPTION_WORDS];
	if (module_read(module, runtime_elf_address, words, sizeof(words)) != sizeof(words) ||
	    memcmp(words, "xdebugpy", sizeof(*words)) != 0 || words[VERSION_WORD] != version)
		return false;
	*layout_out = (struct python_layout){ .minor_version = minor };
	look_up_offsets(words, &description_indexes[minor - FIRST_DESCRIBED], layout_out);
	layout_out->code_version = layout_out->code_first_line + FIRST_LINE_TO_VERSION;
	layout_out->code_flags = layout_out->code_first_line - FLAGS_TO_FIRST_LINE;
	layout_out->unicode_data = layout_out->ascii_data + ASCII_TO_UNICODE;
	/* There, a string's first flags have a byte to themselves. */
	layout_out->string_state_shift = minor >= 14 && words[FREE_THREADED_WORD] ? 8 : 2;
	return true;
}
