#include "convert/conversion.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "convert/merge.h"
#include "formats/perfetto/recompress.h"

static bool look_at(const char *path, int standard_fd, struct stat *status_out)
{
	return !(strcmp(path, "-") != 0 ? stat(path, status_out) : fstat(standard_fd, status_out));
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static struct error *check_paths(const struct conversion *conversion)
{
	const char *output_path = conversion->destination.path;
	struct stat output;
	/* One socket or terminal can be both ends. */
	bool has_output = look_at(output_path, STDOUT_FILENO, &output) && S_ISREG(output.st_mode);
	AUTO_FREE struct stat *inputs = must_calloc(conversion->path_count, sizeof(*inputs));
	for (size_t i = 0; i < conversion->path_count; i++) {
		const char *path = conversion->paths[i];
		if (!look_at(path, STDIN_FILENO, &inputs[i]))
			return error_errno(errno, "cannot read %s", path);
		if (has_output && is_same_file(&inputs[i], &output))
			return error_create("%s is the input; choose another name with -o",
					    strcmp(output_path, "-") != 0 ? output_path
									  : "standard output");
		for (size_t earlier = 0; earlier < i; earlier++) {
			if (is_same_file(&inputs[earlier], &inputs[i]))
				return error_create("%s is given twice", path);
		}
	}
	return NULL;
}

/* Packet for packet, so that nothing is lost, also of another tool's trace. */
static struct error *recompress(const struct conversion *conversion, struct source *source,
				struct destination *destination)
{
	struct error *err =
		recompress_trace(source->input, destination_file(destination),
				 conversion->destination.compression, &source->reading.cut_bytes);
	if (!err)
		source_warn_of_cut(source);
	return err;
}

static struct error *convert_one(const struct conversion *conversion,
				 struct destination *destination)
{
	struct source source;
	struct error *err = source_open(conversion->paths[0], &source);
	if (!err && source.format == INPUT_PFTRACE &&
	    conversion->destination.format == OUTPUT_PFTRACE) {
		err = recompress(conversion, &source, destination);
	} else if (!err) {
		struct sink sink = destination_sink(destination, input_name(source.input));
		err = source_play_strictly(&source, &sink);
	}
	if (!err)
		err = destination_finish(destination);
	source_deinit(&source);
	return err;
}

static struct error *convert_pieces(const struct conversion *conversion,
				    struct destination *destination)
{
	/* Each input may wait in a file without a name. */
	file_allow_most_open();
	struct plan plan = { 0 };
	struct error *err = NULL;
	for (size_t i = 0; !err && i < conversion->path_count; i++) {
		struct source source;
		if (!(err = source_open(conversion->paths[i], &source)))
			err = pieces_add(&plan.pieces, &source, conversion->paths[i]);
		source_deinit(&source);
	}
	if (!err)
		err = plan_make(&plan, conversion->has_range
					       ? conversion->range
					       : (struct time_range){ 0, UINT64_MAX });
	if (!err) {
		struct sink sink = destination_sink(
			destination, conversion->has_range ? "the range" : "the merge");
		err = merge_play(&plan, &sink);
	}
	plan_deinit(&plan);
	return err ? err : destination_finish(destination);
}

struct error *conversion_run(const struct conversion *conversion)
{
	signal(SIGXFSZ, SIG_IGN);
	struct destination *destination = NULL;
	struct error *err = check_paths(conversion);
	if (!err)
		err = destination_create(&conversion->destination, &destination);
	if (!err)
		err = conversion->path_count == 1 && !conversion->has_range
			      ? convert_one(conversion, destination)
			      : convert_pieces(conversion, destination);
	destination_destroy(destination);
	return err;
}
