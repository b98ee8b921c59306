#include "base/log.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/text.h"

enum { LINE_BYTES = 2048, DEFAULT_COLUMNS = 80 };

/* Guarded by stderr's own lock. */
static bool progress_shown;

static size_t progress_width(void)
{
	struct winsize size;
	bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 4;
	/* A line that wraps cannot be erased. Leave room for the "..." of a cut one. */
	return (known ? size.ws_col : DEFAULT_COLUMNS) - 4;
}

__attribute__((format(printf, 3, 0))) static void print(const char *prefix, bool is_progress,
							const char *format, va_list args)
{
	char raw[LINE_BYTES];
	vsnprintf(raw, sizeof(raw), format, args);
	AUTO_FREE char *line = text_printable(raw, is_progress ? progress_width() : LINE_BYTES);

	flockfile(stderr);
	fprintf(stderr, "%s%s%s%s", progress_shown ? "\r\033[K" : "", prefix, line,
		is_progress ? "" : "\n");
	progress_shown = is_progress;
	funlockfile(stderr);
}

#define PRINT(prefix, is_progress, format)                                                         \
	do {                                                                                       \
		va_list args;                                                                      \
		va_start(args, format);                                                            \
		print(prefix, is_progress, format, args);                                          \
		va_end(args);                                                                      \
	} while (0)

void log_status(const char *format, ...)
{
	PRINT("", false, format);
}

void log_warning(const char *format, ...)
{
	PRINT("gpuobs: warning: ", false, format);
}

void log_progress(const char *format, ...)
{
	PRINT("", true, format);
}

void log_error(struct error *err)
{
	log_status("gpuobs: %s", err->message);
	error_destroy(err);
}
