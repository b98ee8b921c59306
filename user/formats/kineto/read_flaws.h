/* What the reader has mended or skipped: counted by kind, so that no kind drowns out another. */
#pragma once

#include "formats/json/scanner.h"
#include "formats/json/window.h"

/* The worst first. */
enum flaw {
	FLAW_CUT,
	FLAW_DAMAGE,
	FLAW_BEFORE_START,
	FLAW_AFTER_END,
	FLAW_NO_PHASE,
	FLAW_UNKNOWN_PHASE,
	FLAW_NO_TIME,
	FLAW_NO_DURATION,
	FLAW_NEGATIVE_TIME,
	FLAW_NO_BEGIN,
	FLAW_NO_END,
	FLAW_UNBOUND_FLOW,
	FLAW_FLOW_ARGUMENTS,
	FLAW_NO_STREAM,
	FLAW_NO_COUNT,
	FLAW_UNKNOWN_METADATA,
	FLAW_NO_CLOCK,
	FLAW_FACT,
	FLAW_FIRST_MEND, /* And one for each further json_mend. */
	FLAW_KINDS = FLAW_FIRST_MEND + MEND_KINDS,
};

enum { PLACED_FLAWS = 6 };

struct flaws {
	struct flaw_tally {
		uint64_t count, skipped_bytes;
		struct text_position positions[PLACED_FLAWS];
		char *subject; /* The first one's. */
	} tallies[FLAW_KINDS];
};

void flaws_deinit(struct flaws *flaws);
/* The subject is a name or value that helps to find it, or empty. */
void flaws_note(struct flaws *flaws, enum flaw flaw, struct text_position position,
		struct json_text subject);
void flaws_note_skip(struct flaws *flaws, enum flaw flaw, struct text_position position,
		     uint64_t bytes);
/* The line about the worst kind, to be freed; or NULL. */
char *flaws_worst(const struct flaws *flaws);
/* The same for the worst kind that has cost whole events. */
char *flaws_worst_loss(const struct flaws *flaws);
void flaws_warn(const struct flaws *flaws, struct input *input);

ERROR_RESULT PRINTF_LIKE(2) struct error *error_at(struct text_position position,
						   const char *format, ...);
