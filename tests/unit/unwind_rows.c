/* The reader of .eh_frame against libdw, all over the C library and the loader. */
#include "unit.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <sys/auxv.h>

#include "unwind/row.h"

static void check_cfa(Dwarf_Frame *frame, const struct unwind_row *row)
{
	Dwarf_Op *ops;
	size_t count;
	assert_int_equal(dwarf_frame_cfa(frame, &ops, &count), 0);
	bool is_register = count == 1 && ops[0].atom == DW_OP_bregx;
	assert_int_equal(row->cfa.kind, is_register ? LOCATION_REGISTER : LOCATION_IS_EXPRESSION);
	if (is_register) {
		assert_int_equal(row->cfa.register_number, ops[0].number);
		assert_int_equal(row->cfa.offset, ops[0].number2);
	} else {
		assert_int_equal(row->cfa.expression[0], ops[0].atom);
	}
}

static void check_register(Dwarf_Frame *frame, int number, const struct location *location)
{
	Dwarf_Op space[3], *ops;
	size_t count;
	assert_int_equal(dwarf_frame_register(frame, number, space, &ops, &count), 0);
	bool is_at_cfa = count && ops[0].atom == DW_OP_call_frame_cfa &&
			 (count == 1 || (count == 2 && ops[1].atom == DW_OP_plus_uconst));
	assert_int_equal(location->kind == LOCATION_AT_CFA, is_at_cfa);
	if (is_at_cfa)
		assert_int_equal(location->offset, count == 2 ? ops[1].number : 0);
	assert_int_equal(location->kind <= LOCATION_UNDEFINED, !count);
}

/* Returns whether the address has unwind data. */
static bool check_address(struct module *module, Dwarf_CFI *cfi, uint64_t address)
{
	struct unwind_row row;
	Dwarf_Frame *frame = NULL;
	bool is_usable = unwind_row_find(module, address, &row);
	bool has_frame = !dwarf_cfi_addrframe(cfi, address, &frame);
	assert_true(is_usable);
	bool is_known_code =
		unwind_row_to_rule(&row).kind == RULE_LEAF || address - module->entry_point < 256;
	assert_true(row.is_guessed == !has_frame || (!has_frame && is_known_code));
	if (has_frame) {
		bool is_signal_frame;
		int return_column = dwarf_frame_info(frame, NULL, NULL, &is_signal_frame);
		assert_int_equal(row.is_signal_frame, is_signal_frame);
		check_cfa(frame, &row);
		const int numbers[] = { COPIED_REGISTER_NUMBERS };
		for (size_t i = 0; i < ARRAY_SIZE(numbers) && numbers[i] != return_column; i++)
			check_register(frame, numbers[i], &row.registers[numbers[i]]);
		if (row.registers[REGISTER_PC].kind != LOCATION_REGISTER)
			check_register(frame, return_column, &row.registers[REGISTER_PC]);
	}
	free(frame);
	return has_frame;
}

static void check_file_at(const void *address, size_t stride)
{
	Dl_info info;
	assert_true(dladdr(address, &info));
	struct module *module = module_create(open(info.dli_fname, O_RDONLY | O_CLOEXEC), -1, "");
	Elf *elf = elf_file_open(module->fd);
	Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);
	const struct segment *code = module_code_in(module, 0, UINT32_MAX);
	size_t described = 0;
	for (uint64_t at = 0; at < code->file_size; at += stride)
		described += check_address(module, cfi, code->elf_address + at);
	assert_true(described > code->file_size / stride / 2);
	dwarf_cfi_end(cfi);
	elf_end(elf);
	module_release(module);
}

static void rows_agree_with_libdw(void **state)
{
	/* arm64 runs emulated, and its instructions have four bytes. */
	size_t stride = HAS_LINK_REGISTER ? 44 : 1;
	check_file_at((const void *)getauxval(AT_BASE), stride);
	check_file_at(dlsym(RTLD_NEXT, "gnu_get_libc_version"), stride * 5);
}

static enum rule_kind kind_for(int64_t cfa_offset, int64_t bp_offset)
{
	struct unwind_row row;
	unwind_row_find(NULL, 0, &row);
	row.is_guessed = false;
	row.cfa.register_number = REGISTER_SP;
	row.cfa.offset = cfa_offset;
	row.registers[REGISTER_BP].offset = bp_offset;
	return unwind_row_to_rule(&row).kind;
}

/* The probes do not check these for each frame. */
static void rules_have_whole_words_and_lead_upward(void **state)
{
	assert_int_equal(kind_for(24, -16), RULE_FROM_SP);
	assert_int_equal(kind_for(20, -16), RULE_NEEDS_COPY);
	assert_int_equal(kind_for(24, -12), RULE_NEEDS_COPY);
	assert_int_equal(kind_for(0, -16), RULE_NEEDS_COPY);
	assert_int_equal(kind_for(-8, -16), RULE_NEEDS_COPY);
}

RUN_TESTS(cmocka_unit_test(rows_agree_with_libdw),
	  cmocka_unit_test(rules_have_whole_words_and_lead_upward))
