/* With a path as its argument, it only writes a trace there. A second argument names a scene. */
#include "formats/perfetto/trace_reader.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/perfetto/trace_writer.h"
#include "state_scenes.h"
#include "trace_events.h"
#include "trace_lines.h"
#include "unit.h"

static char path[] = "/tmp/gpuobs-trace-reader-XXXXXX";

struct lines {
	byte_vector text;
	uint64_t kinds;
	size_t count;
	struct trace_writer *writer; /* Or NULL. */
	size_t flush_every;
};

static void add_line(void *state, const struct event *event)
{
	struct lines *lines = state;
	say_event(&lines->text, event);
	lines->kinds |= 1ULL << event->kind;
	lines->count++;
	if (lines->writer)
		trace_writer_add(lines->writer, event);
	if (lines->flush_every && lines->count % lines->flush_every == 0)
		trace_writer_flush(lines->writer);
}

static struct lines write_trace(const char *name, enum compression compression, size_t flush_every,
				void (*emit)(const struct sink *sink))
{
	struct output_file *file;
	struct lines lines = { .flush_every = flush_every };
	assert_null(output_file_create(name, &file));
	assert_null(trace_writer_create(file, compression, UINT64_MAX, &lines.writer));
	first_ns = clock_now_ns();
	emit(&(struct sink){ add_line, &lines });
	assert_null(trace_writer_finish(lines.writer, &(uint64_t){ 0 }));
	assert_null(output_file_publish(file));
	trace_writer_destroy(lines.writer);
	output_file_destroy(file);
	vector_push(&lines.text, '\0');
	return lines;
}

/* Without text if the file is refused. */
static struct lines read_trace(const char *name, struct trace_reading *reading)
{
	struct lines lines = { 0 };
	struct error *err = trace_reader_read(name, &(struct sink){ add_line, &lines }, reading);
	if (err) {
		assert_int_equal(lines.count, 0);
		assert_null(strchr(err->message, '\n'));
		error_destroy(err);
		return lines;
	}
	assert_true(lines.kinds >> EVENT_START & lines.kinds >> EVENT_END & 1);
	vector_push(&lines.text, '\0');
	return lines;
}

static struct lines read_bytes(const char *bytes, size_t size, struct trace_reading *reading)
{
	AUTO_CLOSE int fd = memfd_create("trace", 0);
	assert_true(file_write_all(fd, bytes, size));
	return read_trace(file_path_of(fd).text, reading);
}

static void assert_same_lines(const char *read, const char *written)
{
	while (*read || *written) {
		AUTO_FREE char *one = strndup(read, strcspn(read, "\n") + 1);
		AUTO_FREE char *other = strndup(written, strcspn(written, "\n") + 1);
		assert_string_equal(one, other);
		read += strlen(one);
		written += strlen(other);
	}
}

static void every_kind_of_event_comes_back(void **state)
{
	for (int compression = 0; compression <= COMPRESSION_NONE; compression++) {
		struct trace_reading reading;
		struct lines written = write_trace(path, compression, 0, emit_every_kind);
		struct lines read = read_trace(path, &reading);
		assert_int_equal(written.kinds, ((2ULL << EVENT_END) - 1) | 1ULL << EVENT_WARNING);
		assert_same_lines(read.text.items, written.text.items);
		assert_false(reading.cut_bytes || reading.lacks_end || reading.lacks_start ||
			     reading.damage);
		vector_deinit(&written.text);
		vector_deinit(&read.text);
	}
}

static void a_trace_cut_anywhere_gives_what_came_before(void **state)
{
	for (int compression = 0; compression <= COMPRESSION_NONE;
	     compression += COMPRESSION_NONE) {
		free(write_trace(path, compression, 20, emit_every_kind).text.items);
		size_t size, last_count = 0, between_packets = 0;
		AUTO_FREE char *bytes = file_read_all(path, 1 << 20, &size);
		struct trace_reading reading;
		struct lines whole = read_trace(path, &reading);
		for (size_t cut = 0; cut < size; cut++) {
			struct lines read = read_bytes(bytes, cut, &reading);
			assert_true(read.count >= last_count && read.count <= whole.count);
			last_count = read.count;
			if (read.count) {
				assert_true(reading.lacks_end && !reading.damage);
				between_packets += !reading.cut_bytes;
			}
			if (read.count > 2) {
				const char *end =
					memrchr(read.text.items, '\n', read.text.count - 2);
				assert_memory_equal(read.text.items, whole.text.items,
						    end - read.text.items);
			}
			vector_deinit(&read.text);
		}
		assert_true(between_packets >= 3 && last_count > whole.count / 2);
		vector_deinit(&whole.text);
	}
}

static void a_damaged_trace_is_read_up_to_the_damage_or_refused(void **state)
{
	/* For a sanitized build, 264 tries every value. */
	const char *wanted = getenv("DAMAGE_ROUNDS");
	int rounds = wanted ? (int)strtol(wanted, NULL, 10) : 1;
	size_t damaged = 0, refused = 0;
	for (int compression = 0; compression <= COMPRESSION_NONE;
	     compression += COMPRESSION_NONE) {
		free(write_trace(path, compression, 20, emit_every_kind).text.items);
		size_t size;
		AUTO_FREE char *bytes = file_read_all(path, 1 << 20, &size);
		for (size_t at = 0; at < size; at++) {
			char right = bytes[at];
			for (int round = 0; round < rounds; round++) {
				bytes[at] =
					(char)(round < 8 ? right ^ 1 << (at + round) % 8 : round);
				struct trace_reading reading;
				struct lines read = read_bytes(bytes, size, &reading);
				refused += !read.count;
				damaged += read.count > 2 && reading.damage;
				vector_deinit(&read.text);
			}
			bytes[at] = right;
		}
	}
	assert_true(damaged > 1000 && refused > 10);
}

static void emit_late_start(const struct sink *sink)
{
	EMIT(EVENT_DEVICE, 0, device, device_info, 0, "early", "", "", "");
	EMIT(EVENT_START, 1, start, recording_start, "node-7");
	trace_writer_add_warning(((struct lines *)sink->state)->writer, MS(2), "the disk is full");
	trace_writer_add_warning(((struct lines *)sink->state)->writer, MS(3), "the disk is full");
}

static void the_start_comes_first_and_warnings_apart(void **state)
{
	free(write_trace(path, COMPRESSION_ZSTD, 1, emit_late_start).text.items);
	struct trace_reading reading;
	AUTO_FREE char *text = read_trace(path, &reading).text.items;
	assert_true(strstr(text, "node-7") && strstr(text, "node-7") < strstr(text, "early"));
	assert_int_equal(reading.warning_count, 1);
	assert_string_equal(reading.warnings[0], "the disk is full");
}

static void emit_many_names(const struct sink *sink)
{
	EMIT(EVENT_START, 0, start, recording_start, "");
	EMIT(EVENT_THREAD, 0, thread, thread_info, PID, MAIN, "main", "python");
	for (int i = 0; i < 140000; i++) {
		AUTO_FREE char *label = must_format("step %d", i);
		EMIT(EVENT_CALL_INSTANT, i, call, call, PID, MAIN, MS(i), CATEGORY_RANGE,
		     "nvtxMarkA", "nvtx", .label = label);
	}
	sink_emit(sink, (struct event){ EVENT_END, MS(140000) });
}

static void a_sequence_may_start_afresh(void **state)
{
	AUTO_FREE char *written =
		write_trace(path, COMPRESSION_NONE, 1000, emit_many_names).text.items;
	AUTO_FREE char *read = read_trace(path, &(struct trace_reading){ 0 }).text.items;
	assert_same_lines(read, written);
}

static void released_traces_get_a_start_and_an_end(void **state)
{
	struct trace_reading reading;
	struct lines read = read_trace("tests/data/format-1.pftrace", &reading);
	assert_true(read.kinds >> EVENT_CALL_BEGIN & 1);
	assert_true(reading.lacks_start && !reading.lacks_end && !reading.damage);
	vector_deinit(&read.text);
	read = read_trace("tests/data/format-1-host.pftrace", &reading);
	assert_true(read.kinds >> EVENT_OFF_CPU & read.kinds >> EVENT_CPU_SAMPLE & 1);
	assert_false(reading.lacks_start || reading.lacks_end || reading.damage);
	vector_deinit(&read.text);
}

static void what_is_no_trace_is_refused(void **state)
{
	struct trace_reading reading;
	assert_int_equal(read_trace("tests", &reading).count, 0);
	assert_int_equal(read_trace("README.md", &reading).count, 0);
	assert_int_equal(read_trace("/dev/zero", &reading).count, 0);
	assert_int_equal(read_bytes("\n\x02P\x01", 4, &reading).count, 0);
}

static void write_scene(const char *name, const char *scene)
{
	static const struct {
		const char *name;
		void (*emit)(const struct sink *sink);
		size_t flush_every;
	} scenes[] = {
		{ "", emit_every_kind },	 { "execs", emit_execs },
		{ "crowd", emit_crowd, 1001 },	 { "pieces", emit_pieces, 500 },
		{ "inputs", emit_inputs, 1001 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(scenes); i++) {
		if (!strcmp(scene, scenes[i].name))
			free(write_trace(name, COMPRESSION_ZSTD, scenes[i].flush_every,
					 scenes[i].emit)
				     .text.items);
	}
}

int main(int count, char **arguments)
{
	if (count > 1) {
		write_scene(arguments[1], count > 2 ? arguments[2] : "");
		return 0;
	}
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_kind_of_event_comes_back),
		cmocka_unit_test(a_trace_cut_anywhere_gives_what_came_before),
		cmocka_unit_test(a_damaged_trace_is_read_up_to_the_damage_or_refused),
		cmocka_unit_test(the_start_comes_first_and_warnings_apart),
		cmocka_unit_test(a_sequence_may_start_afresh),
		cmocka_unit_test(released_traces_get_a_start_and_an_end),
		cmocka_unit_test(what_is_no_trace_is_refused),
	};
	close(mkstemp(path));
	int failures = cmocka_run_group_tests(tests, NULL, NULL);
	unlink(path);
	return failures;
}
