/* The part of a text input that is being read, and its place in the whole. For one thread. */
#pragma once

#include "formats/input.h"

/* So many NULs follow `end`, so that a scan needs no other test for it. */
enum { WINDOW_PADDING = 32 };

/* Lines count from 1, and bytes from 0. */
struct text_position {
	uint64_t line, byte;
};

/* It needs only `input` to start with. */
struct window {
	struct input *input;
	const char *at, *end; /* The owner moves `at`. What is before it may go. */
	bool is_last;	      /* Nothing follows `end`. */
	char *buffer;
	size_t capacity;
	const char *counted; /* The last place whose position was asked for. */
	struct text_position counted_position;
};

void window_deinit(struct window *window);
/* Moves the bytes, and at least doubles those ahead unless the input ends. */
void window_extend(struct window *window);
/* It takes as long as the place is far from the last one. */
struct text_position window_position(struct window *window, const char *place);

static inline size_t window_left(const struct window *window)
{
	return (size_t)(window->end - window->at);
}

static inline void window_want(struct window *window, size_t size)
{
	while (window_left(window) < size && !window->is_last)
		window_extend(window);
}
