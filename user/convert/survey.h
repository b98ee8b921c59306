/* The sink that finds out what a merge has to know of one recording beforehand. */
#pragma once

#include "convert/renumbering.h"

enum { NO_SURVEYED_RANK = -1 };

struct surveyed_process {
	int pid;
	char *name;
	uint64_t identities[2]; /* Its name and container, as first and as last described. */
	struct labels *labels;	/* Or NULL. */
	int64_t rank;
	int_vector devices;
	struct hashmap device_after; /* By the number that the program has for it. */
};

struct surveyed_device {
	char *name, *uuid, *pci_address;
};

/* A zeroed one is empty. */
struct survey {
	uint64_t start_ns, end_ns;
	struct recording_start start; /* It owns `host`. */
	bool is_foreign, has_counters;
	int64_t foreign_rank;
	struct used_numbers used;
	struct hashmap processes;
	struct surveyed_device *devices[MAX_DEVICES]; /* Those that are described. */
	struct renumbering counter;
};

void survey_deinit(struct survey *survey);
/* The survey must not move until it has had EVENT_END. */
struct sink survey_sink(struct survey *survey);
