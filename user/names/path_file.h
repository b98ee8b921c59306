/*
 * The file that remembers paths from handles to names, by build id.
 *
 * Nothing depends on it: if it cannot be read or written, or is not gpuobs's user's alone, the
 * search does without.
 */
#pragma once

#include "bpf/handles.h"
#include "process/elf_file.h"

/* What makes handles of one kind, in any process. */
struct kind_key {
	struct build_id library;
	uint64_t table; /* The ELF address that their first word points to; or 0. */
	struct handle_shape shape;
};

bool kind_keys_agree(const struct kind_key *one, const struct kind_key *other);

/* Returns false if it has no path for such handles. */
bool path_file_find(const struct kind_key *key, struct name_path *path_out);
/* NULL forgets their path. */
void path_file_store(const struct kind_key *key, const struct name_path *path);
