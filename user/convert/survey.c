#include "convert/survey.h"

#include "formats/kineto/arguments.h"

static void destroy_device(struct surveyed_device *device)
{
	if (!device)
		return;
	free(device->name);
	free(device->uuid);
	free(device->pci_address);
	free(device);
}

void survey_deinit(struct survey *survey)
{
	hashmap_for_each(entry, &survey->processes) {
		struct surveyed_process *process = entry->value;
		free(process->name);
		labels_destroy(process->labels);
		vector_deinit(&process->devices);
		hashmap_deinit(&process->device_after);
	}
	hashmap_free_all(&survey->processes);
	for (int device = 0; device < MAX_DEVICES; device++)
		destroy_device(survey->devices[device]);
	hashmap_deinit(&survey->used.ids);
	renumbering_deinit(&survey->counter);
	free((char *)survey->start.host);
}

static struct surveyed_process *process_of(struct survey *survey, int pid)
{
	struct surveyed_process *process = hashmap_get(&survey->processes, pid);
	if (!process) {
		process = NEW(struct surveyed_process);
		*process = (struct surveyed_process){ pid, must_strdup(""),
						      .rank = survey->foreign_rank };
		hashmap_put(&survey->processes, pid, process);
	}
	return process;
}

static void describe_process(struct survey *survey, int pid, const char *name,
			     const struct labels *labels)
{
	if (pid <= 0)
		return;
	struct surveyed_process *process = process_of(survey, pid);
	if (!name || !*name)
		return;
	free(process->name);
	process->name = must_strdup(name);
	labels_destroy(process->labels);
	process->labels = labels_copy(labels);
	const char *container = labels ? labels->texts[LABEL_CONTAINER] : NULL;
	process->identities[1] = hash_string(name, hash_string(container ? container : "", 0)) | 1;
	if (!process->identities[0])
		process->identities[0] = process->identities[1];
	if (labels && labels->texts[LABEL_RANK])
		process->rank = strtoll(labels->texts[LABEL_RANK], NULL, 10);
}

static void note_use(struct survey *survey, int pid, int device)
{
	if (pid <= 0 || device < 0 || device >= MAX_DEVICES)
		return;
	struct surveyed_process *process = process_of(survey, pid);
	if (!int_vector_has(&process->devices, device))
		vector_push(&process->devices, device);
}

static void note_call(struct survey *survey, const struct call *call)
{
	const struct call_args *args = &call->args;
	if (!args_have(args, NUMBER_DEVICE) || call->pid <= 0)
		return;
	note_use(survey, call->pid, (int)args->numbers[NUMBER_DEVICE]);
	if (args_have(args, NUMBER_ORDINAL) && args->numbers[NUMBER_ORDINAL] < MAX_DEVICES)
		hashmap_put_number(&process_of(survey, call->pid)->device_after,
				   args->numbers[NUMBER_ORDINAL], args->numbers[NUMBER_DEVICE] + 1);
}

static void describe_device(struct survey *survey, const struct device_info *info)
{
	struct surveyed_device *device = NEW(struct surveyed_device);
	*device = (struct surveyed_device){ must_strdup(info->name), must_strdup(info->uuid),
					    must_strdup(info->pci_address) };
	destroy_device(survey->devices[info->device]);
	survey->devices[info->device] = device;
}

static void note(void *state, const struct event *event)
{
	struct survey *survey = state;
	switch (event->kind) {
	case EVENT_START:
		survey->start_ns = event->time_ns;
		survey->start = *event->start;
		survey->start.host = must_strdup(event->start->host ? event->start->host : "");
		break;
	case EVENT_CPU_SAMPLE:
		start_reach_back(event, &survey->start_ns, &survey->start.epoch_ns);
		break;
	case EVENT_END:
		survey->end_ns = MAX(event->time_ns, survey->start_ns);
		break;
	case EVENT_THREAD:
	case EVENT_PROCESS:
		describe_process(survey, event->thread->pid, event->thread->process_name,
				 event->thread->labels);
		break;
	case EVENT_CALL_BEGIN:
	case EVENT_CALL_INSTANT:
		note_call(survey, event->call);
		break;
	case EVENT_DEVICE:
		describe_device(survey, event->device);
		break;
	case EVENT_COUNTERS:
	case EVENT_FREQUENCY:
		survey->has_counters = true;
		break;
	case EVENT_PROCESS_COUNTER:
		note_use(survey, event->process_counter->pid, event->process_counter->device);
		break;
	case EVENT_MEMORY:
		note_use(survey, event->level->pid, event->level->device);
		break;
	case EVENT_DEVICE_WORK:
		note_use(survey, event->work->pid, event->work->device);
		break;
	case EVENT_FOREIGN_FACTS:
		survey->is_foreign = true;
		foreign_rank(&event->foreign_facts->facts, &survey->foreign_rank);
		break;
	case EVENT_FOREIGN_TRACK:
		if (event->foreign_track->kind == TRACK_OF_THREAD)
			describe_process(survey, event->foreign_track->pid,
					 event->foreign_track->process_name, NULL);
		break;
	default:
		break;
	}
}

static void consume(void *state, const struct event *event)
{
	renumbering_pass(&((struct survey *)state)->counter, event);
}

struct sink survey_sink(struct survey *survey)
{
	survey->foreign_rank = NO_SURVEYED_RANK;
	survey->counter = (struct renumbering){ { note, survey }, &survey->used };
	return (struct sink){ consume, survey };
}
