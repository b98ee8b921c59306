#include "unit.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "capture/probe_plan.h"
#include "capture/traced_process.h"
#include "stacks/symbols.h"

enum { BIAS = 0x10000000 };

__asm__(".pushsection .text\n"
	".type twin_a, @function; .type twin_b, @function; .type _Z4onlyv, @function\n"
	"twin_a: twin_b: ret; .size twin_a, 1; .size twin_b, 1\n"
	"_Z4onlyv: .fill 8, 1, 0x90; call twin_a; .size _Z4onlyv, 13\n"
	".fill 8, 1, 0x90; call *0x10(%rax); nop\n"
	".popsection");
enum { AFTER_LAST_CALL = 13, AFTER_UNNAMED_CALL = 24 };

static struct module *self;
static uint64_t only, twin;

static void note_symbol(void *context, const struct elf_symbol *symbol)
{
	if (!strcmp(symbol->name, "_Z4onlyv"))
		only = symbol->elf_address;
	if (!strcmp(symbol->name, "twin_a"))
		twin = symbol->elf_address;
}

static void map_at(struct traced_process *process, uint64_t bias, struct module *module)
{
	const struct segment *code = module_segment_at(self, only);
	struct mapping mapping = { bias + code->elf_address,
				   bias + code->elf_address + code->memory_size, code->file_offset,
				   bias, module };
	traced_process_apply(process, &(struct change){ .kind = CHANGE_MAP, .mapping = mapping });
}

static struct traced_process *process_with_self(void)
{
	if (!self) {
		self = module_create(open("/proc/self/exe", O_RDONLY | O_CLOEXEC), "/self");
		assert_null(module_visit_symbols(self, note_symbol, NULL));
	}
	struct traced_process *process = traced_process_create(NULL, false);
	map_at(process, BIAS, self);
	return process;
}

static const char *stub_name(struct traced_process *process, uint64_t address)
{
	struct field_values fields = { .known = 1U << FIELD_KERNEL,
				       .values[FIELD_KERNEL] = address };
	const struct kernel *kernel = kernel_names_find(&process->kernel_names, &process->space,
							catalog_find("cudaLaunchKernel"), &fields);
	return kernel ? kernel->full_name : "unknown";
}

static void a_stub_needs_one_symbol_at_exactly_its_address(void **state)
{
	struct traced_process *process = process_with_self();
	assert_string_equal(stub_name(process, BIAS + only), "only()");
	assert_string_equal(stub_name(process, BIAS + only + 1), "unknown");
	assert_string_equal(stub_name(process, BIAS + twin), "unknown");

	/* Another library now lies there, with other things at those addresses. */
	map_at(process, BIAS + 1, self);
	assert_string_equal(stub_name(process, BIAS + only), "unknown");
	assert_string_equal(stub_name(process, BIAS + only + 1), "only()");
	traced_process_destroy(process);
}

static void a_stack_ends_at_the_first_false_return_address(void **state)
{
	struct traced_process *process = process_with_self();
	uint64_t base = BIAS + only;
	const uint64_t addresses[] = { base + AFTER_LAST_CALL, base + AFTER_UNNAMED_CALL, base + 8,
				       base + AFTER_LAST_CALL };
	const struct stack *stack = traced_process_stack(process, addresses, ARRAY_SIZE(addresses));
	assert_int_equal(stack->depth, 2);
	assert_string_equal(stack->frames[0]->function, "only()");
	assert_null(stack->frames[1]->function);
	assert_int_equal(stack->frames[1]->elf_address, only + AFTER_UNNAMED_CALL);

	/* Generated code has taken the file's place. */
	map_at(process, BIAS, NULL);
	assert_null(traced_process_stack(process, addresses, ARRAY_SIZE(addresses)));
	traced_process_destroy(process);
}

static void a_file_that_shrinks_gives_no_names(void **state)
{
	traced_process_destroy(process_with_self());
	size_t size;
	AUTO_FREE char *bytes = file_read_all("/proc/self/exe", SIZE_MAX, &size);
	int fd = memfd_create("copy", MFD_CLOEXEC);
	assert_true(file_write_all(fd, bytes, size));
	struct module *copy = module_create(fd, "/copy");
	assert_text(symbols_name_at(copy, only), "_Z4onlyv");

	assert_int_equal(ftruncate(fd, 10), 0);
	assert_null(symbols_name_at(copy, only));
	assert_non_null(probe_plan_of(copy)->unreadable);
	module_release(copy);
}

RUN_TESTS(cmocka_unit_test(a_stub_needs_one_symbol_at_exactly_its_address),
	  cmocka_unit_test(a_stack_ends_at_the_first_false_return_address),
	  cmocka_unit_test(a_file_that_shrinks_gives_no_names))
