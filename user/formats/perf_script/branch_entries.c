/*
 * Reads "FROM/TO/P/-/-/CYCLES". The ends may be addresses or symbols, each with its module, and
 * those may hold slashes and blanks. So the flags are found first, and the ends back from there.
 */
#include "formats/perf_script/lines.h"

static bool take_flag(struct piece *text, const char *set, bool *is_set_out)
{
	*is_set_out = piece_take(text, set);
	return *is_set_out || piece_take(text, "/-");
}

static bool take_flags(struct piece *text, struct branch_entry *entry)
{
	struct piece rest = *text;
	struct branch flags = { .is_mispredicted = piece_take(&rest, "/M") };
	if (!flags.is_mispredicted && !take_flag(&rest, "/P", &flags.is_predicted))
		return false;
	flags.is_not_taken = piece_take(&rest, "N");
	if (!take_flag(&rest, "/X", &flags.is_in_transaction) ||
	    !take_flag(&rest, "/A", &flags.is_abort))
		return false;
	uint64_t cycles = 0;
	if (piece_take(&rest, "/") && !piece_take_number(&rest, 10, &cycles))
		return false;
	if (piece_size(rest) && *rest.at == '/')
		entry->more_fields = piece_take_word(&rest);
	if (piece_size(rest) && !is_blank(*rest.at))
		return false;
	flags.cycles = MIN(cycles, UINT16_MAX);
	entry->flags = flags;
	*text = rest;
	return true;
}

static bool ends_operator(struct piece text)
{
	return piece_take_end(&text, "operator");
}

/* Where the text's last end starts: after a slash, or a blank, that is in no bracket. */
static const char *start_of_end(struct piece text, bool is_target)
{
	int depth = 0, angles = 0;
	const char *at = text.end;
	for (; at > text.at; at--) {
		char character = at[-1];
		depth += (character == ')') - (character == '(');
		angles += (character == '>') - (character == '<');
		/* An operator's angles need not pair. */
		if ((character == '>' || character == '<' || character == '-') &&
		    ends_operator((struct piece){ text.at, at - 1 }))
			angles = 0;
		if (depth > 0 ||
		    (is_target ? character != '/' : !is_blank(character) || angles > 0))
			continue;
		if (!ends_operator((struct piece){ text.at, at - 1 }) &&
		    !piece_take(&(struct piece){ at, text.end }, "const+"))
			break;
	}
	return at;
}

static bool parse_end(struct piece text, struct spot *spot)
{
	if (piece_take(&text, "0x")) {
		spot->has_address = piece_take_number(&text, 16, &spot->address);
		if (!spot->has_address || (piece_size(text) && *text.at != '('))
			return false;
	}
	if (piece_size(text))
		spot_parse_names(text, spot);
	return spot->has_address || spot->has_offset || piece_take(&text, "[unknown]");
}

/* Returns where they start, or NULL. */
static const char *parse_ends(struct piece text, struct branch_entry *entry)
{
	struct piece plain = piece_trimmed(text);
	const char *start = plain.at;
	if (piece_take(&plain, "0x") && piece_take_number(&plain, 16, &entry->from.address) &&
	    piece_take(&plain, "/0x") && piece_take_number(&plain, 16, &entry->to.address) &&
	    !piece_size(plain)) {
		entry->from.has_address = entry->to.has_address = true;
		return start;
	}
	entry->from.address = entry->to.address = 0;
	const char *target = start_of_end(text, true);
	if (target == text.at)
		return NULL;
	start = start_of_end((struct piece){ text.at, target - 1 }, false);
	return parse_end((struct piece){ start, target - 1 }, &entry->from) &&
			       parse_end((struct piece){ target, text.end }, &entry->to)
		       ? start
		       : NULL;
}

static void copy_symbol(const struct spot *named, struct spot *spot)
{
	spot->symbol = named->symbol;
	spot->offset = named->offset;
	spot->has_offset = named->has_offset;
}

/* With both brstack and brstacksym, the line has each branch twice. */
static void join_lists(branch_entry_vector *entries)
{
	size_t half = entries->count / 2;
	if (!half || entries->count % 2 || !entries->items[half - 1].from.has_address ||
	    entries->items[half].from.has_address)
		return;
	for (size_t i = 0; i < half; i++) {
		copy_symbol(&entries->items[half + i].from, &entries->items[i].from);
		copy_symbol(&entries->items[half + i].to, &entries->items[i].to);
	}
	entries->count = half;
}

static size_t count_words(struct piece text)
{
	size_t count = 0;
	while (piece_size(piece_take_word(&text)))
		count++;
	return count;
}

/* Counts the remains of entries in a text that has no whole one. Returns where they start. */
static const char *skip_remains(struct piece text, struct script_line *line)
{
	for (struct piece word; piece_size(word = piece_take_word(&text));) {
		struct piece rest = word;
		if (piece_take(&rest, "0x") && piece_find(rest, "/0")) {
			line->bad_branches += 1 + count_words(text);
			return word.at;
		}
	}
	return text.end;
}

struct piece branch_entries_take(struct piece text, struct script_line *line)
{
	line->branches.count = line->bad_branches = 0;
	struct piece before = text, rest = text;
	const char *unread = text.at;
	while (piece_size(rest) && (rest.at = memchr(rest.at, '/', piece_size(rest)))) {
		struct branch_entry entry;
		entry.more_fields = (struct piece){ 0 };
		const char *flags = rest.at;
		if (!take_flags(&rest, &entry)) {
			rest.at++;
			continue;
		}
		entry.from = entry.to = (struct spot){ 0 };
		const char *start = parse_ends((struct piece){ unread, flags }, &entry);
		const char *stop = start ? start : flags;
		if (unread != text.at)
			line->bad_branches += count_words((struct piece){ unread, stop });
		else
			before.end = skip_remains((struct piece){ unread, stop }, line);
		if (start)
			vector_push(&line->branches, entry);
		else
			line->bad_branches += !line->bad_branches;
		unread = rest.at;
	}
	if (unread == text.at)
		before.end = skip_remains(text, line);
	else
		line->bad_branches += count_words((struct piece){ unread, text.end });
	join_lists(&line->branches);
	return before;
}
