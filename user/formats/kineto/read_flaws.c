#include "formats/kineto/read_flaws.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "base/units.h"

#define POSITION "line %" PRIu64 ", byte %" PRIu64

enum { SHOWN_SUBJECT = 60 };

static const char *const descriptions[FLAW_KINDS] = {
	[FLAW_CUT] = "the trace is cut off",
	[FLAW_DAMAGE] = "damaged JSON",
	[FLAW_BEFORE_START] = "something comes before the trace",
	[FLAW_AFTER_END] = "something follows the end of the trace",
	[FLAW_NO_PHASE] = "skipped an event without \"ph\"",
	[FLAW_UNKNOWN_PHASE] = "skipped an event of a phase that is not supported",
	[FLAW_NO_TIME] = "skipped an event without a usable \"ts\"",
	[FLAW_NO_DURATION] = "kept a slice without a usable \"dur\" as an instant",
	[FLAW_NEGATIVE_TIME] = "a negative \"ts\", so all times were moved to start at 0",
	[FLAW_NO_BEGIN] = "skipped an end event without a begin",
	[FLAW_NO_END] = "a begin event without an end lasts until the trace ends",
	[FLAW_UNBOUND_FLOW] = "skipped a flow event without an id or a slice to bind to",
	[FLAW_FLOW_ARGUMENTS] = "skipped the arguments of a flow event",
	[FLAW_NO_STREAM] = "kept a kernel or copy without a device and a stream as a plain slice",
	[FLAW_NO_COUNT] = "skipped a counter's value that is no number",
	[FLAW_UNKNOWN_METADATA] = "skipped metadata of an unknown kind",
	[FLAW_NO_CLOCK] = "the wall clock is unknown, as \"baseTimeNanoseconds\" is no time",
	[FLAW_FACT] = "skipped a top-level value, as those before it have filled the room",
	[FLAW_FIRST_MEND + MEND_QUOTE] = "kept an unescaped quote as a part of its string",
	[FLAW_FIRST_MEND + MEND_BACKSLASH] = "kept the unescaped backslashes of a string",
	[FLAW_FIRST_MEND + MEND_CONTROL] = "kept an unescaped control character in its string",
	[FLAW_FIRST_MEND + MEND_ENCODING] = "spelled out bad UTF-8, a NUL or half a surrogate pair",
	[FLAW_FIRST_MEND + MEND_COMMA] = "read past a missing or extra comma",
	[FLAW_FIRST_MEND + MEND_NO_VALUE] = "read a missing value as null",
	[FLAW_FIRST_MEND + MEND_BARE_WORD] = "read a value without quotes as a string",
	[FLAW_FIRST_MEND + MEND_REPEATED_KEY] = "kept only the last value of a repeated key",
};

void flaws_deinit(struct flaws *flaws)
{
	for (size_t i = 0; i < FLAW_KINDS; i++)
		free(flaws->tallies[i].subject);
}

void flaws_note(struct flaws *flaws, enum flaw flaw, struct text_position position,
		struct json_text subject)
{
	struct flaw_tally *tally = &flaws->tallies[flaw];
	if (!tally->count && subject.size) {
		AUTO_FREE char *whole = must_format("%.*s", (int)subject.size, subject.bytes);
		tally->subject = text_printable(whole, SHOWN_SUBJECT);
	}
	if (tally->count < PLACED_FLAWS)
		tally->positions[tally->count] = position;
	tally->count++;
}

void flaws_note_skip(struct flaws *flaws, enum flaw flaw, struct text_position position,
		     uint64_t bytes)
{
	flaws_note(flaws, flaw, position, (struct json_text){ 0 });
	flaws->tallies[flaw].skipped_bytes += bytes;
}

static char *describe(const struct flaws *flaws, enum flaw flaw)
{
	const struct flaw_tally *tally = &flaws->tallies[flaw];
	byte_vector line = { 0 };
	text_append_format(&line, POSITION ": %s", tally->positions[0].line,
			   tally->positions[0].byte, descriptions[flaw]);
	if (tally->subject)
		text_append_format(&line, " (%s)", tally->subject);
	if (tally->count > 1)
		text_append_format(&line, "; %s more like it at ",
				   units_count(tally->count - 1).text);
	for (size_t i = 1; i < MIN(tally->count, PLACED_FLAWS); i++)
		text_append_format(&line, "%sline %" PRIu64 " (byte %" PRIu64 ")",
				   i > 1 ? ", " : "", tally->positions[i].line,
				   tally->positions[i].byte);
	if (tally->count > PLACED_FLAWS)
		text_append_format(&line, " and further on");
	if (tally->skipped_bytes)
		text_append_format(&line, "; skipped %s byte%s%s",
				   units_count(tally->skipped_bytes).text,
				   plural(tally->skipped_bytes), tally->count > 1 ? " in all" : "");
	vector_push(&line, '\0');
	return line.items;
}

char *flaws_worst(const struct flaws *flaws)
{
	for (enum flaw flaw = 0; flaw < FLAW_KINDS; flaw++) {
		if (flaws->tallies[flaw].count)
			return describe(flaws, flaw);
	}
	return NULL;
}

char *flaws_worst_loss(const struct flaws *flaws)
{
	static const enum flaw losses[] = { FLAW_CUT,	   FLAW_DAMAGE,	       FLAW_AFTER_END,
					    FLAW_NO_PHASE, FLAW_UNKNOWN_PHASE, FLAW_NO_TIME };
	for (size_t i = 0; i < ARRAY_SIZE(losses); i++) {
		if (flaws->tallies[losses[i]].count)
			return describe(flaws, losses[i]);
	}
	return NULL;
}

void flaws_warn(const struct flaws *flaws, struct input *input)
{
	for (enum flaw flaw = 0; flaw < FLAW_KINDS; flaw++) {
		if (!flaws->tallies[flaw].count)
			continue;
		AUTO_FREE char *line = describe(flaws, flaw);
		input_warn(input, "%s", line);
	}
}

struct error *error_at(struct text_position position, const char *format, ...)
{
	char text[256];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	return error_create(POSITION ": %s", position.line, position.byte, text);
}
