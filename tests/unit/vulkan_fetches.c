#include "unit.h"

#include "vulkan/fetches.h"

enum { CODE_ADDRESS = 0x11000 };

static void assert_fetches(fetch_vector *found, const struct fetch *expected, size_t count)
{
	assert_int_equal(found->count, count);
	assert_memory_equal(found->items, expected, count * sizeof(*expected));
	vector_deinit(found);
}

static void arm64_results_are_followed_through_registers(void **state)
{
	static const uint32_t code[] = {
		0xb0000001, /* adrp x1, 0x12000 */
		0x91004021, /* add x1, x1, 0x10 */
		0xd63f0280, /* blr x20 */
		0xaa0003e2, /* mov x2, x0 */
		0xf0ffffe1, /* adrp x1, 0x10000 */
		0xaa1503e0, /* mov x0, x21 */
		0x91008021, /* add x1, x1, 0x20 */
		0xf9000a62, /* str x2, [x19, 16] */
		0xd63f0280, /* blr x20 */
		0xf90007e0, /* str x0, [sp, 8]: no member */
		0xf9000e60, /* str x0, [x19, 24] */
		0xf9001262, /* str x2, [x19, 32]: lost in the call */
		0x10000201, /* adr x1, . + 0x40 */
		0xd63f0280, /* blr x20 */
		0xf9080260, /* str x0, [x19, 4096] */
		0xf94002a0, /* ldr x0, [x21] */
		0xf9001660, /* str x0, [x19, 40]: overwritten */
	};
	static const struct fetch expected[] = { { 0x12010, 16 },
						 { 0x10020, 24 },
						 { 0x11070, 4096 } };
	fetch_vector found = { 0 };
	fetches_find_arm64((const uint8_t *)code, sizeof(code), CODE_ADDRESS, &found);
	assert_fetches(&found, expected, ARRAY_SIZE(expected));
}

#ifdef __x86_64__
__asm__(".pushsection .rodata; fetching_code:"
	"lea fetching_code + 0x100(%rip), %rsi; call *%rbp;"
	"lea fetching_code + 0x200(%rip), %rsi; mov %rax, 16(%rbx); call *%rbp;"
	".byte 0x06;" /* No instruction. */
	"mov %rax, 8(%rsp); mov %rax, %rdx; mov -8(%rbp), %rax; mov %rdx, 24(%rax);"
	/* As without optimization. */
	"lea fetching_code + 0x300(%rip), %rcx; mov %rcx, %rsi; call *%rdx; mov %rax, 32(%r12);"
	"xor %eax, %eax; mov %rax, 40(%rbx);"
	"call *%rbp; mov %rax, 48(%rbx);"
	"fetching_code_end: .popsection");
extern const uint8_t fetching_code[], fetching_code_end[];

static void x86_64_results_are_followed_through_registers(void **state)
{
	static const struct fetch expected[] = { { 0x11100, 16 },
						 { 0x11200, 24 },
						 { 0x11300, 32 } };
	fetch_vector found = { 0 };
	fetches_find_x86_64(fetching_code, (uintptr_t)fetching_code_end - (uintptr_t)fetching_code,
			    CODE_ADDRESS, &found);
	assert_fetches(&found, expected, ARRAY_SIZE(expected));
}

RUN_TESTS(cmocka_unit_test(arm64_results_are_followed_through_registers),
	  cmocka_unit_test(x86_64_results_are_followed_through_registers))
#else
RUN_TESTS(cmocka_unit_test(arm64_results_are_followed_through_registers))
#endif
