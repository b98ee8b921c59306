/* Parses what npu-smi prints. Both functions change the text. What is not given is NAN. */
#pragma once

#include "base/vector.h"

struct npu_chip {
	int card, index;
	char name[33], bus_id[20];
	double health, watts, celsius;
	double ai_core_percent, npu_percent; /* A table has one or the other. */
	double used_mb, total_mb;
};

struct npu_process {
	int card, index, pid;
	double mb;
};

/* A zeroed one is empty. */
struct npu_table {
	VECTOR(struct npu_chip) chips;
	VECTOR(struct npu_process) processes;
	bool lists_processes;
};

/* Of `npu-smi info`. It replaces what the table held. */
void npu_table_parse(char *text, struct npu_table *table);

struct npu_usage {
	int index;
	double npu_percent, ai_core_percent, vector_percent, ai_cpu_percent;
	double bandwidth_percent, ddr_bandwidth_percent;
};

extern const struct npu_usage no_npu_usage;

/* Of `npu-smi info -t usages -i CARD`. Returns the number of chips. */
size_t npu_usages_parse(char *text, struct npu_usage *usages, size_t capacity);
