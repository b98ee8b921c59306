#include "process/module.h"

#include <gelf.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_TABLE_BYTES = 512 << 20 };

struct module *module_create(int fd, int root_fd, const char *path)
{
	struct module *module = NEW(struct module);
	module->references = 1;
	module->fd = fd;
	module->root_fd = root_fd;
	module->path = must_strdup(path);
	struct stat status = { 0 };
	fstat(fd, &status);
	module->device = status.st_dev;
	module->inode = status.st_ino;
	module->build_id = elf_file_build_id(fd);

	Elf *elf = elf_file_open(fd);
	GElf_Phdr header;
	for (int i = 0; elf && i < MAX_SEGMENTS && gelf_getphdr(elf, i, &header); i++) {
		if (header.p_type == PT_GNU_EH_FRAME)
			module->eh_frame_header = header.p_vaddr;
		module->is_dynamic = module->is_dynamic || header.p_type == PT_DYNAMIC;
		if (header.p_type != PT_LOAD)
			continue;
		vector_push(&module->segments, (struct segment){
						       .elf_address = header.p_vaddr,
						       .file_offset = header.p_offset,
						       .file_size = header.p_filesz,
						       .memory_size = header.p_memsz,
						       .executable = header.p_flags & PF_X,
						       .writable = header.p_flags & PF_W,
					       });
	}
	elf_end(elf);
	if (module->segments.count)
		return module;
	module_release(module);
	return NULL;
}

struct module *module_retain(struct module *module)
{
	if (module)
		module->references++;
	return module;
}

void module_release(struct module *module)
{
	if (!module || --module->references)
		return;
	for (int slot = 0; slot < MODULE_SLOTS; slot++) {
		if (module->slots[slot].data)
			module->slots[slot].destroy(module->slots[slot].data);
	}
	vector_deinit(&module->segments);
	close_indirect(&module->fd);
	close_indirect(&module->root_fd);
	free(module->path);
	free(module);
}

void module_keep(struct module *module, enum module_slot slot, void *data, void (*destroy)(void *))
{
	void *none = NULL;
	if (atomic_compare_exchange_strong(&module->slots[slot].data, &none, data))
		module->slots[slot].destroy = destroy;
	else
		destroy(data);
}

void *module_derive(struct module *module, enum module_slot slot,
		    void *(*create)(struct module *), void (*destroy)(void *))
{
	if (!module->slots[slot].data)
		module_keep(module, slot, create(module), destroy);
	return module->slots[slot].data;
}

bool module_is_other_version(const struct module *module, const struct module *other)
{
	return module != other && module->device == other->device && module->inode == other->inode;
}

const char *module_file_name(const struct module *module)
{
	const char *slash = strrchr(module->path, '/');
	return slash ? slash + 1 : module->path;
}

const struct segment *module_segment_at(const struct module *module, uint64_t elf_address)
{
	vector_for_each(segment, &module->segments) {
		if (elf_address - segment->elf_address < segment->memory_size)
			return segment;
	}
	return NULL;
}

const struct segment *module_code_in(const struct module *module, uint64_t file_offset,
				     uint64_t size)
{
	vector_for_each(segment, &module->segments) {
		if (segment->executable && segment->file_offset < file_offset + size &&
		    file_offset < segment->file_offset + segment->file_size)
			return segment;
	}
	return NULL;
}

size_t module_read(const struct module *module, uint64_t elf_address, void *bytes, size_t size)
{
	const struct segment *segment = module_segment_at(module, elf_address);
	uint64_t offset = segment ? elf_address - segment->elf_address : 0;
	if (!segment || offset >= segment->file_size)
		return 0;
	ssize_t got = pread(module->fd, bytes, MIN(size, segment->file_size - offset),
			    (off_t)(segment->file_offset + offset));
	return got > 0 ? (size_t)got : 0;
}

static struct error *read_table(Elf_Scn *section, GElf_Shdr *header_out, Elf_Data **data_out)
{
	if (!section || !gelf_getshdr(section, header_out))
		return error_create("%s", elf_errmsg(-1));
	if (header_out->sh_size > MAX_TABLE_BYTES)
		return error_create("a table is larger than %d MiB", MAX_TABLE_BYTES >> 20);
	if (!data_out)
		return NULL;
	*data_out = elf_getdata(section, NULL);
	return *data_out ? NULL : error_create("%s", elf_errmsg(-1));
}

static struct error *visit_table(Elf *elf, Elf_Scn *section, bool with_names,
				 void (*visit)(void *context, const struct elf_symbol *symbol),
				 void *context)
{
	GElf_Shdr header, names_header = { 0 };
	Elf_Data *symbols = NULL, *names = NULL;
	struct error *err = read_table(section, &header, &symbols);
	if (!err)
		err = read_table(elf_getscn(elf, header.sh_link), &names_header,
				 with_names ? &names : NULL);
	if (err)
		return err;
	const char *text = names ? names->d_buf : NULL;
	if (with_names && (!text || !names->d_size || text[names->d_size - 1]))
		return error_create("the last name has no end");

	GElf_Sym entry;
	for (int i = 0; gelf_getsym(symbols, i, &entry); i++) {
		int type = GELF_ST_TYPE(entry.st_info);
		if ((type != STT_FUNC && type != STT_OBJECT) || entry.st_shndx == SHN_UNDEF ||
		    entry.st_shndx == SHN_ABS || !entry.st_name ||
		    entry.st_name >= (text ? names->d_size : names_header.sh_size))
			continue;
		visit(context, &(struct elf_symbol){
				       .name = text ? text + entry.st_name : NULL,
				       .name_file_offset = names_header.sh_offset + entry.st_name,
				       .elf_address = entry.st_value,
				       .size = entry.st_size,
				       .is_function = type == STT_FUNC,
				       .is_global = GELF_ST_BIND(entry.st_info) == STB_GLOBAL,
			       });
	}
	return NULL;
}

struct error *module_visit_symbols(const struct module *module, bool with_names,
				   void (*visit)(void *context, const struct elf_symbol *symbol),
				   void *context)
{
	Elf *elf = elf_file_open(module->fd);
	struct error *err = elf ? NULL : error_create("the file has changed");
	int tables = 0;
	for (Elf_Scn *section = NULL;
	     !err && tables < 2 && (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		if (gelf_getshdr(section, &header) &&
		    (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM)) {
			err = visit_table(elf, section, with_names, visit, context);
			tables++;
		}
	}
	elf_end(elf);
	if (!err && !tables && module->is_dynamic)
		err = error_create("its section headers have been removed");
	return err ? error_wrap(err, "symbols of %s", module->path) : NULL;
}
