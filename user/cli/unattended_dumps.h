/* Where the dumps of `gpuobs sidecar` go: into its folder, named and pruned as its traces are. */
#pragma once

#include "cli/unattended_run.h"

struct dump_place unattended_dumps_place(struct unattended_run *run);
