/* Reads the files of `gpuobs stuck --json` into one snapshot, which answer.h then shows. */
#pragma once

#include "formats/input.h"
#include "stuck/snapshot.h"

/* Adds to what the snapshot has. The error names the file. */
struct error *stuck_merge_input(struct stuck_snapshot *snapshot, struct input *input);
