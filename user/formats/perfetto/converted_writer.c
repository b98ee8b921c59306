#include "formats/perfetto/converted_writer.h"

#include "formats/perfetto/trace_writer.h"

static void consume(void *writer, const struct event *event)
{
	if (event->kind == EVENT_START)
		trace_writer_put_head(writer, event);
	trace_writer_add(writer, event);
}

static struct error *finish(void *writer)
{
	return trace_writer_finish(writer, &(uint64_t){ 0 });
}

static void destroy(void *writer)
{
	trace_writer_destroy(writer);
}

struct format_writer converted_writer_create(struct output_file *file, enum compression compression)
{
	struct trace_writer *writer = trace_writer_create_headless(file, compression, UINT64_MAX);
	return (struct format_writer){ { consume, writer }, finish, destroy };
}
