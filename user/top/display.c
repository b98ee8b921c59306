#include "top/display.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/text.h"
#include "base/units.h"

void display_init(struct display *display, bool is_plain, int sort)
{
	*display = (struct display){ .screen = { &display->outlet },
				     .is_plain = is_plain,
				     .sort = sort };
}

static void print_lines(struct display *display)
{
	byte_vector *out = &display->outlet.pending;
	AUTO_FREE char *title = text_printable(display->title, SIZE_MAX);
	text_append_format(out, "%s%s\n", display->has_printed ? "\n" : "", title);
	if (display->skipped)
		text_append_format(out, "Note: %" PRIu64 " update%s left out for a slow reader\n",
				   display->skipped, plural(display->skipped));
	view_draw(&display->view, display->sort, 0, out);
	display->skipped = 0;
	display->has_printed = true;
}

static void forget_view(struct display *display)
{
	view_deinit(&display->view);
	free(display->title);
	display->title = NULL;
}

void display_pause(struct display *display)
{
	screen_leave(&display->screen);
	forget_view(display);
}

void display_finish(struct display *display, bool keeps_view, int stop_fd)
{
	bool was_shown = display->screen.is_shown;
	screen_leave(&display->screen);
	if (was_shown && keeps_view && display->title)
		print_lines(display);
	outlet_finish(&display->outlet, stop_fd, keeps_view ? -1 : 0);
	forget_view(display);
	vector_deinit(&display->outlet.pending);
}

void display_show(struct display *display, char *title, struct view view)
{
	forget_view(display);
	display->title = title;
	display->view = view;
	display->is_stale = true;
	if (display->screen.is_shown)
		return;
	if (outlet_flush(&display->outlet))
		print_lines(display);
	else
		display->skipped++;
}

static void draw_screen(struct display *display)
{
	byte_vector body = { 0 }, footer = { 0 };
	if (display->title)
		view_draw(&display->view, display->sort, display->screen.columns, &body);
	vector_push(&body, '\0');
	text_append_format(&footer, "q quit   sort:");
	for (int sort = 0; sort < SORT_KINDS; sort++) {
		const char *name = view_sort_names[sort];
		text_append_format(&footer, sort == display->sort ? " [%c %s]" : " %c %s", *name,
				   name);
		text_append_format(&footer, "%s", sort + 1 < SORT_KINDS ? "," : "");
	}
	screen_draw(&display->screen, display->title ? display->title : "gpuobs top: measuring...",
		    body.items, footer.items);
	vector_deinit(&body);
	vector_deinit(&footer);
	display->is_stale = false;
}

static void apply_key(struct display *display, int key)
{
	size_t *scrolled = &display->screen.scrolled, page = display->screen.rows / 2 + 1;
	if (key == KEY_DOWN || key == KEY_PAGE_DOWN)
		*scrolled += key == KEY_DOWN ? 1 : page;
	else if (key == KEY_UP || key == KEY_PAGE_UP)
		*scrolled -= MIN(*scrolled, key == KEY_UP ? 1 : page);
	else if (key == KEY_HOME)
		*scrolled = 0;
	for (int sort = 0; sort < SORT_KINDS; sort++) {
		if (key < KEY_UP && tolower(key) == *view_sort_names[sort])
			display->sort = sort;
	}
	display->is_stale = true;
}

bool display_turn(struct display *display)
{
	struct screen *screen = &display->screen;
	if (!screen->is_shown && !display->is_plain && screen_is_possible()) {
		screen_enter(screen);
		display->is_stale = true;
	}
	display->is_stale |= screen_update(screen);
	for (int key; (key = screen_take_key(screen)) != KEY_NONE;) {
		if (key == 'q' || key == 'Q')
			return false;
		apply_key(display, key);
	}
	if (outlet_flush(&display->outlet) && screen->is_shown && display->is_stale) {
		draw_screen(display);
		outlet_flush(&display->outlet);
	}
	return !display->outlet.failure;
}
