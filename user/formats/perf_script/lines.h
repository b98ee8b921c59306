/*
 * What one line of `perf script` says, whichever fields -F has chosen. The results point into the
 * line.
 */
#pragma once

#include "base/vector.h"
#include "event/host.h"
#include "formats/perf_script/pieces.h"

/* An address, and what perf says of it. Any text may be empty. */
struct spot {
	uint64_t address; /* In the process, or an offset in `module`. */
	struct piece symbol, module, file;
	uint32_t offset; /* In the symbol. */
	int line;
	bool has_address, has_offset, is_inlined;
	bool is_in_file; /* The address is known to be an offset in the module. */
};

/* The fields before a sample's addresses. Ids that are not there are negative. */
struct heading {
	struct piece comm, event;
	int pid, tid, cpu;
	uint64_t time_ns, period;
	bool has_time;
};

#define NO_HEADING ((struct heading){ .pid = -1, .tid = -1, .cpu = UNKNOWN_CPU })

struct branch_entry {
	struct spot from, to;
	struct branch flags; /* Without addresses, frames and texts. */
	struct piece more_fields;
};

typedef VECTOR(struct branch_entry) branch_entry_vector;

enum line_kind {
	LINE_BLANK,
	LINE_COMMENT,
	LINE_RECORD,   /* With a heading, and `rest` from "PERF_RECORD_" on. */
	LINE_HEADING,  /* With or without a spot. */
	LINE_ADDRESS,  /* A frame, a sample that has no heading, or a count. */
	LINE_SOURCE,   /* The file and line of the address before it. */
	LINE_BRANCHES, /* And nothing else. The three kinds above may have some too. */
	LINE_OTHER,
};

/* perf pads each address to this, after one blank. */
enum { ADDRESS_WIDTH = 16 };

struct script_line {
	enum line_kind kind;
	struct heading heading;
	struct spot spot;
	struct piece rest;
	/* Its heading could as well be prose, unless frames follow. */
	bool is_doubtful;
	/* Of a LINE_ADDRESS: its blanks and digits, and whether a tab is among the blanks. */
	size_t width;
	bool has_tab;
	branch_entry_vector branches; /* The caller's to deinit, and reused from line to line. */
	size_t bad_branches;
};

void script_line_parse(struct piece text, struct script_line *line);

/* branch_entries.c. Returns the text before them. */
struct piece branch_entries_take(struct piece text, struct script_line *line);

/* spots.c. Takes "symbol+0x12 (module)", or any part of that. */
void spot_parse_names(struct piece text, struct spot *spot);
/* Where the last bracket of the text opens, or NULL. */
const char *last_bracket_start(struct piece text);
/* Takes "file:line", and what perf writes where it knows none. */
bool spot_parse_source(struct piece text, struct spot *spot);

/* "34404.366190" */
bool take_seconds(struct piece *text, uint64_t *ns_out);
