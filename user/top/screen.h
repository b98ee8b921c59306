/*
 * The terminal's alternate screen, and its keys. While it is shown, whatever is written to standard
 * error is held back, shown at the bottom, and printed on leaving. A crash leaves it too.
 */
#pragma once

#include "top/outlet.h"

/* Any other key is its byte. */
enum { KEY_NONE = -1, KEY_UP = 256, KEY_DOWN, KEY_PAGE_UP, KEY_PAGE_DOWN, KEY_HOME };

/* A zeroed one, with its outlet, is not shown. There can be only one. */
struct screen {
	struct outlet *outlet;
	bool is_shown, has_keys;
	size_t columns, rows;
	size_t scrolled; /* Lines of the body that are above the screen. */
	byte_vector typed, messages;
};

/* False without a terminal that can do it, and in the background. */
bool screen_is_possible(void);
void screen_enter(struct screen *screen);
/* Both accept one that is not shown. */
void screen_leave(struct screen *screen);
/* Returns true if there is a new size or message to draw. */
bool screen_update(struct screen *screen);
int screen_take_key(struct screen *screen);

/* `body` is printable lines, and scrolls between the other two. */
void screen_draw(struct screen *screen, const char *title, const char *body, const char *footer);
