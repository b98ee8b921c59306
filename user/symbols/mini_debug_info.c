#include "symbols/mini_debug_info.h"

#include <lzma.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"

enum { MAX_PACKED_BYTES = 32 << 20, MAX_BYTES = 128 << 20, PIECE_BYTES = 64 << 10 };

static bool unpack(const uint8_t *packed, size_t size, int fd)
{
	lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret result = lzma_stream_decoder(&stream, MAX_BYTES, 0);
	stream.next_in = packed;
	stream.avail_in = size;
	while (result == LZMA_OK && stream.total_out < MAX_BYTES) {
		uint8_t piece[PIECE_BYTES];
		stream.next_out = piece;
		stream.avail_out = sizeof(piece);
		result = lzma_code(&stream, LZMA_FINISH);
		if (!file_write_all(fd, piece, sizeof(piece) - stream.avail_out))
			result = LZMA_MEM_ERROR;
	}
	lzma_end(&stream);
	return result == LZMA_STREAM_END;
}

struct module *mini_debug_info_open(const struct module *module)
{
	struct section section;
	if (!elf_file_find_section(module->fd, ".gnu_debugdata", &section) ||
	    section.size > MAX_PACKED_BYTES)
		return NULL;
	AUTO_FREE uint8_t *packed = must_realloc(NULL, section.size, 1);
	ssize_t got = pread(module->fd, packed, section.size, (off_t)section.file_offset);
	AUTO_CLOSE int fd = memfd_create("symbols", MFD_CLOEXEC);
	if (got <= 0 || fd < 0 || !unpack(packed, (size_t)got, fd))
		return NULL;
	return module_create(take_fd(&fd), -1, "");
}
