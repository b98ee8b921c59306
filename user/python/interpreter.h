/* Recognises CPython in a file, by its symbols and not by its name. */
#pragma once

#include "python/layouts.h"

struct code_range {
	uint64_t start, end;
};

struct python_interpreter {
	char version[32]; /* For messages. */
	bool is_supported;
	struct python_layout layout; /* Its `runtime` is an ELF address. */
	/* The function that runs bytecode, and the parts that a compiler has split off it. */
	VECTOR(struct code_range) loop;
	/* The file is only the interpreter, and not an application that has it linked in. */
	bool is_whole_file;
	atomic_bool has_warned;
};

/* The symbols that tell. A zeroed one has seen none. */
struct python_symbols {
	uint64_t runtime, runtime_bytes, version;
	struct code_range loop;
	unsigned int oldest_minor; /* The version that added the newest function. */
	bool has_old_loop, traces_references;
};

/*
 * Finding the symbols costs nothing beside the search for runtimes, so the prober does both: it
 * notes each symbol of a module, and then concludes.
 */
void python_symbols_note(struct python_symbols *symbols, const struct elf_symbol *symbol);
void python_interpreter_conclude(struct module *module, const struct python_symbols *symbols);

/* Any thread may call these. Until the module has been looked at, the answer is NULL. */
const struct python_interpreter *python_interpreter_in(const struct module *module);
bool python_interpreter_is_decided(const struct module *module);
/* True only the first time, for a module that has an interpreter. */
bool python_interpreter_claim_warning(struct module *module);

bool python_interpreter_runs_bytecode_at(const struct python_interpreter *python,
					 uint64_t elf_address);
/* For a file that holds more than the interpreter. */
bool python_is_own_function(const char *name);
