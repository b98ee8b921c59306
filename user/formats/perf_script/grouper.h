/* Decides which lines of a perf script make one sample, and warns of those that make none. */
#pragma once

#include "formats/perf_script/samples.h"

/* A zeroed one, with `maker`, is at the start. */
struct grouper {
	struct sample_maker *maker;
	uint64_t line_number; /* Of the line at hand. */
	struct script_line line;
	bool has_seen_data, has_seen_stack, has_seen_indented_frame;
	bool follows_blank, follows_tab, follows_field; /* What the line before was like. */
	bool has_bare_headings;				/* Doubtful ones have had frames. */

	/* The sample so far. */
	bool has_heading, is_doubtful, is_single;
	bool looks_like_stack;	 /* Its addresses are indented as frames are. */
	bool looks_like_samples; /* Or each as a sample of `-F ip` is. */
	struct script_sample sample;
	VECTOR(struct spot) spots;
	text_vector texts; /* The lines that it points into. */
	size_t text_bytes;
};

void grouper_deinit(struct grouper *grouper);
/* Takes the line over, without its end. `is_cut` if it had none. */
void grouper_add(struct grouper *grouper, char *text, bool is_cut);
/* In place of a line that cannot be given. */
void grouper_skip(struct grouper *grouper, const char *why);
void grouper_finish(struct grouper *grouper);
