#include "formats/perfetto/converted_writer.h"

#include "formats/perfetto/foreign_writer.h"

struct converted_writer {
	struct trace_writer *writer;
	struct foreign_writer foreign;
};

static void consume(void *state, const struct event *event)
{
	struct converted_writer *converted = state;
	if (event->kind == EVENT_START)
		trace_writer_put_head(converted->writer, event);
	if (foreign_writer_take(&converted->foreign, event))
		trace_writer_flush_if_due(converted->writer);
	else
		trace_writer_add(converted->writer, event);
}

static struct error *finish(void *state)
{
	struct converted_writer *converted = state;
	return trace_writer_finish(converted->writer, &(uint64_t){ 0 });
}

static void destroy(void *state)
{
	struct converted_writer *converted = state;
	foreign_writer_deinit(&converted->foreign);
	trace_writer_destroy(converted->writer);
	free(converted);
}

struct format_writer converted_writer_create(struct output_file *file, enum compression compression)
{
	struct converted_writer *converted = NEW(struct converted_writer);
	converted->writer = trace_writer_create_headless(file, compression);
	foreign_writer_init(&converted->foreign, converted->writer);
	return (struct format_writer){ { consume, converted }, finish, destroy };
}
