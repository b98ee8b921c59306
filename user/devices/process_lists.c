#include "devices/process_lists.h"

#include "base/vector.h"

struct listed_process {
	int device;
	struct reading reading;
	bool is_in_list;
};

void process_lists_deinit(struct process_lists *lists)
{
	hashmap_free_all(&lists->listed);
}

static void put_value(const struct process_lists *lists, int device, const struct reading *reading)
{
	if (reading->counter == COUNTER_PROCESS_MEMORY)
		registry_put_memory(lists->registry, lists->rank, reading->time_ns,
				    (struct device_level){ device, reading->pid, reading->value });
	else
		registry_put_process(lists->registry, lists->rank, reading->time_ns,
				     &(struct process_counter){ device, reading->pid,
								reading->counter, reading->engine,
								reading->value });
}

static void end_list(struct process_lists *lists, int device, const struct reading *end,
		     bool is_complete)
{
	VECTOR(uint64_t) gone_keys = { 0 };
	hashmap_for_each(entry, &lists->listed) {
		struct listed_process *listed = entry->value;
		if (listed->device != device || listed->reading.counter != end->counter)
			continue;
		if (is_complete && !listed->is_in_list) {
			listed->reading.time_ns = end->time_ns;
			listed->reading.value = 0;
			put_value(lists, device, &listed->reading);
			vector_push(&gone_keys, entry->key);
		}
		listed->is_in_list = false;
	}
	vector_for_each(key, &gone_keys)
		free(hashmap_remove(&lists->listed, *key));
	vector_deinit(&gone_keys);
}

void process_lists_add(struct process_lists *lists, int device, const struct reading *reading)
{
	bool is_read = counter_is_plausible(reading->counter, reading->value);
	if (!reading->pid) {
		end_list(lists, device, reading, is_read);
		return;
	}
	uint64_t key =
		hash_string(reading->engine, (uint64_t)reading->pid << 32 | (uint64_t)device << 16 |
						     reading->counter);
	struct listed_process *listed = hashmap_get(&lists->listed, key);
	/* One that never had a value gets no 0 at its end either. */
	if (listed ? listed->is_in_list : !is_read)
		return;
	if (!listed) {
		listed = NEW(struct listed_process);
		hashmap_put(&lists->listed, key, listed);
	}
	*listed = (struct listed_process){ device, *reading, true };
	if (is_read)
		put_value(lists, device, reading);
}
