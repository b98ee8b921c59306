#include "convert/pieces.h"

#include "base/text.h"
#include "convert/splitter.h"
#include "formats/perfetto/converted_writer.h"

struct gathering {
	piece_vector *pieces;
	const struct source *source;
	const char *path;
	struct splitter *splitter;
	struct sink sink; /* Of the piece at hand; zeroed after a failure. */
	struct format_writer writer;
	struct error *failure;
};

void piece_destroy(struct piece *piece)
{
	survey_deinit(&piece->survey);
	output_file_destroy(piece->spool);
	free(piece->name);
	free(piece);
}

void pieces_deinit(piece_vector *pieces)
{
	vector_for_each(piece, pieces)
		piece_destroy(*piece);
	vector_deinit(pieces);
}

static void begin_piece(struct gathering *gathering)
{
	const struct source *source = gathering->source;
	const char *part_name = splitter_part_name(gathering->splitter);
	struct piece *piece = NEW(struct piece);
	piece->name = text_valid_utf8(part_name ? part_name : input_name(source->input));
	vector_push(gathering->pieces, piece);
	if (!part_name && source->format == INPUT_PFTRACE && input_can_reopen(source->input)) {
		piece->path = gathering->path;
		gathering->sink = survey_sink(&piece->survey);
	} else if (!(gathering->failure = output_file_create_scratch(&piece->spool))) {
		gathering->writer = converted_writer_create(piece->spool, COMPRESSION_ZSTD);
		gathering->sink = gathering->writer.sink;
	}
}

static void end_piece(struct gathering *gathering)
{
	struct format_writer *writer = &gathering->writer;
	if (writer->finish) {
		gathering->failure = writer->finish(writer->sink.state);
		writer->destroy(writer->sink.state);
	}
	*writer = (struct format_writer){ 0 };
	gathering->sink = (struct sink){ 0 };
}

static void consume(void *state, const struct event *event)
{
	struct gathering *gathering = state;
	if (event->kind == EVENT_START && !gathering->failure)
		begin_piece(gathering);
	if (gathering->sink.consume)
		gathering->sink.consume(gathering->sink.state, event);
	if (event->kind == EVENT_END)
		end_piece(gathering);
}

struct error *pieces_add(piece_vector *pieces, struct source *source, const char *path)
{
	size_t first = pieces->count;
	struct gathering gathering = { pieces, source, path };
	gathering.splitter = splitter_create((struct sink){ consume, &gathering }, false);
	struct sink sink = splitter_sink(gathering.splitter);
	struct error *err = source_play_strictly(source, &sink);
	end_piece(&gathering);
	splitter_destroy(gathering.splitter);
	if (err)
		error_destroy(gathering.failure);
	else
		err = gathering.failure;
	if (pieces->count > first)
		pieces->items[pieces->count - 1]->is_cut_short = source->reading.cut_bytes ||
								 source->reading.lacks_end ||
								 input_early_end(source->input);

	/* The reader gives tracks and spans new ids, and it is those that a survey has to know. */
	for (size_t i = first; !err && i < pieces->count; i++) {
		if (!pieces->items[i]->spool)
			continue;
		sink = survey_sink(&pieces->items[i]->survey);
		err = piece_play(pieces->items[i], &sink);
	}
	return err;
}

struct error *piece_play(const struct piece *piece, const struct sink *sink)
{
	struct input *input;
	struct trace_reading reading;
	struct error *err = piece->spool ? input_open_fd(output_file_read_back(piece->spool),
							 piece->name, &input)
					 : input_open(piece->path, &input);
	if (!err)
		err = trace_reader_read_input(input, sink, &reading);
	if (!err && reading.damage)
		err = error_create("%s", reading.damage);
	input_close(input);
	return err;
}
