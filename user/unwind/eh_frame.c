#include "unwind/eh_frame.h"

#include <dwarf.h>

enum {
	MAX_RECORD_BYTES = 256 << 10,
	MAX_COMMON_BYTES = 4 << 10,
	/* Only for a file without a search table. */
	MAX_SCANNED_RECORDS = 1 << 18,
	LENGTH_BYTES = 4,
	SEARCH_HEADER_BYTES = 24,
	SEARCH_ENCODING = DW_EH_PE_datarel | DW_EH_PE_sdata4,
	FORMAT_MASK = 0x0f,
	BASE_MASK = 0x70,
};

/* A CIE or an FDE, after its length. */
struct record {
	uint64_t elf_address;
	uint8_t *bytes;
	struct cursor cursor;
};

struct search_row {
	uint64_t start, record_address;
};

/* .eh_frame_hdr's table in the file, or one that was built for a file that has none. */
struct search_table {
	uint64_t base, rows_address, row_count;
	VECTOR(struct search_row) built_rows;
	bool is_unusable;
};

static bool read_record(const struct module *module, uint64_t elf_address, size_t max_bytes,
			struct record *record)
{
	uint32_t length = 0;
	module_read(module, elf_address, &length, sizeof(length));
	*record = (struct record){ elf_address + LENGTH_BYTES };
	if (!length || length > max_bytes)
		return false;
	record->bytes = must_realloc(NULL, length, 1);
	record->cursor = cursor_over(record->bytes, length);
	return module_read(module, record->elf_address, record->bytes, length) == length;
}

static uint64_t read_number(struct cursor *cursor, uint8_t encoding)
{
	bool is_signed = encoding & DW_EH_PE_signed;
	unsigned int format = encoding & FORMAT_MASK & ~DW_EH_PE_signed;
	if (format == DW_EH_PE_uleb128)
		return cursor_leb128(cursor, is_signed);
	if (format > DW_EH_PE_udata8) {
		cursor_fail(cursor);
		return 0;
	}
	size_t size = format == DW_EH_PE_absptr ? 8 : 1U << (format - 1);
	return is_signed ? (uint64_t)cursor_signed(cursor, size) : cursor_unsigned(cursor, size);
}

static uint64_t read_pointer(struct record *record, uint8_t encoding)
{
	uint64_t here = record->elf_address + (uint64_t)(record->cursor.at - record->bytes);
	unsigned int base = encoding & BASE_MASK;
	if (base != DW_EH_PE_absptr && base != DW_EH_PE_pcrel)
		cursor_fail(&record->cursor);
	return read_number(&record->cursor, encoding) + (base == DW_EH_PE_pcrel ? here : 0);
}

/* How a CIE's FDEs are written. */
struct entry_format {
	uint8_t encoding;
	bool has_augmentation;
};

static bool parse_augmentation(const char *letters, struct cursor data,
			       struct eh_frame_entry *entry, struct entry_format *format)
{
	for (; *letters; letters++) {
		if (*letters == 'R')
			format->encoding = cursor_unsigned(&data, 1);
		else if (*letters == 'P')
			read_number(&data, cursor_unsigned(&data, 1));
		else if (*letters == 'L')
			cursor_take(&data, 1);
		else if (*letters == 'S')
			entry->is_signal_frame = true;
		else if (*letters != 'B' &&
			 *letters != 'G') /* arm64's second key and memory tags */
			return false;
	}
	return !data.failed;
}

static bool parse_common(struct cursor cursor, struct eh_frame_entry *entry,
			 struct entry_format *format)
{
	uint64_t id = cursor_unsigned(&cursor, 4), version = cursor_unsigned(&cursor, 1);
	const char *letters = cursor_string(&cursor);
	entry->code_factor = cursor_leb128(&cursor, false);
	entry->data_factor = (int64_t)cursor_leb128(&cursor, true);
	entry->return_column =
		version == 1 ? cursor_unsigned(&cursor, 1) : cursor_leb128(&cursor, false);
	*format = (struct entry_format){ DW_EH_PE_absptr, *letters == 'z' };
	bool understood = !*letters;
	if (format->has_augmentation)
		understood = parse_augmentation(letters + 1,
						cursor_take(&cursor, cursor_leb128(&cursor, false)),
						entry, format);
	entry->common_program = cursor;
	return understood && !id && (version == 1 || version == 3) && !cursor.failed;
}

static bool read_entry(const struct module *module, uint64_t elf_address,
		       struct eh_frame_entry *entry)
{
	struct record record, common;
	bool is_read = read_record(module, elf_address, MAX_RECORD_BYTES, &record);
	entry->bytes = record.bytes;
	uint64_t distance = is_read ? cursor_unsigned(&record.cursor, 4) : 0;
	if (!distance)
		return false;
	is_read = read_record(module, record.elf_address - distance, MAX_COMMON_BYTES, &common);
	entry->common_bytes = common.bytes;
	struct entry_format format;
	if (!is_read || !parse_common(common.cursor, entry, &format))
		return false;

	entry->start = read_pointer(&record, format.encoding);
	entry->end = entry->start + read_number(&record.cursor, format.encoding);
	if (format.has_augmentation)
		cursor_take(&record.cursor, cursor_leb128(&record.cursor, false));
	entry->program = record.cursor;
	return !record.cursor.failed;
}

void eh_frame_entry_deinit(struct eh_frame_entry *entry)
{
	free(entry->common_bytes);
	free(entry->bytes);
}

static int compare_rows(const void *left, const void *right)
{
	return COMPARE(((const struct search_row *)left)->start,
		       ((const struct search_row *)right)->start);
}

/* The linker leaves the table out of static programs, and where an input's entries are odd. */
static void build_table(const struct module *module, struct search_table *table)
{
	struct section section;
	if (!elf_file_find_section(module->fd, ".eh_frame", &section))
		return;
	uint64_t offset = 0;
	for (int i = 0; i < MAX_SCANNED_RECORDS && offset < section.size; i++) {
		uint64_t address = section.elf_address + offset;
		uint32_t head[2] = { 0 };
		module_read(module, address, head, sizeof(head));
		if (!head[0])
			break;
		struct eh_frame_entry entry = { 0 };
		if (head[1] && read_entry(module, address, &entry) && entry.start < entry.end)
			vector_push(&table->built_rows,
				    (struct search_row){ entry.start, address });
		eh_frame_entry_deinit(&entry);
		offset += LENGTH_BYTES + (uint64_t)head[0];
	}
	vector_sort(&table->built_rows, compare_rows);
	table->row_count = table->built_rows.count;
}

static void *create_table(struct module *module)
{
	struct search_table *table = NEW(struct search_table);
	uint8_t bytes[SEARCH_HEADER_BYTES];
	table->base = module->eh_frame_header;
	struct cursor header = cursor_over(
		bytes, table->base ? module_read(module, table->base, bytes, sizeof(bytes)) : 0);
	uint8_t version = cursor_unsigned(&header, 1), frame_encoding = cursor_unsigned(&header, 1);
	uint8_t count_encoding = cursor_unsigned(&header, 1);
	if (cursor_unsigned(&header, 1) != SEARCH_ENCODING || version != 1) {
		build_table(module, table);
		table->is_unusable = table->base && !table->row_count;
		return table;
	}
	read_number(&header, frame_encoding);
	table->row_count = read_number(&header, count_encoding);
	table->rows_address = table->base + (uint64_t)(header.at - bytes);
	table->is_unusable = header.failed;
	return table;
}

static void destroy_table(void *data)
{
	struct search_table *table = data;
	vector_deinit(&table->built_rows);
	free(table);
}

static bool read_row(const struct module *module, const struct search_table *table, uint64_t index,
		     struct search_row *row_out)
{
	if (table->built_rows.count) {
		*row_out = table->built_rows.items[index];
		return true;
	}
	int32_t offsets[2] = { 0 };
	size_t got = module_read(module, table->rows_address + index * sizeof(offsets), offsets,
				 sizeof(offsets));
	*row_out = (struct search_row){ table->base + offsets[0], table->base + offsets[1] };
	return got == sizeof(offsets);
}

enum eh_frame_result eh_frame_find(struct module *module, uint64_t elf_address,
				   struct eh_frame_entry *entry_out)
{
	*entry_out = (struct eh_frame_entry){ 0 };
	const struct search_table *table =
		module_derive(module, MODULE_UNWIND_TABLE, create_table, destroy_table);
	if (table->is_unusable)
		return EH_FRAME_UNUSABLE;

	struct search_row row, found = { 0 };
	for (uint64_t low = 0, high = table->row_count; low < high;) {
		uint64_t middle = low + (high - low) / 2;
		if (!read_row(module, table, middle, &row))
			return EH_FRAME_UNUSABLE;
		if (row.start <= elf_address) {
			found = row;
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	if (!found.record_address)
		return EH_FRAME_ABSENT;
	if (!read_entry(module, found.record_address, entry_out) || entry_out->start != found.start)
		return EH_FRAME_UNUSABLE;
	return elf_address < entry_out->end ? EH_FRAME_FOUND : EH_FRAME_ABSENT;
}
