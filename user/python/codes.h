/* The code objects that BPF has described for one process, by their ids. */
#pragma once

#include "base/hashmap.h"
#include "bpf/stacks.h"
#include "process/address_space.h"

struct python_code {
	char *name, *file;
	byte_vector lines;
	int first_line;
	unsigned int minor_version;
};

/* A zeroed one is empty. */
struct python_codes {
	/* When the newer is full it replaces the older. BPF describes code in use again. */
	struct hashmap newer, older;
	size_t newer_bytes;
};

/* The code object that one thread is sending. A zeroed one is empty. */
struct python_code_draft {
	uint64_t id; /* 0 after a piece was missing. */
	unsigned int next_part;
	byte_vector parts[PYTHON_PARTS];
	uint8_t character_bytes[PYTHON_PARTS];
};

void python_codes_deinit(struct python_codes *codes);
void python_code_draft_deinit(struct python_code_draft *draft);

/* `bytes` follow the chunk. What BPF could not read comes from the mapped file, if any. */
void python_codes_add(struct python_codes *codes, struct python_code_draft *draft,
		      const struct address_space *space, const struct python_chunk *chunk,
		      const void *bytes);
/* Lent until the next add; or NULL. */
const struct python_code *python_codes_find(struct python_codes *codes, uint64_t id);

/* 0 if it is unknown. */
int python_code_line(const struct python_code *code, uint32_t position);
/* Whether it is one of the interpreter's own, which tracebacks leave out. */
bool python_code_is_shim(const struct python_code *code);
