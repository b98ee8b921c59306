#include "capture/traced_process.h"

#include "base/text.h"

static void set_text(char **text, const char *bytes)
{
	free(*text);
	*text = bytes ? text_valid_utf8(bytes) : NULL;
}

struct traced_process *traced_process_create(int pid, const struct traced_process *parent,
					     struct name_services *names,
					     const struct stack_services *services,
					     bool reports_traps)
{
	struct traced_process *process = NEW(struct traced_process);
	process->kernel_names.services = names;
	process->kernel_names.pid = pid;
	process_stacks_init(&process->stacks, services);
	if (parent) {
		set_text(&process->name, parent->name);
		set_text(&process->command_line, parent->command_line);
		process->labels = labels_copy(parent->labels);
		address_space_copy(&process->space, &parent->space);
		kernel_names_copy(&process->kernel_names, &parent->kernel_names);
		if (!reports_traps)
			kernel_names_forget_objects(&process->kernel_names, &process->space);
	}
	return process;
}

static void forget_program(struct traced_process *process)
{
	set_text(&process->name, NULL);
	set_text(&process->command_line, NULL);
	process->has_called = false;
	address_space_deinit(&process->space);
	kernel_names_deinit(&process->kernel_names);
	process_state_deinit(&process->state);
	process_stacks_clear(&process->stacks);
}

void traced_process_destroy(struct traced_process *process)
{
	if (!process)
		return;
	forget_program(process);
	labels_destroy(process->labels);
	free(process);
}

static void set_labels(struct traced_process *process, const struct labels *labels)
{
	struct labels *old = process->labels;
	process->labels = labels_copy(labels);
	/* Perfetto replaces labels by position, so a shorter list would end in stale ones. */
	if (old && process->is_described && !process->labels)
		process->labels = NEW(struct labels);
	for (int label = 0; old && process->is_described && label < LABEL_KINDS; label++) {
		labels_offer(process->labels, label, old->texts[label]);
		old->texts[label] = NULL;
	}
	labels_destroy(old);
}

void traced_process_apply(struct traced_process *process, const struct change *change)
{
	if (change->kind == CHANGE_EXEC)
		forget_program(process);
	if (change->kind == CHANGE_EXEC ||
	    (change->kind == CHANGE_RENAME && change->tid == change->pid))
		set_text(&process->name, change->text);
	if (change->kind == CHANGE_COMMAND_LINE)
		set_text(&process->command_line, change->text);
	if (change->kind == CHANGE_LABELS)
		set_labels(process, change->labels);
	if (change->kind == CHANGE_TRAPPED && !process->has_records)
		kernel_names_forget_objects(&process->kernel_names, &process->space);
	if (change->kind == CHANGE_MAP && address_space_add(&process->space, &change->mapping)) {
		kernel_names_note_mapping(&process->kernel_names, &change->mapping);
		process_stacks_note_replaced(&process->stacks, change->mapping.start,
					     change->mapping.end);
	} else if (change->kind == CHANGE_MAP && !change->mapping.module) {
		/* BPF may have been told that there is no code there. */
		rule_table_remove_range(&process->stacks.rules, change->mapping.start,
					change->mapping.end);
	}
}
