/* The threads and mappings that perf's records tell of, as of the line at hand. */
#pragma once

#include "base/hashmap.h"
#include "event/event.h"
#include "formats/perf_script/lines.h"
#include "process/module.h"

enum { MAX_SCRIPT_MAPPINGS = 1 << 20, MAX_SCRIPT_THREADS = 1 << 20, MAX_PATH_BYTES = 4096 };
enum { SCRIPT_ZONES = 1024 };

struct script_mapping {
	struct process_mapping listed;
	struct code_mapping code;
	uint64_t path_hash;
	uint64_t inode, generation; /* 0 if unknown. */
	/* For namer.c. */
	bool is_looked_for;
	struct module *module; /* Lent; NULL if it was not found. */
};

struct script_range {
	uint64_t start, end;
	struct script_mapping *mapping;
};

/* Sorted, and without overlaps. */
typedef VECTOR(struct script_range) script_space;

struct script_process {
	script_space space;
	bool is_whole; /* Its start was seen, so it has no mappings but these. */
};

struct script_thread {
	int pid, tid;
	char *name; /* Or NULL. */
	bool is_told;
};

/* A zeroed one is empty. */
struct script_processes {
	VECTOR(struct script_mapping *) mappings; /* In the file's order. */
	struct hashmap processes, threads;
	script_space kernel;
	/* Those of all processes, in each zone that they touch. One list would be slow to insert
	 * in. */
	script_space latest[SCRIPT_ZONES];
	struct hashmap by_path; /* Of user code, each in the file's order. */
	uint64_t offsets_end;	/* No mapped code lies further into its file. */
	size_t range_count;
};

void script_processes_deinit(struct script_processes *all);
bool script_processes_are_too_many(const struct script_processes *all);

/* Takes any LINE_RECORD. Returns false if it is malformed. */
bool script_processes_add(struct script_processes *all, const struct script_line *line);
/* `pid` is negative if unknown, and `name` may be empty. */
struct script_thread *script_thread_note(struct script_processes *all, int pid, int tid,
					 struct piece name);

/*
 * The mapping that the spot is in, and its address in the process; or NULL. `pid` is negative if
 * unknown.
 */
struct script_mapping *script_processes_find(const struct script_processes *all, int pid,
					     const struct spot *spot, uint64_t *address_out);
