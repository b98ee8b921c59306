/* The functions of native_stacks.c that are in assembly. */
#pragma once

/* A program cannot step itself here, so this is a leaf function that a signal interrupts. */
__asm__(".pushsection .text; .balign 4\n"
	"toggle_stepping: .cfi_startproc; mov x8, 178 /* gettid */; svc 0\n"
	"mov x1, 5 /* SIGTRAP */; mov x8, 130 /* tkill */; svc 0; ret; .cfi_endproc\n"
	".popsection");

/* As GCC would, with_frame_pointer has its frame record at the bottom of a larger frame. */
__asm__(".pushsection .text; .balign 4\n"
	".globl with_frame_pointer, with_frame_pointer_end\n"
	".type with_frame_pointer, @function; .type without_frame_pointer, @function\n"
	"with_frame_pointer: stp x29, x30, [sp, -64]!; mov x29, sp; blr x0\n"
	"ldp x29, x30, [sp], 64; ret\n"
	"with_frame_pointer_end: .size with_frame_pointer, . - with_frame_pointer\n"
	"without_frame_pointer: stp x29, x30, [sp, -16]!; mov x29, 12345; blr x0\n"
	"ldp x29, x30, [sp], 16; ret\n"
	".size without_frame_pointer, . - without_frame_pointer\n"
	"with_false_caller: .cfi_startproc; adr x1, with_frame_pointer + 4\n"
	"stp x1, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x30, -16\n"
	"blr x0; ldp x1, x30, [sp], 16; ret; .cfi_endproc\n"
	"with_stack_pointer: .cfi_startproc; mov sp, x0; mov x16, x1; br x16; .cfi_endproc\n"
	".popsection");
