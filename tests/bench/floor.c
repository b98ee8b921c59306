/*
 * floor METHOD PID LIBRARY
 *
 * Puts an empty entry and return probe on cuLaunchKernel's first instruction, which must be a push,
 * and keeps them there until standard input ends.
 */
#include <bpf/bpf.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "capture/links.h"
#include "process/module.h"

enum { PUSH_RBP = 0x55 };

static int load_empty_program(enum attach_method method)
{
	const struct bpf_insn code[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
					 { .code = BPF_JMP | BPF_EXIT } };
	const int types[] = { ATTACH_TYPE_UPROBE_SESSION, ATTACH_TYPE_UPROBE_MULTI, 0 };
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = types[method]);
	return bpf_prog_load(BPF_PROG_TYPE_KPROBE, "empty", "GPL", code, ARRAY_SIZE(code),
			     &options);
}

static void find_launch(void *context, const struct elf_symbol *symbol)
{
	if (!strcmp(symbol->name, "cuLaunchKernel"))
		*(uint64_t *)context = symbol->elf_address;
}

static struct error *attach(enum attach_method method, int pid, const struct module *module)
{
	uint64_t address = 0;
	uint8_t first_byte = 0;
	struct error *err = module_visit_symbols(module, true, find_launch, &address);
	if (err)
		return err;
	if (!module_read(module, address, &first_byte, 1) || first_byte != PUSH_RBP)
		return error_create("cuLaunchKernel does not start with a push");

	const struct segment *code = module_segment_at(module, address);
	struct site site = { address - code->elf_address + code->file_offset, 0, RECORD_TIMED };
	int program_fd = load_empty_program(method);
	struct programs programs = { method, method == ATTACH_SESSION ? program_fd : -1, program_fd,
				     program_fd };
	static int_vector link_fds;
	return links_attach(&programs, (struct link_owner){ pid }, module->fd,
			    &(site_vector){ &site, 1 }, &link_fds);
}

int main(int argc, char **argv)
{
	struct module *module =
		argc == 4 ? module_create(open(argv[3], O_RDONLY | O_CLOEXEC), -1, argv[3]) : NULL;
	if (!module)
		return 2;
	int method = 0;
	while (method < ATTACH_SINGLE && strcmp(argv[1], attach_method_name(method)) != 0)
		method++;
	struct error *err = attach(method, (int)strtol(argv[2], NULL, 10), module);
	module_release(module);
	if (err) {
		log_error(err);
		return 1;
	}
	log_status("recording nothing");
	return getchar() != EOF;
}
