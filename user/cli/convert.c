#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "formats/perfetto/recompress.h"

struct convert_settings {
	const char *output_path;
	enum compression compression;
};

static struct error *set_output(void *settings, const char *value)
{
	((struct convert_settings *)settings)->output_path = value;
	return strcmp(value, "-") != 0 ? NULL : error_create("the output must be a file");
}

static struct error *set_compression(void *settings, const char *value)
{
	return options_parse_compression(value,
					 &((struct convert_settings *)settings)->compression);
}

static struct error *check_format(void *settings, const char *value)
{
	(void)settings;
	return options_choose(value, (const char *const[]){ "pftrace" }, 1, &(int){ 0 });
}

static const struct option_spec options[] = {
	{ .help = "Options:" },
	{ "output", 'o', "FILE", "the file to write", set_output },
	{ "compress", 0, "KIND", COMPRESSION_HELP, set_compression },
	{ "to", 0, "FORMAT", "pftrace (default)", check_format },
};

static const struct command_spec spec = {
	"gpuobs convert --help",
	"Rewrites a Perfetto trace with another compression. It needs no root.\n"
	"\n"
	"  gpuobs convert job.pftrace -o old.pftrace --compress deflate\n"
	"\n"
	"Usage: gpuobs convert TRACE -o OUTPUT [OPTIONS]\n",
	options,
	ARRAY_SIZE(options),
};

static bool is_same_file(const char *path, const char *other_path)
{
	struct stat one, other;
	return !stat(path, &one) && !stat(other_path, &other) && one.st_dev == other.st_dev &&
	       one.st_ino == other.st_ino;
}

static struct error *convert(const char *input_path, const struct convert_settings *settings)
{
	if (is_same_file(input_path, settings->output_path))
		return error_create("%s is the input; choose another name with -o",
				    settings->output_path);

	signal(SIGXFSZ, SIG_IGN);
	struct output_file *output;
	uint64_t cut_bytes = 0;
	struct error *err = output_file_create(settings->output_path, &output);
	if (!err)
		err = recompress_trace(input_path, output, settings->compression, &cut_bytes);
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

	struct error *err = convert(input_path, &settings);
	if (!err)
		return EXIT_DONE;
	log_error(err);
	return EXIT_FAILED;
}
