#include "process/elf_file.h"

#include <gelf.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "machine.h"

enum { MAX_NOTE_BYTES = 64 << 10, MAX_SECTIONS = 1 << 20, MAX_NAMES_BYTES = 16 << 20 };

static void start_libelf(void)
{
	elf_version(EV_CURRENT);
}

/* libelf allocates for every section header at once, and a sparse file can claim billions. */
static bool has_usable_header(int fd)
{
	Elf64_Ehdr header;
	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
	    header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != MACHINE_IN_ELF ||
	    header.e_phnum > MAX_SEGMENTS)
		return false;
	Elf64_Shdr first;
	return header.e_shnum || !header.e_shoff ||
	       pread(fd, &first, sizeof(first), (off_t)header.e_shoff) != sizeof(first) ||
	       first.sh_size <= MAX_SECTIONS;
}

Elf *elf_file_open(int fd)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start_libelf);
	return has_usable_header(fd) ? elf_begin(fd, ELF_C_READ, NULL) : NULL;
}

static void read_notes(Elf *elf, uint64_t offset, uint64_t size, uint64_t alignment,
		       struct build_id *id)
{
	if (size > MAX_NOTE_BYTES)
		return;
	Elf_Data *notes = elf_getdata_rawchunk(elf, (int64_t)offset, size,
					       alignment == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
	GElf_Nhdr note;
	size_t name_at, value_at;
	for (size_t at = 0; notes && (at = gelf_getnote(notes, at, &note, &name_at, &value_at));) {
		const char *bytes = notes->d_buf;
		if (!id->size && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof("GNU") &&
		    !memcmp(bytes + name_at, "GNU", sizeof("GNU")) &&
		    note.n_descsz <= sizeof(id->bytes)) {
			id->size = note.n_descsz;
			memcpy(id->bytes, bytes + value_at, note.n_descsz);
		}
	}
}

struct build_id elf_build_id(Elf *elf)
{
	struct build_id id = { 0 };
	GElf_Phdr segment;
	for (int i = 0; elf && i < MAX_SEGMENTS && gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_NOTE)
			read_notes(elf, segment.p_offset, segment.p_filesz, segment.p_align, &id);
	}
	/* A debug file may have no segments, or ones that no longer match its content. */
	GElf_Shdr section;
	for (int i = 1;
	     elf && !id.size && i < MAX_SEGMENTS && gelf_getshdr(elf_getscn(elf, i), &section);
	     i++) {
		if (section.sh_type == SHT_NOTE)
			read_notes(elf, section.sh_offset, section.sh_size, section.sh_addralign,
				   &id);
	}
	return id;
}

struct build_id elf_file_build_id(int fd)
{
	Elf *elf = elf_file_open(fd);
	struct build_id id = elf_build_id(elf);
	elf_end(elf);
	return id;
}

bool elf_file_find_section(int fd, const char *name, struct section *section_out)
{
	Elf *elf = elf_file_open(fd);
	size_t names;
	GElf_Shdr header;
	bool has_names = elf && !elf_getshdrstrndx(elf, &names) &&
			 gelf_getshdr(elf_getscn(elf, names), &header) &&
			 header.sh_size <= MAX_NAMES_BYTES && !(header.sh_flags & SHF_COMPRESSED);
	bool found = false;
	for (Elf_Scn *section = NULL;
	     has_names && !found && (section = elf_nextscn(elf, section));) {
		const char *text = gelf_getshdr(section, &header)
					   ? elf_strptr(elf, names, header.sh_name)
					   : NULL;
		found = text && !strcmp(text, name) && header.sh_type != SHT_NOBITS &&
			header.sh_size;
	}
	if (found)
		*section_out = (struct section){ header.sh_addr, header.sh_offset, header.sh_size };
	elf_end(elf);
	return found;
}
