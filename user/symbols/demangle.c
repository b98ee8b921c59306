#include "symbols/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdbool.h>

#undef ARRAY_SIZE /* libiberty has one too. */
#include "base/vector.h"

enum {
	/* Bounds the stack that libiberty uses: about 2 MiB. */
	MAX_SYMBOL_BYTES = 16 << 10,
	/* Substitutions let a short symbol stand for gigabytes. */
	MAX_OUTPUT_BYTES = 64 << 10,
};

struct output {
	byte_vector text;
	jmp_buf too_long;
};

static void append_piece(const char *piece, size_t size, void *context)
{
	struct output *output = context;
	if (output->text.count + size > MAX_OUTPUT_BYTES)
		longjmp(output->too_long, 1);
	vector_append(&output->text, piece, size);
}

/* The callback form holds nothing on the heap, so it can be left by longjmp. */
static bool run_demangler(const char *symbol, int options, struct output *output)
{
	if (setjmp(output->too_long))
		return false;
	/* The default limit refuses symbols over 1 KiB, which template kernels often are. */
	return cplus_demangle_v3_callback(symbol, options | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT,
					  append_piece, output);
}

/* Returns NULL for what is no C++ symbol. */
static char *try_demangle(const char *symbol, int options)
{
	if (strncmp(symbol, "_Z", 2) != 0 || strnlen(symbol, MAX_SYMBOL_BYTES) == MAX_SYMBOL_BYTES)
		return NULL;
	struct output output = { 0 };
	if (run_demangler(symbol, options, &output))
		vector_push(&output.text, '\0');
	else
		vector_deinit(&output.text);
	return output.text.items;
}

char *demangle(const char *symbol)
{
	char *name = try_demangle(symbol, DMGL_PARAMS);
	return name ? name : must_strdup(symbol);
}

char *demangle_short(const char *symbol)
{
	static const char anonymous[] = "(anonymous namespace)::";
	char *name = try_demangle(symbol, 0);
	if (!name)
		return must_strdup(symbol);

	/* Inside template arguments, an expression in brackets may compare or shift. */
	int angles = 0, brackets = 0;
	char *kept = name;
	for (const char *at = name; *at; at++) {
		if (!strncmp(at, anonymous, sizeof(anonymous) - 1))
			at += sizeof(anonymous) - 2;
		else if (angles && (*at == '(' || *at == ')'))
			brackets += *at == '(' ? 1 : -1;
		else if (!brackets && (*at == '<' || (*at == '>' && angles)))
			angles += *at == '<' ? 1 : -1;
		else if (!angles)
			*kept++ = *at;
	}
	*kept = '\0';
	return name;
}
