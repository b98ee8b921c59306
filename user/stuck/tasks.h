/* Runs the BPF task iterator. It never waits for a target, and any thread may hold a reference. */
#pragma once

#include "base/error.h"
#include "base/vector.h"
#include "bpf/stuck/tasks.h"

struct task_lister;

/* By pid, and then by tid. */
typedef VECTOR(struct task_record) task_vector;

struct error *task_lister_create(struct task_lister **lister_out);
struct task_lister *task_lister_retain(struct task_lister *lister);
/* Accepts NULL. */
void task_lister_release(struct task_lister *lister);

/* Replaces the items by the live threads of that process, or with 0 of all. */
struct error *task_lister_read(struct task_lister *lister, int pid, task_vector *tasks);
/* NULL if it is not there. */
const struct task_record *tasks_find(const task_vector *tasks, int pid, int tid);
