#include "capture/call_names.h"

void call_names_retain(const struct call_names *names)
{
	call_stack_retain(names->stack);
	kernel_retain(names->kernel);
	lookup_retain(names->stub);
}

void call_names_release(struct call_names *names)
{
	call_stack_release(names->stack);
	kernel_release(names->kernel);
	lookup_release(names->stub);
}

void call_names_add_layer(struct call_names *names, struct kernel_names *known,
			  const struct address_space *space, const struct probe *probe,
			  const struct field_values *fields)
{
	if (names->kernel && names->kernel->source == NAME_FROM_CREATION)
		return;
	struct found_kernel found = kernel_names_find(known, space, probe, fields);
	if (!found.kernel && (!found.stub || names->kernel))
		return;
	kernel_release(names->kernel);
	lookup_release(names->stub);
	names->kernel = kernel_retain(found.kernel);
	names->stub = lookup_retain(found.stub);
}

void call_names_add_text(struct call_names *names, const char *symbol)
{
	kernel_release(names->kernel);
	names->kernel = kernel_of_symbol(symbol);
}

bool call_names_are_ready(const struct call_names *names)
{
	return call_stack_is_named(names->stack) && !lookup_is_pending(names->stub);
}

struct kernel *call_names_kernel(const struct call_names *names, const struct call *call)
{
	(void)call;
	struct kernel *kernel =
		names->kernel ? kernel_retain(names->kernel) : kernel_of_stub(names->stub);
	if (kernel || !names->operator_name)
		return kernel;
	return kernel_create(must_strdup(names->operator_name), must_strdup(names->operator_name),
			     NAME_FROM_OPERATOR);
}
