#include "formats/perf_script/processes.h"

/* Forks copy them. */
enum { MAX_RANGES = 8 * MAX_SCRIPT_MAPPINGS, MAX_NAME_BYTES = 256 };
enum { ZONE_BITS = 30 };

typedef VECTOR(struct script_mapping *) mapping_vector;

void script_processes_deinit(struct script_processes *all)
{
	vector_for_each(mapping, &all->mappings) {
		free((char *)(*mapping)->code.path);
		free((char *)(*mapping)->listed.file_identity);
		free((char *)(*mapping)->listed.protection);
		free(*mapping);
	}
	vector_deinit(&all->mappings);
	hashmap_for_each(entry, &all->processes)
		vector_deinit(&((struct script_process *)entry->value)->space);
	hashmap_free_all(&all->processes);
	hashmap_for_each(entry, &all->threads)
		free(((struct script_thread *)entry->value)->name);
	hashmap_free_all(&all->threads);
	vector_deinit(&all->kernel);
	for (size_t zone = 0; zone < SCRIPT_ZONES; zone++)
		vector_deinit(&all->latest[zone]);
	hashmap_for_each(entry, &all->by_path)
		vector_deinit((mapping_vector *)entry->value);
	hashmap_free_all(&all->by_path);
}

bool script_processes_are_too_many(const struct script_processes *all)
{
	return all->mappings.count > MAX_SCRIPT_MAPPINGS || all->range_count > MAX_RANGES ||
	       all->threads.count > MAX_SCRIPT_THREADS;
}

static struct script_process *process_of(struct script_processes *all, int pid)
{
	struct script_process *process = hashmap_get(&all->processes, pid);
	if (!process) {
		process = NEW(struct script_process);
		hashmap_put(&all->processes, pid, process);
	}
	return process;
}

struct script_thread *script_thread_note(struct script_processes *all, int pid, int tid,
					 struct piece name)
{
	struct script_thread *thread = hashmap_get(&all->threads, tid);
	if (!thread) {
		thread = NEW(struct script_thread);
		*thread = (struct script_thread){ tid, tid };
		hashmap_put(&all->threads, tid, thread);
	}
	if (pid >= 0 && pid != thread->pid) {
		thread->pid = pid;
		thread->is_told = false;
	}
	if (piece_size(name) && piece_size(name) <= MAX_NAME_BYTES &&
	    !(thread->name && piece_is(name, thread->name))) {
		free(thread->name);
		thread->name = must_format("%.*s", PIECE_ARGS(name));
		thread->is_told = false;
	}
	return thread;
}

static void insert_range(script_space *space, size_t index, struct script_range range)
{
	vector_push(space, range);
	memmove(space->items + index + 1, space->items + index,
		(space->count - 1 - index) * sizeof(range));
	space->items[index] = range;
}

/* It takes the place of whatever it overlaps. */
static void place(script_space *space, struct script_mapping *mapping)
{
	struct script_range added = { mapping->code.start, mapping->code.end, mapping };
	size_t first = vector_count_up_to(space, end, added.start);
	size_t after = vector_count_up_to(space, start, added.end - 1);
	if (first < after) {
		struct script_range lower = space->items[first], upper = space->items[after - 1];
		vector_erase(space, first, after - first);
		if (upper.end > added.end)
			insert_range(space, first,
				     (struct script_range){ added.end, upper.end, upper.mapping });
		if (lower.start < added.start)
			insert_range(
				space, first++,
				(struct script_range){ lower.start, added.start, lower.mapping });
	}
	insert_range(space, first, added);
}

static void place_user_code(struct script_processes *all, struct script_mapping *mapping)
{
	const struct code_mapping *code = &mapping->code;
	place(&process_of(all, mapping->listed.pid)->space, mapping);
	uint64_t first = code->start >> ZONE_BITS;
	uint64_t zones = MIN(((code->end - 1) >> ZONE_BITS) - first + 1, SCRIPT_ZONES);
	for (uint64_t zone = first; zone < first + zones; zone++)
		place(&all->latest[zone % SCRIPT_ZONES], mapping);
	all->range_count += zones;

	mapping_vector *namesakes = hashmap_get(&all->by_path, mapping->path_hash);
	if (!namesakes) {
		namesakes = NEW(mapping_vector);
		hashmap_put(&all->by_path, mapping->path_hash, namesakes);
	}
	vector_push(namesakes, mapping);
	if (mapping_is_of_file(code))
		all->offsets_end =
			MAX(all->offsets_end, code->file_offset + code->end - code->start);
}

/* "<build id>" or "major:minor inode generation". */
static void read_identity(struct piece text, struct script_mapping *mapping)
{
	struct code_mapping *code = &mapping->code;
	if (piece_take(&text, "<")) {
		for (; piece_size(text) > 2 && code->build_id_size < sizeof(code->build_id);
		     text.at += 2)
			code->build_id[code->build_id_size++] =
				digit_value(text.at[0]) << 4 | digit_value(text.at[1]);
		return;
	}
	piece_take_word(&text);
	struct piece inode = piece_take_word(&text), generation = piece_take_word(&text);
	piece_take_number(&inode, 10, &mapping->inode);
	piece_take_number(&generation, 10, &mapping->generation);
}

/* " 1/1: [0x400000(0x1000) @ 0 IDENTITY]: r-xp PATH" */
static bool add_mapping(struct script_processes *all, struct piece text)
{
	struct script_mapping made = { 0 };
	uint64_t size;
	struct piece ids = piece_take_word(&text), range = piece_take_word(&text);
	bool has_at = piece_is(piece_take_word(&text), "@");
	text = piece_trimmed(text);
	const char *close = piece_find(text, "]:");
	if (!piece_take_id(&ids, &made.listed.pid) || !piece_take(&ids, "/") ||
	    !piece_take_id(&ids, &made.listed.tid) || !piece_take(&range, "[") ||
	    !piece_take_hex(&range, &made.code.start) || !piece_take(&range, "(") ||
	    !piece_take_hex(&range, &size) || !piece_is(range, ")") || !has_at || !close ||
	    !piece_take_hex(&text, &made.code.file_offset))
		return false;
	struct piece identity = piece_trimmed((struct piece){ text.at, close });
	text.at = close + 2;
	struct piece protection = piece_take_word(&text), path = piece_trimmed(text);
	if (!piece_size(path) || piece_size(path) > MAX_PATH_BYTES ||
	    piece_size(identity) + piece_size(protection) > MAX_NAME_BYTES)
		return false;
	made.code.end = made.code.start + MIN(size, UINT64_MAX - made.code.start);
	made.code.path = must_format("%.*s", PIECE_ARGS(path));
	made.path_hash = hash_bytes(path.at, piece_size(path), 0);
	made.listed.file_identity = must_format("%.*s", PIECE_ARGS(identity));
	made.listed.protection = must_format("%.*s", PIECE_ARGS(protection));
	read_identity(identity, &made);
	code_mapping_seal(&made.code);

	struct script_mapping *mapping = memcpy(NEW(struct script_mapping), &made, sizeof(made));
	mapping->listed.mapping = &mapping->code;
	vector_push(&all->mappings, mapping);
	if (made.code.end <= MAX(made.code.start, UNPLACED_END))
		return true;
	if (made.listed.pid < 0) {
		place(&all->kernel, mapping);
	} else if (piece_find(protection, "x")) {
		script_thread_note(all, made.listed.pid, made.listed.tid, (struct piece){ 0 });
		place_user_code(all, mapping);
	}
	return true;
}

static struct script_process *empty_process(struct script_processes *all, int pid)
{
	struct script_process *process = process_of(all, pid);
	all->range_count -= MIN(all->range_count, process->space.count);
	vector_deinit(&process->space);
	return process;
}

/* " exec: NAME:1/1" or ": NAME:1/1" */
static bool add_name(struct script_processes *all, struct piece text)
{
	bool is_exec = piece_take(&text, " exec");
	const char *colon = piece_take(&text, ":") ? memrchr(text.at, ':', piece_size(text)) : NULL;
	struct piece ids = { colon, colon ? text.end : NULL };
	int pid, tid;
	if (!piece_take(&ids, ":") || !piece_take_id(&ids, &pid) || !piece_take(&ids, "/") ||
	    !piece_take_id(&ids, &tid))
		return false;
	script_thread_note(all, pid, tid, piece_trimmed((struct piece){ text.at, colon }));
	if (is_exec)
		empty_process(all, pid)->is_whole = true;
	return true;
}

static bool take_ids(struct piece *text, int *pid_out, int *tid_out)
{
	return piece_take(text, "(") && piece_take_id(text, pid_out) && piece_take(text, ":") &&
	       piece_take_id(text, tid_out) && piece_take(text, ")");
}

/* "(2:2):(1:1)", the child first. */
static bool add_fork(struct script_processes *all, struct piece text, bool is_synthetic)
{
	int pid, tid, parent_pid, parent_tid;
	if (!take_ids(&text, &pid, &tid) || !piece_take(&text, ":") ||
	    !take_ids(&text, &parent_pid, &parent_tid))
		return false;
	const struct script_thread *parent = hashmap_get(&all->threads, parent_tid);
	script_thread_note(all, pid, tid,
			   piece_of(parent && parent->name && !is_synthetic ? parent->name : ""));
	if (pid == parent_pid)
		return true;
	struct script_process *process = empty_process(all, pid);
	const struct script_process *original = hashmap_get(&all->processes, parent_pid);
	process->is_whole = is_synthetic || (original && original->is_whole);
	if (original && original->space.count && !is_synthetic)
		vector_append(&process->space, original->space.items, original->space.count);
	all->range_count += process->space.count;
	return true;
}

bool script_processes_add(struct script_processes *all, const struct script_line *line)
{
	struct piece record = line->rest;
	if (piece_take(&record, "PERF_RECORD_MMAP2") || piece_take(&record, "PERF_RECORD_MMAP"))
		return add_mapping(all, record);
	if (piece_take(&record, "PERF_RECORD_COMM"))
		return add_name(all, record);
	/* For a process that was there before, perf makes up a fork, and lists its own mappings. */
	if (piece_take(&record, "PERF_RECORD_FORK"))
		return add_fork(all, record, line->heading.has_time && !line->heading.time_ns);
	return true;
}

static struct script_mapping *find_address(const script_space *space, uint64_t address)
{
	size_t count = vector_count_up_to(space, start, address);
	return count && address < space->items[count - 1].end ? space->items[count - 1].mapping
							      : NULL;
}

static bool has_offset(const struct code_mapping *code, uint64_t offset)
{
	return offset - code->file_offset < code->end - code->start;
}

static uint64_t address_of_offset(const struct code_mapping *code, uint64_t offset)
{
	return code->start + offset - code->file_offset;
}

/* In any process if `space` is NULL. It goes through the shorter of the two lists. */
static struct script_mapping *find_offset(const struct script_processes *all,
					  const script_space *space, uint64_t path_hash,
					  uint64_t offset)
{
	const mapping_vector *namesakes = hashmap_get(&all->by_path, path_hash);
	if (!namesakes)
		return NULL;
	bool is_by_space = space && space->count < namesakes->count;
	for (size_t left = is_by_space ? space->count : namesakes->count; left; left--) {
		struct script_mapping *mapping =
			is_by_space ? space->items[left - 1].mapping : namesakes->items[left - 1];
		if (mapping->path_hash == path_hash && has_offset(&mapping->code, offset) &&
		    (!space ||
		     find_address(space, address_of_offset(&mapping->code, offset)) == mapping))
			return mapping;
	}
	return NULL;
}

static const script_space *latest_around(const struct script_processes *all, uint64_t address)
{
	return &all->latest[(address >> ZONE_BITS) % SCRIPT_ZONES];
}

/* Some versions of perf give a frame as an offset in its module. `own` may be NULL. */
static struct script_mapping *find_in_module(const struct script_processes *all,
					     const script_space *own, const struct spot *spot,
					     uint64_t *address_out)
{
	uint64_t path_hash = hash_bytes(spot->module.at, piece_size(spot->module), 0);
	struct script_mapping *mapping =
		find_address(own ? own : latest_around(all, spot->address), spot->address);
	if (mapping && mapping->path_hash != path_hash)
		mapping = NULL;
	struct script_mapping *by_offset = !mapping || spot->is_in_file
						   ? find_offset(all, own, path_hash, spot->address)
						   : NULL;
	if (!by_offset)
		return mapping;
	*address_out = address_of_offset(&by_offset->code, spot->address);
	return by_offset;
}

struct script_mapping *script_processes_find(const struct script_processes *all, int pid,
					     const struct spot *spot, uint64_t *address_out)
{
	*address_out = spot->address;
	if ((int64_t)spot->address < 0)
		return find_address(&all->kernel, spot->address);
	const struct script_process *process = hashmap_get(&all->processes, pid);
	bool has_own = process && (process->space.count || process->is_whole);
	const script_space *space = has_own ? &process->space : latest_around(all, spot->address);
	if (!piece_size(spot->module))
		return find_address(space, spot->address);
	struct script_mapping *mapping =
		find_in_module(all, has_own ? space : NULL, spot, address_out);
	if (!mapping && has_own && !process->is_whole)
		mapping = find_in_module(all, NULL, spot, address_out);
	if (mapping)
		return mapping;
	/* perf names generated code after the file with its symbols. */
	mapping = find_address(space, spot->address);
	return mapping && !mapping_is_of_file(&mapping->code) ? mapping : NULL;
}
