/* Finds the kernel's tracepoints and their layouts. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/vector.h"

enum field_shape { SHAPE_IS_NUMBER, SHAPE_IS_TEXT, SHAPE_IS_ARRAY };

struct tracepoint_field {
	char *name;
	size_t offset, size, item_size;
	enum field_shape shape;
	bool is_signed;
	/* It says where its data is: from the event's start, or from its own end. */
	bool is_locator, is_relative;
};

struct tracepoint_format {
	char *path; /* GROUP/NAME */
	const char *name;
	uint64_t id;
	bool is_of_system_call;
	VECTOR(struct tracepoint_field) fields;
};

/*
 * Opens the folder of events. Where no tracefs is mounted, it makes a mount that is attached
 * nowhere, so that nobody else sees it and it ends with the descriptor.
 */
struct error *tracefs_open(const char *sysfs, int *events_fd_out);
/* Adds each GROUP/NAME that matches the glob, to be freed. */
void tracefs_list(int events_fd, const char *pattern, text_vector *paths);

struct error *tracepoint_format_init(struct tracepoint_format *format, int events_fd,
				     const char *path);
void tracepoint_format_deinit(struct tracepoint_format *format);
