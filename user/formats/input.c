#include "formats/input.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/units.h"
#include "formats/progress.h"
#include "formats/unpacking.h"

enum {
	CHUNK_BYTES = 512 << 10,
	CHUNKS = 4,
	/* A file that is smaller is not worth a thread. */
	ALONE_BYTES = 1 << 20,
	SHOWN_WARNINGS = 10,
};

/* An empty one is the last. */
struct chunk {
	size_t size;
	uint64_t position;
	char bytes[CHUNK_BYTES];
};

/* A thread that unpacks while the reader works. */
struct ahead {
	pthread_t thread;
	sem_t vacant, filled;
	_Atomic bool is_unwanted;
	size_t taken_chunks, taken_bytes;
	struct chunk *current;
	struct chunk chunks[CHUNKS];
};

struct input {
	char *name, *early_end;
	int fd, read_error;
	bool has_ended, is_reopenable;
	uint64_t file_bytes; /* 0 for a pipe. */
	uint64_t given_bytes;
	struct unpacking *unpacking; /* It is the thread's while there is one. */
	struct ahead *ahead;
	byte_vector peeked;
	size_t peeked_start;
	text_vector warnings;
	uint64_t unshown_warnings;
};

struct error *input_open_fd(int given_fd, const char *name, struct input **input_out)
{
	*input_out = NULL;
	AUTO_CLOSE int fd = given_fd;
	struct stat status;
	if (fd < 0 || fstat(fd, &status))
		return error_errno(errno, "cannot read %s", name);
	if (S_ISDIR(status.st_mode))
		return error_errno(EISDIR, "cannot read %s", name);
	if (isatty(fd))
		return error_create("%s is a terminal; give a file or a pipe", name);

	struct input *input = NEW(struct input);
	input->name = must_strdup(name);
	input->fd = take_fd(&fd);
	input->file_bytes = S_ISREG(status.st_mode) ? status.st_size : 0;
	input->unpacking = unpacking_create(input->fd);
	*input_out = input;
	return NULL;
}

struct error *input_open(const char *path, struct input **input_out)
{
	if (!strcmp(path, "-"))
		return input_open_fd(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), "standard input",
				     input_out);
	struct error *err =
		input_open_fd(open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC), path, input_out);
	if (*input_out)
		(*input_out)->is_reopenable = (*input_out)->file_bytes;
	return err;
}

static void wait_for(sem_t *semaphore)
{
	while (sem_wait(semaphore))
		continue;
}

static void *unpack_ahead(void *context)
{
	struct input *input = context;
	struct ahead *ahead = input->ahead;
	for (size_t i = 0, size = 1; size; i++) {
		wait_for(&ahead->vacant);
		if (ahead->is_unwanted)
			break;
		struct chunk *chunk = &ahead->chunks[i % CHUNKS];
		size = 0;
		for (size_t got = 1; got && size < CHUNK_BYTES; size += got)
			got = unpacking_read(input->unpacking, chunk->bytes + size,
					     CHUNK_BYTES - size);
		chunk->size = size;
		chunk->position = unpacking_position(input->unpacking);
		sem_post(&ahead->filled);
	}
	return NULL;
}

static void forget_ahead(struct input *input)
{
	sem_destroy(&input->ahead->vacant);
	sem_destroy(&input->ahead->filled);
	free(input->ahead);
	input->ahead = NULL;
}

static void start_ahead(struct input *input)
{
	input->ahead = NEW(struct ahead);
	sem_init(&input->ahead->vacant, 0, CHUNKS);
	sem_init(&input->ahead->filled, 0, 0);
	if (pthread_create(&input->ahead->thread, NULL, unpack_ahead, input))
		forget_ahead(input);
}

static void stop_ahead(struct input *input)
{
	if (!input->ahead)
		return;
	input->ahead->is_unwanted = true;
	sem_post(&input->ahead->vacant);
	pthread_join(input->ahead->thread, NULL);
	forget_ahead(input);
}

static size_t take_ahead(struct ahead *ahead, char *buffer, size_t size)
{
	if (!ahead->current || ahead->taken_bytes == ahead->current->size) {
		if (ahead->current)
			sem_post(&ahead->vacant);
		wait_for(&ahead->filled);
		ahead->current = &ahead->chunks[ahead->taken_chunks++ % CHUNKS];
		ahead->taken_bytes = 0;
	}
	size = MIN(size, ahead->current->size - ahead->taken_bytes);
	memcpy(buffer, ahead->current->bytes + ahead->taken_bytes, size);
	ahead->taken_bytes += size;
	return size;
}

/* Frees all that reading takes, since many inputs may wait for their turn. */
static void end_reading(struct input *input)
{
	if (input->has_ended)
		return;
	stop_ahead(input);
	const char *problem = unpacking_problem(input->unpacking);
	input->early_end = problem ? must_format("%s %s", input->name, problem) : NULL;
	input->read_error = unpacking_read_error(input->unpacking);
	unpacking_destroy(input->unpacking);
	close_indirect(&input->fd);
	input->has_ended = true;
}

void input_close(struct input *input)
{
	if (!input)
		return;
	end_reading(input);
	vector_deinit(&input->peeked);
	text_vector_deinit(&input->warnings);
	free(input->early_end);
	free(input->name);
	free(input);
}

const char *input_name(const struct input *input)
{
	return input->name;
}

static size_t fetch(struct input *input, char *buffer, size_t size)
{
	if (input->has_ended || !size)
		return 0;
	size_t got = input->ahead ? take_ahead(input->ahead, buffer, size)
				  : unpacking_read(input->unpacking, buffer, size);
	if (!got) {
		end_reading(input);
		return 0;
	}
	progress_show("reading", input->name,
		      input->ahead ? input->ahead->current->position
				   : unpacking_position(input->unpacking),
		      input->file_bytes);
	bool was_small = input->given_bytes < ALONE_BYTES;
	input->given_bytes += got;
	/* A thread that waits for a pipe could not be stopped. */
	if (was_small && input->given_bytes >= ALONE_BYTES && input->file_bytes &&
	    unpacking_is_packed(input->unpacking))
		start_ahead(input);
	return got;
}

const char *input_peek(struct input *input, size_t wanted, size_t *size_out)
{
	byte_vector *peeked = &input->peeked;
	vector_erase(peeked, 0, input->peeked_start);
	input->peeked_start = 0;
	vector_reserve(peeked, wanted - MIN(wanted, peeked->count));
	for (size_t got = 1; got && peeked->count < wanted; peeked->count += got)
		got = fetch(input, peeked->items + peeked->count, wanted - peeked->count);
	*size_out = MIN(wanted, peeked->count);
	return peeked->items;
}

size_t input_read(struct input *input, void *buffer, size_t size)
{
	size_t held = MIN(size, input->peeked.count - input->peeked_start);
	if (!held)
		return fetch(input, buffer, size);
	memcpy(buffer, input->peeked.items + input->peeked_start, held);
	input->peeked_start += held;
	return held;
}

const char *input_early_end(const struct input *input)
{
	return input->early_end;
}

int input_read_error(const struct input *input)
{
	return input->read_error;
}

bool input_can_reopen(const struct input *input)
{
	return input->is_reopenable;
}

static void show_warning(struct input *input, char *line)
{
	log_warning("%s", line);
	vector_push(&input->warnings, line);
}

void input_warn(struct input *input, const char *format, ...)
{
	if (input->warnings.count >= SHOWN_WARNINGS) {
		input->unshown_warnings++;
		return;
	}
	char text[1024];
	va_list args;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	show_warning(input, must_format("%s: %s", input->name, text));
}

const text_vector *input_conclude_warnings(struct input *input)
{
	uint64_t count = input->unshown_warnings;
	if (count)
		show_warning(input, must_format("%s: %s more warning%s", input->name,
						units_count(count).text, plural(count)));
	input->unshown_warnings = 0;
	return &input->warnings;
}
