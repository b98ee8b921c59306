#include "formats/perf_script/writer.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "formats/perf_script/lines.h"
#include "formats/perf_script/placement.h"

enum { MAX_KNOWN_MAPPINGS = 1 << 18 };

struct script_writer {
	struct output *output;
	struct placement placement;
	struct hashmap shifts; /* By a mapping's hash. */
	byte_vector text, line;
	/* The last sample, which is held back until its count is known. */
	byte_vector held;
	uint64_t held_count;
	uint64_t samples, with_branches, with_callers, without_addresses, nameless_branches;
};

static void append(byte_vector *text, const char *more)
{
	vector_append(text, more, strlen(more));
}

/* printf would take most of the time. */
static void append_number(byte_vector *text, uint64_t number, unsigned int base, size_t width)
{
	char digits[24], *end = digits + sizeof(digits), *at = end;
	do {
		*--at = "0123456789abcdef"[number % base];
	} while (number /= base);
	while ((size_t)(end - at) < width)
		*--at = ' ';
	vector_append(text, at, (size_t)(end - at));
}

static void write_held(struct script_writer *writer)
{
	if (!writer->held_count)
		return;
	/* As in perf, a blank line goes before each stack. */
	writer->line.count = 0;
	if (*writer->held.items == '\t')
		vector_push(&writer->line, '\n');
	if (writer->held_count > 1)
		text_append_format(&writer->line, "%" PRIu64 "\n", writer->held_count);
	vector_append(&writer->line, writer->held.items, writer->held.count);
	output_write(writer->output, writer->line.items, writer->line.count);
	writer->held_count = 0;
}

static void append_identity(byte_vector *line, const struct process_mapping *listed)
{
	const struct code_mapping *mapping = listed->mapping;
	if (listed->file_identity && *listed->file_identity) {
		text_append_format(line, " %s", listed->file_identity);
	} else if (mapping->build_id_size) {
		append(line, " <");
		for (size_t i = 0; i < mapping->build_id_size; i++)
			text_append_format(line, "%02x", mapping->build_id[i]);
		append(line, ">");
	} else {
		append(line, " 00:00 0 0");
	}
}

static void write_mapping(struct script_writer *writer, const struct process_mapping *listed,
			  uint64_t shift)
{
	write_held(writer);
	const struct code_mapping *mapping = listed->mapping;
	/* llvm-profgen reads only the second form, and stops at a negative pid in it. */
	bool is_second_form = listed->pid >= 0;
	const char *protection = strlen(listed->protection) > 1 || !is_second_form
					 ? listed->protection
				 : *listed->protection == 'x' ? "r-xp"
							      : "r--p";
	byte_vector *line = &writer->line;
	line->count = 0;
	text_append_format(
		line, "PERF_RECORD_MMAP%s %d/%d: [0x%" PRIx64 "(0x%" PRIx64 ") @ %#" PRIx64,
		is_second_form ? "2" : "", listed->pid, listed->tid, mapping->start + shift,
		mapping->end - mapping->start, mapping->file_offset);
	if (is_second_form)
		append_identity(line, listed);
	text_append_format(line, "]: %s %s", protection, mapping->path);
	vector_for_each(character, line) {
		if (*character == '\n')
			*character = '?';
	}
	vector_push(line, '\n');
	output_write(writer->output, line->items, line->count);
}

static void add_mapping(struct script_writer *writer, const struct process_mapping *listed)
{
	bool is_new;
	bool is_code = strchr(listed->protection, 'x') || listed->pid < 0;
	write_mapping(
		writer, listed,
		is_code ? placement_shift(&writer->placement, listed->pid, listed->mapping, &is_new)
			: 0);
}

/* Writes the frame's mapping if that is new. Accepts NULL. */
static uint64_t shift_of(struct script_writer *writer, int pid, const struct frame *frame)
{
	if (!frame || frame->mapping->end <= UNPLACED_END)
		return 0;
	const uint64_t *known = hashmap_get(&writer->shifts, frame->mapping->hash);
	if (known)
		return *known;
	if (writer->shifts.count == MAX_KNOWN_MAPPINGS)
		hashmap_free_all(&writer->shifts);
	bool is_new;
	uint64_t *shift = NEW(uint64_t);
	*shift = placement_shift(&writer->placement, pid, frame->mapping, &is_new);
	hashmap_put(&writer->shifts, frame->mapping->hash, shift);
	if (is_new)
		write_mapping(writer,
			      &(struct process_mapping){ pid, pid, frame->mapping, NULL, "r-xp" },
			      *shift);
	return *shift;
}

static void append_address(struct script_writer *writer, const struct cpu_sample *sample,
			   uint64_t address)
{
	append(&writer->text, sample->lacks_callers ? " " : "\t");
	append_number(&writer->text, address, 16, ADDRESS_WIDTH);
	append(&writer->text, sample->lacks_callers ? "" : "\n");
}

static void append_frames(struct script_writer *writer, const struct cpu_sample *sample)
{
	const struct stack *chain = sample->chain;
	for (size_t i = 0; chain && i < chain->depth; i++)
		append_address(writer, sample,
			       frame_address(chain->frames[i]) +
				       shift_of(writer, sample->pid, chain->frames[i]));
	if (chain && chain->depth) {
		writer->with_callers += !sample->lacks_callers;
		return;
	}
	/* An earlier gpuobs kept no chain, and only the stack has the branches' mappings. */
	for (size_t i = 0; sample->stack && i < sample->stack->depth; i++)
		shift_of(writer, sample->pid, sample->stack->frames[i]);
	/* llvm-profgen wants all samples of one form, and takes this for the leaf anyway. */
	const struct branch *latest = sample->branches;
	if (sample->branch_count && !sample->lacks_callers)
		append_address(writer, sample,
			       latest->to + shift_of(writer, sample->pid, latest->to_frame));
}

static void append_branch(struct script_writer *writer, int pid, const struct branch *branch)
{
	byte_vector *text = &writer->text;
	append(text, " 0x");
	append_number(text, branch->from + shift_of(writer, pid, branch->from_frame), 16, 0);
	append(text, "/0x");
	append_number(text, branch->to + shift_of(writer, pid, branch->to_frame), 16, 0);
	append(text, branch->is_mispredicted ? "/M" : branch->is_predicted ? "/P" : "/-");
	append(text, branch->is_not_taken ? "N" : "");
	append(text, branch->is_in_transaction ? "/X" : "/-");
	append(text, branch->is_abort ? "/A/" : "/-/");
	append_number(text, branch->cycles, 10, 0);
	append(text, branch->more_fields ? branch->more_fields : "");
	append(text, " ");
}

static void add_sample(struct script_writer *writer, const struct cpu_sample *sample)
{
	byte_vector *text = &writer->text;
	text->count = 0;
	writer->samples++;
	append_frames(writer, sample);
	size_t frame_bytes = text->count;
	for (size_t i = 0; i < sample->branch_count; i++) {
		const struct branch *branch = &sample->branches[i];
		if (!branch->from && !branch->to && (branch->from_frame || branch->to_frame))
			writer->nameless_branches++;
		else
			append_branch(writer, sample->pid, branch);
	}
	writer->with_branches += text->count > frame_bytes;
	if (!text->count) {
		writer->without_addresses++;
		return;
	}
	text->count -= text->count > frame_bytes;
	vector_push(text, '\n');
	if (!sample->is_repeat || writer->held.count != text->count ||
	    memcmp(writer->held.items, text->items, text->count) != 0) {
		write_held(writer);
		writer->held.count = 0;
		vector_append(&writer->held, text->items, text->count);
	}
	writer->held_count++;
}

static void consume(void *state, const struct event *event)
{
	if (event->kind == EVENT_MAPPING)
		add_mapping(state, event->mapped);
	else if (event->kind == EVENT_CPU_SAMPLE)
		add_sample(state, event->cpu_sample);
}

static struct error *finish(void *state)
{
	struct script_writer *writer = state;
	write_held(writer);
	if (!writer->samples)
		return error_create(
			"there are no CPU samples to write as a perf script; record with "
			"--cpu-sample HZ --lbr");
	if (writer->without_addresses == writer->samples)
		return error_create("no sample has addresses to write: they are from an earlier "
				    "gpuobs, or from perf script without the field ip");
	if (!writer->with_branches)
		log_warning("no sample has branch records, without which llvm-profgen makes no "
			    "profile; record with --lbr or perf record -b, on a processor that has "
			    "them");
	else if (!writer->with_callers)
		log_warning("no sample has a call stack, so llvm-profgen's profile will have no "
			    "contexts");
	if (writer->without_addresses)
		log_warning("left out %s sample%s without any address",
			    units_count(writer->without_addresses).text,
			    plural(writer->without_addresses));
	if (writer->nameless_branches)
		log_warning("left out %s branch record%s with symbols in place of addresses; give "
			    "perf script the field brstack",
			    units_count(writer->nameless_branches).text,
			    plural(writer->nameless_branches));
	if (writer->placement.shared_name)
		log_warning("several files are named %s, which llvm-profgen cannot tell apart; to "
			    "profile one of them, remove the others' mapping lines",
			    writer->placement.shared_name);
	return NULL;
}

static void destroy(void *state)
{
	struct script_writer *writer = state;
	placement_deinit(&writer->placement);
	hashmap_free_all(&writer->shifts);
	vector_deinit(&writer->text);
	vector_deinit(&writer->line);
	vector_deinit(&writer->held);
	free(writer);
}

struct format_writer perf_script_writer_create(struct output *output)
{
	struct script_writer *writer = NEW(struct script_writer);
	writer->output = output;
	return (struct format_writer){ { consume, writer }, finish, destroy };
}
