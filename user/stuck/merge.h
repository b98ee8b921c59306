/* Reads the files of `gpuobs stuck --json` into one snapshot, which answer.h then shows. */
#pragma once

#include "base/error.h"
#include "stuck/snapshot.h"

/* Whether a regular file starts as a JSON object does. No trace does. */
bool stuck_file_is_json(const char *path);
/* Adds to what the snapshot has. The error names the file. */
struct error *stuck_merge_file(struct stuck_snapshot *snapshot, const char *path);
