/*
 * Reports a Vulkan device at its first use, and can make that use wait until the device's functions
 * are probed. It sits on loader exports that take a VkDevice as their first argument.
 *
 * Each function keeps its stack under 64 bytes. A larger one may be per CPU from Linux 6.13, and
 * these programs can be preempted.
 */
#include "../arch.bpf.h"

#include <bpf/bpf_core_read.h>

#include "alarms.h"

enum {
	MAP_TYPE_LRU_HASH = 9,
	ONLY_IF_ABSENT = 1,
	MAX_DEVICES = 4096,
	MAX_TURNS = 1 << 23,
	CLOCK_READS_PER_TURN = 256,
};

/* The time of the alarm, until user space has answered it with 0. */
struct {
	__uint(type, MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_DEVICES);
	__type(key, struct device_key);
	__type(value, __u64);
} devices SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 256 << 10);
} alarms SEC(".maps");

__u64 first_loss_ns; /* User space sets this back to 0. */
__u64 is_unattended; /* The links can outlive the recording. */
struct lock_sighting lock_sightings[LOCK_SIGHTINGS];

static __always_inline __u64 device_handle(const struct pt_regs *regs)
{
	__u64 words[ARGUMENT_WORDS];
	read_registers(regs, words);
	return words[0];
}

/* Returns whether the device's alarm is unanswered. */
static __always_inline bool note_device(struct pt_regs *regs, struct device_alarm *alarm)
{
	__u64 cookie = bpf_get_attach_cookie(regs);
	alarm->key.pid = COOKIE_PID(cookie);
	alarm->key.generation = COOKIE_OWNER(cookie) % ALARM_GENERATIONS;
	if (bpf_probe_read_user(&alarm->key.table, sizeof(__u64), (void *)device_handle(regs)))
		return false;
	if (COOKIE_PROBE(cookie) == ALARM_DEVICE_DESTROYED) {
		bpf_map_delete_elem(&devices, &alarm->key);
		return false;
	}
	const __u64 *raised_ns = bpf_map_lookup_elem(&devices, &alarm->key);
	if (raised_ns)
		return *raised_ns;

	alarm->time_ns = bpf_ktime_get_boot_ns();
	bpf_map_update_elem(&devices, &alarm->key, &alarm->time_ns, ONLY_IF_ABSENT);
	if (!bpf_ringbuf_output(&alarms, alarm, sizeof(*alarm), BPF_RB_FORCE_WAKEUP))
		return true;
	bpf_map_delete_elem(&devices, &alarm->key);
	if (!first_loss_ns)
		first_loss_ns = alarm->time_ns;
	return false;
}

/*
 * No helper sleeps, but this read lets other tasks run, even on a kernel without preemption. It
 * does so with the memory lock held for reading, which from outside can look like a wedge.
 */
static __always_inline void let_others_run(const struct device_key *key)
{
	struct task_struct *task = bpf_get_current_task_btf();
	if (bpf_core_field_exists(((struct rw_semaphore *)0)->count) &&
	    !task->mm->mmap_lock.count.counter)
		lock_sightings[key->pid % LOCK_SIGHTINGS] =
			(struct lock_sighting){ key->pid, bpf_ktime_get_boot_ns() };
	__u64 word;
	bpf_copy_from_user_task(&word, sizeof(word), (void *)key->table, task, 0);
}

/* Such a thread would keep gpuobs from the CPU while it waits for it. */
static __always_inline bool is_real_time(void)
{
	enum { POLICY_FIFO = 1, POLICY_ROUND_ROBIN = 2, POLICY_DEADLINE = 6 };
	const struct task_struct *task = bpf_get_current_task_btf();
	return task->policy == POLICY_FIFO || task->policy == POLICY_ROUND_ROBIN ||
	       task->policy == POLICY_DEADLINE;
}

/* Returns 1 to end the wait. */
static long wait_a_turn(__u32 turn, const struct device_key *key)
{
	const __u64 *found = bpf_map_lookup_elem(&devices, key);
	__u64 raised_ns = found ? *found : 0;
	if (!raised_ns || is_unattended)
		return 1;
	for (int i = 0; i < CLOCK_READS_PER_TURN; i++) {
		if (bpf_ktime_get_boot_ns() - raised_ns > MAX_DEVICE_HOLD_NS)
			return 1;
	}
	let_others_run(key);
	return 0;
}

SEC("uprobe")
int report_device(struct pt_regs *regs)
{
	struct device_alarm alarm;
	note_device(regs, &alarm);
	return 0;
}

SEC("uprobe.s")
int report_device_and_wait(struct pt_regs *regs)
{
	struct device_alarm alarm;
	if (note_device(regs, &alarm) && !is_real_time())
		bpf_loop(MAX_TURNS, wait_a_turn, &alarm.key, 0);
	return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
