/* Reads what perf says of an address. */
#include "formats/perf_script/lines.h"

const char *last_bracket_start(struct piece text)
{
	if (!piece_size(text) || text.end[-1] != ')')
		return NULL;
	size_t depth = 0;
	for (const char *at = text.end; at > text.at;) {
		at--;
		depth += *at == ')';
		if (*at == '(' && !--depth)
			return at;
	}
	return NULL;
}

static void take_offset(struct piece *text, uint32_t *offset_out, bool *has_offset_out)
{
	const char *plus = piece_size(*text) ? memrchr(text->at, '+', piece_size(*text)) : NULL;
	struct piece number = { plus, plus ? text->end : NULL };
	uint64_t offset;
	if (!piece_take(&number, "+0x") || !piece_take_number(&number, 16, &offset) ||
	    piece_size(number))
		return;
	text->end = plus;
	*offset_out = (uint32_t)offset;
	*has_offset_out = offset <= UINT32_MAX;
}

/* The last bracket may also be a function's parameters. */
static bool is_module(struct piece text, const char *bracket)
{
	if (bracket == text.at || bracket[1] == '/' || bracket[1] == '[')
		return true;
	struct piece before = piece_trimmed((struct piece){ text.at, bracket });
	struct spot ignored = { 0 };
	take_offset(&before, &ignored.offset, &ignored.has_offset);
	return ignored.has_offset || is_blank(bracket[-1]);
}

void spot_parse_names(struct piece text, struct spot *spot)
{
	text = piece_trimmed(text);
	const char *bracket = last_bracket_start(text);
	if (bracket && is_module(text, bracket)) {
		struct piece module = { bracket + 1, text.end - 1 };
		text = piece_trimmed((struct piece){ text.at, bracket });
		spot->is_inlined = piece_is(module, "inlined");
		/* With the field dsoff. */
		struct spot ignored;
		take_offset(&module, &ignored.offset, &ignored.has_offset);
		if (!spot->is_inlined && !piece_is(module, "[unknown]"))
			spot->module = module;
	}
	take_offset(&text, &spot->offset, &spot->has_offset);
	if (!piece_is(text, "[unknown]"))
		spot->symbol = text;
}

bool spot_parse_source(struct piece text, struct spot *spot)
{
	if (!piece_size(text) || !is_blank(*text.at))
		return false;
	text = piece_trimmed(text);
	spot->is_inlined = piece_take_end(&text, " (inlined)");
	if (!piece_size(text) || piece_find(text, " "))
		return false;
	if (text.end[-1] == ']')
		return piece_find(text, "[");
	const char *colon = memrchr(text.at, ':', piece_size(text));
	struct piece number = { colon, colon ? text.end : NULL };
	int line;
	if (!piece_take(&number, ":") || !piece_take_id(&number, &line) || piece_size(number))
		return false;
	if (line > 0 && colon > text.at && *text.at != '?') {
		spot->file = (struct piece){ text.at, colon };
		spot->line = line;
	}
	return true;
}
