/* Shows the views of `gpuobs top`: on a screen with keys, or as plain lines one after another. */
#pragma once

#include "top/screen.h"
#include "top/view.h"

struct display {
	struct outlet outlet;
	struct screen screen;
	bool is_plain; /* Also on a terminal. */
	int sort;
	struct view view;
	char *title; /* NULL while there is no view. */
	bool is_stale, has_printed;
	uint64_t skipped; /* Views that a slow reader has missed since its last. */
};

void display_init(struct display *display, bool is_plain, int sort);
/* Leaves the screen. The next turn enters it again. */
void display_pause(struct display *display);
/* The same, and waits for the reader unless `stop_fd` is readable. A view may stay in sight. */
void display_finish(struct display *display, bool keeps_view, int stop_fd);

/* Takes over both. */
void display_show(struct display *display, char *title, struct view view);
/* Call this often. Returns false once the user has quit, or the output is gone. */
bool display_turn(struct display *display);
