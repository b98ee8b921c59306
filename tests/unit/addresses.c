#include "unit.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "capture/probe_plan.h"
#include "capture/traced_process.h"
#include "symbols/helper_main.h"
#include "symbols/symbols.h"

enum { BIAS = 0x10000000 };

__asm__(".pushsection .text\n"
	".type twin_a, @function; .type twin_b, @function; .type _Z4onlyv, @function\n"
	"twin_a: twin_b: ret; .size twin_a, 1; .size twin_b, 1\n"
	"_Z4onlyv: .fill 8, 1, 0x90; call twin_a; .size _Z4onlyv, 13\n"
	".fill 8, 1, 0x90; call *0x10(%rax); nop\n"
	".popsection");
enum { AFTER_LAST_CALL = 13, AFTER_UNNAMED_CALL = 24 };

static struct name_services *names;
static struct stack_services services;
static struct module *self;
static uint64_t only, twin;

/* The symbolizer starts this very program as its helper. */
__attribute__((constructor)) static void serve_as_helper(int argc, char **argv)
{
	if (argc > 1)
		symbol_helper_main(argv);
}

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
		self = module_create(open("/proc/self/exe", O_RDONLY | O_CLOEXEC), -1, "/self");
		assert_null(module_visit_symbols(self, true, note_symbol, NULL));
		assert_null(symbolizer_create(&services.symbolizer));
		names = name_services_create(services.symbolizer, NULL);
	}
	struct traced_process *process = traced_process_create(1, NULL, names, &services, false);
	map_at(process, BIAS, self);
	return process;
}

static char *stub_name(struct traced_process *process, uint64_t address)
{
	struct field_values fields = { .known = 1U << FIELD_KERNEL,
				       .values[FIELD_KERNEL] = address };
	struct found_kernel found = kernel_names_find(&process->kernel_names, &process->space,
						      catalog_find("cudaLaunchKernel"), &fields);
	symbolizer_sync(services.symbolizer, 60 * NS_PER_S);
	struct kernel *kernel =
		found.kernel ? kernel_retain(found.kernel) : kernel_of_stub(found.stub);
	char *name = must_strdup(kernel ? kernel->full_name : "unknown");
	kernel_release(kernel);
	return name;
}

static void a_stub_needs_one_symbol_at_exactly_its_address(void **state)
{
	struct traced_process *process = process_with_self();
	assert_text(stub_name(process, BIAS + only), "only()");
	assert_text(stub_name(process, BIAS + only + 1), "unknown");
	assert_text(stub_name(process, BIAS + twin), "unknown");

	/* Another library now lies there, with other things at those addresses. */
	map_at(process, BIAS + 1, self);
	assert_text(stub_name(process, BIAS + only), "unknown");
	assert_text(stub_name(process, BIAS + only + 1), "only()");
	traced_process_destroy(process);
}

static void a_return_address_follows_a_call(void **state)
{
	struct traced_process *process = process_with_self();
	struct points *points = points_create(NULL);
	uint64_t base = BIAS + only;
	assert_non_null(points_get_native(points, &process->space, base + AFTER_LAST_CALL, false));
	assert_non_null(
		points_get_native(points, &process->space, base + AFTER_UNNAMED_CALL, false));
	assert_null(points_get_native(points, &process->space, base + 8, false));
	assert_non_null(points_get_native(points, &process->space, base + 8, true));
	assert_text(symbols_function_at(self, only + AFTER_LAST_CALL - 1), "_Z4onlyv");
	assert_null(symbols_function_at(self, only + AFTER_UNNAMED_CALL - 1));
	points_release(points);
	traced_process_destroy(process);
}

static void a_walk_by_the_rules_of_replaced_code_is_cut(void **state)
{
	struct traced_process *process = process_with_self();
	struct points *points = points_create(NULL);
	const uint64_t addresses[] = { BIAS + only + AFTER_LAST_CALL,
				       BIAS + only + AFTER_UNNAMED_CALL };
	struct stack_head head = { ARRAY_SIZE(addresses), STACK_NO_RULE };
	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
		head.rule_sum = rule_sum_add(
			head.rule_sum,
			points_get_native(points, &process->space, addresses[i], false)->rule);
	struct native_stack stack;
	native_stack_check(points, &process->space, head, addresses, &stack);
	assert_int_equal(stack.depth, 2);
	assert_int_equal(stack.end, STACK_NO_RULE);

	head.rule_sum++;
	native_stack_check(points, &process->space, head, addresses, &stack);
	assert_int_equal(stack.depth, 1);
	assert_int_equal(stack.end, STACK_STALE_RULE);
	points_release(points);
	traced_process_destroy(process);
}

static void a_file_that_shrinks_gives_no_names(void **state)
{
	traced_process_destroy(process_with_self());
	size_t size;
	AUTO_FREE char *bytes = file_read_all("/proc/self/exe", SIZE_MAX, &size);
	int fd = memfd_create("copy", MFD_CLOEXEC);
	assert_true(file_write_all(fd, bytes, size));
	struct module *copy = module_create(fd, -1, "/copy");
	assert_text(symbols_name_at(copy, only), "_Z4onlyv");

	assert_int_equal(ftruncate(fd, 10), 0);
	assert_null(symbols_name_at(copy, only));
	assert_non_null(probe_plan_of(copy)->unreadable);
	module_release(copy);
}

RUN_TESTS(cmocka_unit_test(a_stub_needs_one_symbol_at_exactly_its_address),
	  cmocka_unit_test(a_return_address_follows_a_call),
	  cmocka_unit_test(a_walk_by_the_rules_of_replaced_code_is_cut),
	  cmocka_unit_test(a_file_that_shrinks_gives_no_names))
