/* The part of Perfetto's TraceConfig that gpuobs can follow. It warns of the rest. */
#pragma once

#include "formats/perfetto/batch_writer.h"

/* A number that is not given is 0. */
struct trace_config {
	uint64_t duration_ms, buffer_kib, max_file_bytes, counter_period_ns;
	bool has_compression;
	enum compression compression;
	bool has_sources; /* Of any kind. */
	uint64_t counters;
	uint64_t named_counters; /* Those among them that it asks for one by one. */
	text_vector ftrace_events;
};

/* Deinit the config either way. */
struct error *trace_config_read(const char *path, struct trace_config *config_out);
void trace_config_deinit(struct trace_config *config);
