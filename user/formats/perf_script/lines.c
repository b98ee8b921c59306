/*
 * The fields have no names, and any may be missing. They come in one order:
 *   comm pid/tid [cpu] misc time: period event: text address symbol (module) registers branches
 *   instruction physical_address page_sizes
 * The time, the CPU and pid/tid are known by their looks, and the rest by their places and widths.
 */
#include "formats/perf_script/lines.h"

#include "base/clock.h"

enum {
	MAX_HEADING_WORDS = 16,
	MAX_COMM_BYTES = 15,
	TID_WIDTH = 5,
	SECONDS_WIDTH = 5,
	PERIOD_WIDTH = 10,
	/* A comm may end in a small number, too. */
	MIN_BARE_TID_DIGITS = 3,
};

/* So that times stay under 2^62 ns. */
#define MAX_SECONDS 4600000000ULL

struct word {
	struct piece text;
	size_t width; /* With the blanks before it. */
};

static struct word take_word(struct piece *rest)
{
	const char *start = rest->at;
	struct piece text = piece_take_word(rest);
	return (struct word){ text, (size_t)(text.end - start) };
}

bool take_seconds(struct piece *text, uint64_t *ns_out)
{
	uint64_t seconds;
	if (!piece_take_number(text, 10, &seconds) || seconds > MAX_SECONDS ||
	    !piece_take(text, "."))
		return false;
	const char *digits = text->at;
	uint64_t ns = seconds * NS_PER_S, unit_ns = NS_PER_S;
	for (; text->at < text->end && digit_value(*text->at) < 10; text->at++)
		ns += digit_value(*text->at) * (unit_ns /= 10);
	*ns_out = ns;
	return text->at > digits;
}

static bool is_time(struct piece word, struct heading *heading)
{
	uint64_t ns;
	if (!take_seconds(&word, &ns) || !piece_is(word, ":"))
		return false;
	heading->time_ns = ns;
	return heading->has_time = true;
}

static bool is_cpu(struct piece word, struct heading *heading)
{
	int cpu;
	if (!piece_take(&word, "[") || !piece_take_id(&word, &cpu) || !piece_is(word, "]"))
		return false;
	heading->cpu = cpu;
	return true;
}

static bool is_pid_and_tid(struct piece word, struct heading *heading)
{
	int pid, tid;
	if (!piece_take_id(&word, &pid) || !piece_take(&word, "/") || !piece_take_id(&word, &tid) ||
	    piece_size(word))
		return false;
	heading->pid = pid;
	heading->tid = tid;
	return true;
}

static bool is_id(struct piece word, int *id_out)
{
	int id;
	if (!piece_take_id(&word, &id) || piece_size(word))
		return false;
	*id_out = id;
	return true;
}

static bool is_decimal(struct piece word, uint64_t *number_out)
{
	return piece_take_number(&word, 10, number_out) && !piece_size(word);
}

static bool is_hex(struct piece word, uint64_t *number_out)
{
	return piece_take_hex(&word, number_out) && !piece_size(word);
}

static bool is_padded_address(struct word word)
{
	uint64_t address;
	return word.width > ADDRESS_WIDTH && is_hex(word.text, &address);
}

static bool is_unmistakable(struct piece word)
{
	struct heading ignored;
	return is_time(word, &ignored) || is_cpu(word, &ignored) || is_pid_and_tid(word, &ignored);
}

struct words {
	struct word items[MAX_HEADING_WORDS];
	size_t count;
	size_t sure_count; /* Up to the last that is unmistakable. */
	struct piece event;
};

/* Takes what stands before the address, up to the event's name. */
static void take_heading_words(struct piece *rest, struct words *words)
{
	for (struct piece next = *rest; words->count < MAX_HEADING_WORDS; *rest = next) {
		struct word word = take_word(&next);
		if (!piece_size(word.text) || (words->count && is_padded_address(word)))
			return;
		bool is_sure = is_unmistakable(word.text);
		if (!is_sure && word.text.end[-1] == ':') {
			/* A comm may have a colon, too. */
			struct piece ahead = next;
			bool is_comm = false;
			for (int i = 0; i < 4 && !words->sure_count; i++)
				is_comm |= is_unmistakable(piece_take_word(&ahead));
			if (!is_comm) {
				words->event = (struct piece){ word.text.at, word.text.end - 1 };
				*rest = next;
				return;
			}
		}
		words->items[words->count++] = word;
		if (is_sure)
			words->sure_count = words->count;
	}
}

static size_t width_of_seconds(struct word time)
{
	return time.width - (size_t)(time.text.end - piece_find(time.text, "."));
}

/* From the right. Whatever is left is the comm. */
static void read_heading(const struct words *words, struct heading *heading)
{
	const struct word *first = words->items, *end = first + words->count;
	heading->event = words->event;
	uint64_t period;
	/* As in text that was copied from a web page. Widths then say nothing. */
	bool is_squeezed = false;
	if (words->sure_count) {
		const struct word *after = first + words->sure_count;
		if (after < end && (after->width > PERIOD_WIDTH || piece_size(words->event)) &&
		    is_decimal(after->text, &period)) {
			heading->period = period;
			is_squeezed = after->width <= PERIOD_WIDTH;
		}
		end = after;
	} else if (end > first && end[-1].width >= PERIOD_WIDTH &&
		   is_decimal(end[-1].text, &period)) {
		heading->period = period;
		end--;
	}
	end -= end > first && is_time(end[-1].text, heading);
	is_squeezed |= heading->has_time && width_of_seconds(*end) <= SECONDS_WIDTH;
	/* The field misc. */
	if (end - first > 1 && piece_size(end[-1].text) <= 3 && is_unmistakable(end[-2].text) &&
	    !is_unmistakable(end[-1].text))
		end--;
	end -= end > first && is_cpu(end[-1].text, heading);
	if (end > first && (is_pid_and_tid(end[-1].text, heading) ||
			    ((is_squeezed || end[-1].width >= TID_WIDTH ||
			      piece_size(end[-1].text) >= MIN_BARE_TID_DIGITS) &&
			     is_id(end[-1].text, &heading->tid))))
		end--;
	if (end > first)
		heading->comm = (struct piece){ first->text.at, end[-1].text.end };
}

/* A tracepoint's text, or the field addr, may come first. */
static void read_spot(struct piece text, struct spot *spot)
{
	struct piece rest = text, names = { 0 };
	for (struct word word; piece_size((word = take_word(&rest)).text);) {
		if (is_padded_address(word)) {
			spot->has_address = is_hex(word.text, &spot->address);
			names = rest;
		}
	}
	if (!spot->has_address) {
		names = text;
		uint64_t address;
		struct piece word = piece_take_word(&names);
		/* Only a tracepoint's text, such as a system call's result, has the prefix. */
		if (piece_take(&word, "0x") || !is_hex(word, &address) ||
		    (piece_size(piece_trimmed(names)) && !last_bracket_start(piece_trimmed(names))))
			return;
		*spot = (struct spot){ address, .has_address = true };
	}
	spot_parse_names(names, spot);
}

static bool read_address_line(struct piece text, struct script_line *line)
{
	struct piece names = text;
	struct word first = take_word(&names);
	uint64_t address, number;
	if (!is_hex(first.text, &address))
		return false;
	struct piece ahead = names;
	struct word second = take_word(&ahead);
	/* A comm such as "dd", or a tid. */
	if (is_unmistakable(second.text) || is_decimal(second.text, &number) ||
	    is_padded_address(second))
		return false;
	struct spot spot = { address, .has_address = true };
	spot_parse_names(names, &spot);
	line->has_tab = memchr(text.at, '\t', (size_t)(first.text.at - text.at));
	line->width = first.width;
	if (piece_size(second.text) && first.width <= ADDRESS_WIDTH && !line->has_tab &&
	    !spot.has_offset && !last_bracket_start(piece_trimmed(names)))
		return false;
	line->spot = spot;
	return true;
}

static enum line_kind read_sample_line(struct piece text, struct script_line *line)
{
	if (read_address_line(text, line))
		return LINE_ADDRESS;
	if (spot_parse_source(text, &line->spot))
		return LINE_SOURCE;
	struct words words = { .count = 0 };
	struct piece rest = text;
	take_heading_words(&rest, &words);
	read_heading(&words, &line->heading);
	if (words.sure_count && !piece_size(words.event) && !piece_size(piece_trimmed(rest)) &&
	    words.count > words.sure_count + (line->heading.period != 0))
		rest.at = words.items[words.sure_count + (line->heading.period != 0)].text.at;
	read_spot(rest, &line->spot);
	/* Long names are rare, so they need more proof. */
	if (piece_size(line->heading.comm) > MAX_COMM_BYTES && !line->heading.has_time &&
	    line->heading.tid < 0)
		return LINE_OTHER;
	bool has_padded_address = false;
	for (struct word word; piece_size((word = take_word(&rest)).text);)
		has_padded_address |= is_padded_address(word);
	line->is_doubtful = !line->heading.has_time && !has_padded_address && !line->branches.count;
	/* perf puts a blank after each field. */
	return !line->is_doubtful || words.sure_count || is_blank(text.end[-1]) ? LINE_HEADING
										: LINE_OTHER;
}

static struct piece before_mark(struct piece text, const char *mark)
{
	const char *found = piece_find(text, mark);
	return (struct piece){ text.at, found ? found : text.end };
}

static struct piece last_word(struct piece text)
{
	const char *blank = piece_size(text) ? memrchr(text.at, ' ', piece_size(text)) : NULL;
	return (struct piece){ blank ? blank + 1 : text.end, text.end };
}

static bool is_page_size(struct piece word)
{
	uint64_t size;
	return piece_is(word, "N/A") ||
	       (piece_take_number(&word, 10, &size) &&
		(piece_is(word, "K") || piece_is(word, "M") || piece_is(word, "G")));
}

/* They would pass for a part of the symbol, or for damaged branches. */
static struct piece without_last_fields(struct piece text)
{
	text = before_mark(before_mark(text, " ilen: "), " insn: ");
	for (int i = 0; i < 2 && is_page_size(last_word(text)); i++)
		text.end = last_word(text).at - 1;
	if (piece_size(text) <= ADDRESS_WIDTH || text.end[-ADDRESS_WIDTH - 1] != ')')
		return text;
	struct piece physical = { text.end - ADDRESS_WIDTH, text.end };
	uint64_t address;
	return is_hex(piece_trimmed(physical), &address) ? (struct piece){ text.at, physical.at }
							 : text;
}

/* "|19    total += i;", of the field srccode. */
static bool is_source_code(struct piece text)
{
	uint64_t number;
	return piece_take(&text, "|") && piece_take_number(&text, 10, &number);
}

void script_line_parse(struct piece text, struct script_line *line)
{
	*line = (struct script_line){ .heading = NO_HEADING, .branches = line->branches };
	line->branches.count = 0;
	line->rest = piece_trimmed(text);
	const char *record = piece_find(text, "PERF_RECORD_");
	if (!piece_size(line->rest)) {
		line->kind = LINE_BLANK;
	} else if (piece_take(&line->rest, "#") || piece_take(&line->rest, "//") ||
		   is_source_code(line->rest)) {
		line->kind = LINE_COMMENT;
	} else if (record) {
		struct words words = { .count = 0 };
		take_heading_words(&(struct piece){ text.at, record }, &words);
		read_heading(&words, &line->heading);
		line->rest.at = record;
		line->kind = LINE_RECORD;
	} else {
		text = before_mark(branch_entries_take(without_last_fields(text), line), " ABI:");
		/* After a stack, the other fields fill the line that is otherwise blank. */
		if (piece_size(piece_trimmed(text)))
			line->kind = read_sample_line(text, line);
		else
			line->kind = line->branches.count || line->bad_branches ? LINE_BRANCHES
										: LINE_BLANK;
	}
}
