#include <inttypes.h>
#include <signal.h>

#include "base/file.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "formats/folded.h"
#include "formats/perfetto/recompress.h"
#include "formats/perfetto/trace_reader.h"

enum format { FORMAT_PFTRACE, FORMAT_FOLDED };

struct convert_settings {
	const char *output_path;
	enum compression compression;
	bool has_compression;
	int format;
};

static struct error *set_output(void *settings, const char *value)
{
	((struct convert_settings *)settings)->output_path = value;
	return strcmp(value, "-") != 0 ? NULL : error_create("the output must be a file");
}

static struct error *set_compression(void *settings, const char *value)
{
	((struct convert_settings *)settings)->has_compression = true;
	return options_parse_compression(value,
					 &((struct convert_settings *)settings)->compression);
}

static struct error *set_format(void *settings, const char *value)
{
	static const char *const names[] = {
		[FORMAT_PFTRACE] = "pftrace", [FORMAT_FOLDED] = "folded"
	};
	return options_choose(value, names, ARRAY_SIZE(names),
			      &((struct convert_settings *)settings)->format);
}

static const struct option_spec options[] = {
	{ .help = "Options:" },
	{ "output", 'o', "FILE", "the file to write", set_output },
	{ "compress", 0, "KIND", COMPRESSION_HELP, set_compression },
	{ "to", 0, "FORMAT",
	  "pftrace (default), or folded: a line for each\nstack, for flame graphs", set_format },
};

static const struct command_spec spec = {
	"gpuobs convert --help",
	"Recompresses a trace, or turns it into folded stacks. It needs no root.\n"
	"\n"
	"  gpuobs convert job.pftrace -o old.pftrace --compress deflate\n"
	"  gpuobs convert job.pftrace -o job.folded --to folded\n"
	"\n"
	"Usage: gpuobs convert TRACE -o OUTPUT [OPTIONS]\n",
	options,
	ARRAY_SIZE(options),
};

struct folding {
	struct folded folded;
	uint64_t calls, lost_calls;
};

static void fold_event(void *state, const struct event *event)
{
	struct folding *folding = state;
	if (event->kind == EVENT_LOSSES)
		folding->lost_calls = event->losses->calls;
	if ((event->kind != EVENT_CALL_BEGIN && event->kind != EVENT_CALL_INSTANT) ||
	    event->call->category >= API_CATEGORY_COUNT)
		return;
	const struct call *call = event->call;
	folding->calls++;
	folded_add(&folding->folded, call->stack,
		   call->kernel	 ? call->kernel->short_name
		   : call->label ? call->label
				 : call->function);
}

static struct error *fold_trace(const char *input_path, struct output_file *output,
				uint64_t *cut_bytes_out)
{
	struct folding folding = { 0 };
	struct trace_reading reading;
	struct error *err =
		trace_reader_read(input_path, &(struct sink){ fold_event, &folding }, &reading);
	if (!err && reading.damage)
		err = error_create("%s", reading.damage);
	if (!err)
		err = folded_write(&folding.folded, output);
	folded_deinit(&folding.folded);
	*cut_bytes_out = reading.cut_bytes;
	if (!err && !folding.calls)
		log_warning("%s has no calls", input_path);
	if (!err && folding.lost_calls)
		log_warning("the counts leave out %s call%s that the recording lost",
			    units_count(folding.lost_calls).text, plural(folding.lost_calls));
	return err;
}

static struct error *convert(const char *input_path, const struct convert_settings *settings)
{
	if (file_is_same(input_path, settings->output_path))
		return error_create("%s is the input; choose another name with -o",
				    settings->output_path);

	signal(SIGXFSZ, SIG_IGN);
	struct output_file *output;
	uint64_t cut_bytes = 0;
	struct input *input = NULL;
	struct error *err = output_file_create(settings->output_path, &output);
	if (!err)
		err = input_open(input_path, &input);
	if (!err)
		err = settings->format == FORMAT_FOLDED
			      ? fold_trace(input_path, output, &cut_bytes)
			      : recompress_trace(input, output, settings->compression, &cut_bytes);
	if (!err)
		err = output_file_publish(output);
	if (!err && cut_bytes)
		log_warning("%s is cut short: its last %" PRIu64
			    " bytes are no whole packet, and are "
			    "left out",
			    input_path, cut_bytes);
	if (!err)
		log_status("wrote %s (%s)", settings->output_path,
			   units_size(output_file_size(output)).text);
	input_close(input);
	output_file_destroy(output);
	return err;
}

int convert_main(char **argv)
{
	struct convert_settings settings = { 0 };
	struct operands operands;
	int status;
	if (!options_parse(&spec, argv, &settings, &operands, &status))
		return status;
	for (char **word = operands.after_dashes; word && *word; word++)
		vector_push(&operands.words, *word);
	const char *input_path = operands.words.count == 1 ? operands.words.items[0] : NULL;
	vector_deinit(&operands.words);
	if (!input_path || !settings.output_path)
		return options_reject(&spec, error_create("give one trace to read, and -o OUTPUT"));
	if (settings.format == FORMAT_FOLDED && settings.has_compression &&
	    settings.compression != COMPRESSION_NONE)
		return options_reject(
			&spec, error_create("folded stacks are plain text; leave out --compress"));

	struct error *err = convert(input_path, &settings);
	if (!err)
		return EXIT_DONE;
	log_error(err);
	return EXIT_FAILED;
}
