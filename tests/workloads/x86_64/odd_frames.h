/* The functions of native_stacks.c that are in assembly. */
#pragma once

__asm__(".pushsection .text\n"
	"toggle_stepping: .cfi_startproc; pushf; .cfi_adjust_cfa_offset 8\n"
	"xorq $0x100, (%rsp); popf; .cfi_adjust_cfa_offset -8; ret; .cfi_endproc\n"
	".popsection");

__asm__(".pushsection .text\n"
	".type with_frame_pointer, @function; .type without_frame_pointer, @function\n"
	"with_frame_pointer: push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret\n"
	"with_frame_pointer_end: .size with_frame_pointer, . - with_frame_pointer\n"
	"without_frame_pointer: push %rbp; mov $12345, %ebp; call *%rdi; pop %rbp; ret\n"
	".size without_frame_pointer, . - without_frame_pointer\n"
	"with_false_caller: .cfi_startproc; lea with_frame_pointer+1(%rip), %rax; push %rax\n"
	"call *%rdi; pop %rax; ret; .cfi_endproc\n"
	"with_stack_pointer: mov %rdi, %rsp; jmp *%rsi\n"
	".popsection");
