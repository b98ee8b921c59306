#include "convert/source.h"

#include <inttypes.h>

#include "base/log.h"
#include "formats/kineto/reader.h"
#include "formats/perf_script/reader.h"

struct error *source_open(const char *path, struct source *source_out)
{
	*source_out = (struct source){ 0 };
	struct error *err = input_open(path, &source_out->input);
	return err ? err : recognise(source_out->input, &source_out->format);
}

void source_deinit(struct source *source)
{
	input_close(source->input);
	source->input = NULL;
}

static struct error *play_kineto(struct input *input, const struct sink *sink)
{
	struct kineto_trace *trace;
	struct error *err = kineto_trace_load(input, &trace);
	if (err)
		return err;
	err = kineto_trace_play(trace, sink);
	kineto_trace_destroy(trace);
	return err;
}

static struct error *play_format(struct source *source, const struct sink *sink)
{
	switch (source->format) {
	case INPUT_PFTRACE:
		return trace_reader_read_input(source->input, sink, &source->reading);
	case INPUT_KINETO:
		return play_kineto(source->input, sink);
	case INPUT_PERF_SCRIPT:
		return perf_script_read(source->input, sink);
	case INPUT_OWN_JSON:
		break;
	}
	return error_create("%s is JSON, but has no \"traceEvents\"; that of `gpuobs stuck` is for "
			    "`gpuobs report`",
			    input_name(source->input));
}

struct error *source_play(struct source *source, const struct sink *sink)
{
	struct error *err = play_format(source, sink);
	input_conclude_warnings(source->input);
	return err;
}

void source_warn_of_cut(const struct source *source)
{
	if (input_early_end(source->input))
		log_warning("%s; what came before is kept", input_early_end(source->input));
	else if (source->reading.cut_bytes)
		log_warning("%s is cut short: its last %" PRIu64
			    " bytes are no whole packet, and are left out",
			    input_name(source->input), source->reading.cut_bytes);
	else if (source->reading.lacks_end)
		log_warning("%s is cut short: it lacks the recording's end",
			    input_name(source->input));
}

struct error *source_play_strictly(struct source *source, const struct sink *sink)
{
	struct error *err = source_play(source, sink);
	int code = input_read_error(source->input);
	if (!err && code)
		err = error_errno(code, "cannot read %s", input_name(source->input));
	if (!err && source->reading.damage)
		err = error_create("%s", source->reading.damage);
	if (!err)
		source_warn_of_cut(source);
	return err;
}
