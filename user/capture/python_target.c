#include "capture/python_target.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/log.h"
#include "python/interpreter.h"

void python_target_note(struct python_target *target, const struct mapping *mapping)
{
	/* An extension may bring a second interpreter along, which is never started. */
	const struct mapping *known = &target->mapping;
	if (known->module && known->module != mapping->module &&
	    (known->end <= mapping->start || mapping->end <= known->start))
		return;
	module_retain(mapping->module);
	module_release(known->module);
	*target = (struct python_target){ *mapping };
}

void python_target_publish(struct python_target *target, const struct programs *programs, int pid)
{
	struct module *module = target->mapping.module;
	bool takes_stacks = programs->takes_stacks || programs->sample_fd >= 0;
	/* The layout also says where the GIL is. */
	if (!module || target->is_published || (!takes_stacks && programs->switch_fd < 0))
		return;
	target->is_published = true;
	const struct python_interpreter *python = python_interpreter_in(module);
	if (python->is_supported) {
		struct python_layout layout = python->layout;
		layout.runtime += target->mapping.bias;
		if (bpf_map_update_elem(programs->python_fd, &pid, &layout, BPF_ANY))
			log_warning("pid %d gets no Python frames: %s", pid,
				    errno == E2BIG ? "there are too many Python processes"
						   : strerror(errno));
		return;
	}
	bpf_map_delete_elem(programs->python_fd, &pid);
	if (takes_stacks && python_interpreter_claim_warning(module))
		log_warning("%s is Python %s, in a version or build that gpuobs does not know (it "
			    "knows 3.%d to 3.%d), so stacks show its native frames only",
			    module->path, python->version, OLDEST_PYTHON, NEWEST_PYTHON);
}

void python_target_forget(struct python_target *target, const struct programs *programs, int pid)
{
	if (target->mapping.module)
		bpf_map_delete_elem(programs->python_fd, &pid);
	module_release(target->mapping.module);
	*target = (struct python_target){ 0 };
}
