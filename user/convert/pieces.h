/*
 * The recordings that go into a cut or a merge: one for each input, or for each part of a merged
 * one. Each can be played again and again. What is no plain Perfetto file waits as one on disk.
 */
#pragma once

#include "base/output_file.h"
#include "convert/source.h"
#include "convert/survey.h"

struct piece {
	char *name;
	const char *path;	   /* NULL if it is in `spool`. */
	struct output_file *spool; /* Or NULL. */
	struct survey survey;
	bool is_cut_short;

	/* From the plan. */
	size_t position, machine;
	const struct piece *partner; /* Of a foreign one: gpuobs's own of the same process. */
	int64_t time_shift_ns;
	uint64_t from_ns, to_ns; /* What it covers, on the merged clock. */
	uint64_t serial_shifts[SERIALS];
	struct part part;
	bool describes[MAX_DEVICES];
};

typedef VECTOR(struct piece *) piece_vector;

/* Plays the source, which was opened with that path. The path is lent. */
struct error *pieces_add(piece_vector *pieces, struct source *source, const char *path);
void pieces_deinit(piece_vector *pieces);
void piece_destroy(struct piece *piece);
struct error *piece_play(const struct piece *piece, const struct sink *sink);
