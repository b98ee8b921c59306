/*
 * The flight recorder: a sink that keeps the last stretch of a recording in memory, and saves it
 * when something goes wrong. Without a stretch, it only tells of stalls. docs/flight-recorder.md
 * has the rules. All of this is for the event thread.
 */
#pragma once

#include "capture/recorder.h"
#include "formats/perfetto/batch_writer.h"

/* Where dumps go. */
struct dump_place {
	/* A path without its suffix, to be freed, that no file has yet; and its trace's limit. */
	struct error *(*choose)(void *context, uint64_t epoch_ns, const char *trigger,
				char **stem_out, uint64_t *max_bytes_out);
	struct error *(*create)(void *context, const char *path, struct output_file **file_out);
	/* These two may be NULL. */
	void (*on_failure)(void *context, const struct error *err);
	/* Without a stretch: puts a stall into the recording's own trace. */
	void (*on_stall)(void *context, uint64_t time_ns, const char *text);
	void *context;
};

struct flight_options {
	uint64_t stretch_ns, stall_ns; /* One may be 0. */
	uint64_t max_memory_bytes;
	enum compression compression;
	unsigned int apis;
	const int_vector *named_pids; /* Their deaths count even if they have no runtime. */
	struct dump_place place;
};

struct flight;

/* It starts no thread before the first checkpoint. */
struct flight *flight_create(const struct flight_options *options);

/* All of these accept NULL. */
/* Before the recorder is destroyed. */
void flight_destroy(struct flight *flight);
/* Before a target can die: once the recorder is created. */
void flight_watch_deaths(struct flight *flight);
void flight_add(struct flight *flight, const struct event *event);
/* `text` is valid UTF-8. Dumps of that time will have it. */
void flight_add_warning(struct flight *flight, uint64_t time_ns, const char *text);
void flight_request_dump(struct flight *flight);
/* Right after the recorder's own. Whatever it decides, it decides here. */
void flight_checkpoint(struct flight *flight, struct recorder *recorder);
/* A dump is in the making, which checkpoints should not keep waiting. */
bool flight_is_busy(const struct flight *flight);
/* The devices are no longer read. */
void flight_forget_counters(struct flight *flight);
/*
 * After the recorder has stopped: saves what is due, and waits for it. `shared_signal` is one that
 * has reached the targets along with gpuobs, so that deaths by it are no news; or 0.
 */
void flight_finish(struct flight *flight, int shared_signal);
/* The closing lines. */
void flight_print_totals(const struct flight *flight);
uint64_t flight_memory_bytes(const struct flight *flight);
