#include "formats/json/window.h"

enum { FIRST_CAPACITY = 256 << 10 };

typedef unsigned char sixteen_bytes __attribute__((vector_size(16)));

static uint64_t count_lines(const char *at, const char *end)
{
	uint64_t count = 0;
	while (end - at >= 16) {
		sixteen_bytes sums = { 0 }, bytes;
		for (int round = 0; round < 255 && end - at >= 16; round++, at += 16) {
			memcpy(&bytes, at, sizeof(bytes));
			sums -= (sixteen_bytes)(bytes == '\n');
		}
		for (int i = 0; i < 16; i++)
			count += sums[i];
	}
	for (; at < end; at++)
		count += *at == '\n';
	return count;
}

struct text_position window_position(struct window *window, const char *place)
{
	struct text_position *position = &window->counted_position;
	if (place >= window->counted)
		position->line += count_lines(window->counted, place);
	else
		position->line -= count_lines(place, window->counted);
	position->byte += place - window->counted;
	window->counted = place;
	return *position;
}

void window_extend(struct window *window)
{
	size_t size = window_left(window);
	if (window->buffer) {
		window_position(window, window->at);
		memmove(window->buffer, window->at, size);
	} else {
		window->counted_position.line = 1;
	}
	if (!window->buffer || window->capacity <= 2 * size) {
		window->capacity = MAX(2 * size, FIRST_CAPACITY);
		window->buffer = must_realloc(window->buffer, window->capacity + WINDOW_PADDING, 1);
	}
	while (size < window->capacity && !window->is_last) {
		size_t got =
			input_read(window->input, window->buffer + size, window->capacity - size);
		window->is_last = !got;
		size += got;
	}
	memset(window->buffer + size, 0, WINDOW_PADDING);
	window->at = window->counted = window->buffer;
	window->end = window->buffer + size;
}

void window_deinit(struct window *window)
{
	free(window->buffer);
}
