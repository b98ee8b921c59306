/* What a recording says on stderr. */
#pragma once

#include "analysis/summary.h"
#include "cli/record_settings.h"

struct record_view {
	const struct record_settings *settings;
	const struct summary *summary;
	struct recorder_status recorder;
	uint64_t file_bytes;
	uint64_t unwritten_calls;
};

void record_status_started(const struct record_view *view);
void record_status_found_runtime(const struct record_view *view);
void record_status_progress(const struct record_view *view);
void record_status_summary(const struct record_view *view);
