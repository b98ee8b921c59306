#include "names/handle_reader.h"

#include <bpf/bpf.h>

#include "base/clock.h"

/* After the first handle of a kind, for others to show which of their texts is the name. */
#define EVIDENCE_WAIT_NS NS_PER_S
#define LATE_READ_WAIT_NS NS_PER_S
/* A process gets LATE_READ_CREDIT reads, and then one in each period. */
#define LATE_READ_PERIOD_NS (5 * NS_PER_MS)

enum {
	MAX_SNAPSHOT_BYTES = 64 << 20,
	MAX_CHECKED_TEXTS = 1 << 16,
	LATE_READ_CREDIT = 1 << 16,
	MAX_AWAITED_READS = 4096,
	MAX_LATE_BATCHES = 64,
};

/* A sighting that waits for a late read. It has a reference to each part. */
struct awaited_read {
	struct sighting *sighting;
	struct sighting_record record;
	struct sample sample; /* Without a snapshot if the record's path is followed. */
	struct mapping library;
};

/* The late reads of one process, for as long as there are any. */
struct late_batch {
	struct late_reader *thread;
	struct handle_reader *reader;	     /* NULL once it takes no more. */
	VECTOR(struct awaited_read) awaited; /* In the order of the answers. */
};

void handle_reader_deinit(struct handle_reader *reader, struct handle_services *services)
{
	hashmap_for_each(entry, &reader->pieces)
		snapshot_release(entry->value);
	hashmap_deinit(&reader->pieces);
	hashmap_deinit(&reader->handle_by_text);
	if (reader->kinds.count)
		bpf_map_delete_elem(services->plans_fd, &reader->salt);
	vector_deinit(&reader->kinds);
	if (reader->batch)
		reader->batch->reader = NULL;
	reader->batch = NULL;
}

void handle_reader_add_piece(struct handle_reader *reader, struct handle_services *services,
			     const struct piece_record *record, size_t size)
{
	uint32_t tid = record->header.tid;
	if (!record->index)
		snapshot_release(hashmap_put(&reader->pieces, tid,
					     snapshot_create(&services->snapshot_bytes)));
	struct snapshot *snapshot = hashmap_get(&reader->pieces, tid);
	if (snapshot && record->index == snapshot->piece_count)
		snapshot_add(snapshot, record->address, record->flags, record->bytes,
			     MIN(record->size, size - offsetof(struct piece_record, bytes)));
}

/* A reference; NULL if it has no pieces, or lacks some. */
static struct snapshot *take_pieces(struct handle_reader *reader,
				    const struct sighting_record *record)
{
	struct snapshot *snapshot = hashmap_remove(&reader->pieces, record->header.tid);
	if (!snapshot || snapshot->piece_count != record->piece_count) {
		snapshot_release(snapshot);
		return NULL;
	}
	snapshot->whole_hops = record->whole_hops;
	return snapshot;
}

/*
 * A loader only passes calls on, through a table of functions that the handle starts with. So that
 * table's library is the handle's, and NULL stands for the one that was called.
 */
static const struct mapping *find_table(const struct address_space *space,
					const struct sighting_record *record,
					const struct snapshot *snapshot)
{
	static const struct name_path first_word = { .hop_count = 1 };
	const struct mapping *table = address_space_find(space, record->first_word);
	if (!table || mapping_covers(table, record->handle) ||
	    snapshot_follow(snapshot, &first_word).grade >= TEXT_PLAIN)
		return NULL;
	return table;
}

/* As the probes choose, once they have the plan. */
static struct bound_kind *find_bound(const struct handle_reader *reader,
				     const struct sighting_record *record, uint64_t first_word)
{
	vector_for_each(bound, &reader->kinds) {
		const struct planned_kind *planned = &bound->planned;
		if (planned->site_start <= record->site && record->site < planned->site_end &&
		    planned->first_word == first_word &&
		    handle_shapes_agree(planned->shape, record->shape))
			return bound;
	}
	return NULL;
}

static void hide_constants(struct snapshot *snapshot, const struct mapping *library)
{
	vector_for_each(object, &snapshot->objects) {
		const struct segment *segment =
			module_segment_at(library->module, object->address - library->bias);
		if (segment && !segment->writable && object != snapshot->objects.items)
			snapshot_spoil_text(snapshot, object);
	}
}

static struct bound_kind *bind_kind(struct handle_reader *reader, struct handle_services *services,
				    const struct sighting_record *record,
				    const struct handle_context *context, struct snapshot *snapshot,
				    struct mapping *library_out)
{
	const struct mapping *site = address_space_find(context->space, record->site);
	const struct mapping *table = find_table(context->space, record, snapshot);
	if (!site)
		return NULL;
	const struct mapping *library = table ? table : site;
	*library_out = *library;
	/* A library cannot have been built with the names of its users' kernels. */
	hide_constants(snapshot, library);
	uint64_t first_word = table ? record->first_word : 0;
	struct bound_kind *bound = find_bound(reader, record, first_word);
	if (bound || reader->kinds.count == MAX_HANDLE_KINDS)
		return bound;

	struct handle_kind *kind = handle_kinds_get(&services->kinds, library->module,
						    table ? first_word - table->bias : 0,
						    record->shape, context->has_clones);
	if (!kind)
		return NULL;
	/* A kind with a table comes before those that take any first word. */
	size_t index = reader->kinds.count;
	vector_push(&reader->kinds, (struct bound_kind){ 0 });
	for (; table && index && !reader->kinds.items[index - 1].planned.first_word; index--)
		reader->kinds.items[index] = reader->kinds.items[index - 1];
	reader->salt = record->salt;
	reader->kinds.items[index] = (struct bound_kind){
		kind,
		{ site->start, site->end, first_word, record->shape },
		.deadline_ns = record->header.time_ns + EVIDENCE_WAIT_NS,
	};
	return &reader->kinds.items[index];
}

/* Launches that still wait for a name get it from a later look at the same kernel. */
static struct sighting *sighting_for(const struct bound_kind *bound, uint32_t epoch,
				     struct sighting *earlier)
{
	if (earlier && earlier->kind == bound->kind && earlier->epoch == epoch &&
	    !earlier->snapshot && !sighting_kernel(earlier))
		return sighting_retain(earlier);
	return sighting_create(bound->kind, epoch, bound->deadline_ns);
}

static struct sighting *add_snapshot(struct handle_reader *reader, struct handle_services *services,
				     const struct sighting_record *record,
				     const struct handle_context *context,
				     struct snapshot *snapshot, struct mapping *library_out)
{
	const struct bound_kind *bound =
		bind_kind(reader, services, record, context, snapshot, library_out);
	if (!bound)
		return NULL;
	handle_kind_add_sample(bound->kind, (struct sample){ snapshot, record->salt, context->known,
							     context->is_certain });
	struct sighting *sighting = sighting_for(bound, record->epoch, context->earlier);
	sighting_set_snapshot(sighting, snapshot);
	sighting_kernel(sighting);
	if (context->is_certain || services->snapshot_bytes > MAX_SNAPSHOT_BYTES)
		sighting_drop_snapshot(sighting);
	return sighting;
}

/*
 * While each module has one kernel, a path through the module looks right. It shows when two live
 * handles lead to the very same text.
 */
static void check_for_sharing(struct handle_reader *reader, const struct sighting_record *record,
			      struct handle_kind *kind, uint64_t text_address)
{
	if (kind->has_clones || path_length(&record->path) == 1 ||
	    !paths_are_equal(&record->path, &kind->verdict.path) ||
	    kind->verdict.trust == PATH_NONE)
		return;
	if (reader->epoch != record->epoch || reader->handle_by_text.count >= MAX_CHECKED_TEXTS)
		hashmap_deinit(&reader->handle_by_text);
	reader->epoch = record->epoch;
	/* Handles of two kinds may stand for one kernel. */
	uint64_t key = hash_mix((uintptr_t)kind, text_address * HASH_FACTOR);
	uint64_t other = hashmap_get_number(&reader->handle_by_text, key);
	if (other && other != record->handle)
		handle_kind_refute(kind);
	hashmap_put_number(&reader->handle_by_text, key, record->handle);
}

static struct sighting *add_name(struct handle_reader *reader, const struct sighting_record *record,
				 const struct handle_context *context,
				 const struct snapshot *pieces)
{
	const struct bound_kind *bound = find_bound(reader, record, record->first_word);
	bound = bound ? bound : find_bound(reader, record, 0);
	if (!bound)
		return NULL;
	struct sighting *sighting = sighting_for(bound, record->epoch, context->earlier);
	struct found_text found = pieces ? snapshot_first_text(pieces) : (struct found_text){ 0 };
	if (found.text) {
		sighting_set_text(sighting, &record->path, found.text, context->earlier);
		check_for_sharing(reader, record, bound->kind, found.address);
	}
	return sighting;
}

/* Whether a look that may have failed to see a name leaves the earlier one standing. */
static bool yields_to(struct sighting *sighting, struct sighting *earlier)
{
	if (sighting_kernel(sighting))
		return false;
	return !sighting || !sighting->snapshot || sighting_kernel(earlier) ||
	       earlier->read_deadline_ns || (earlier->snapshot && earlier->snapshot->was_filled);
}

/* NULL if the process can have no late read now. */
static struct late_batch *open_batch(struct handle_reader *reader, struct handle_services *services,
				     const struct sighting_record *record)
{
	uint64_t now_ns = record->header.time_ns;
	struct late_batch *batch = reader->batch;
	if (batch) {
		bool is_stuck = batch->awaited.items->sighting->read_deadline_ns < now_ns;
		return is_stuck || batch->awaited.count == MAX_AWAITED_READS ? NULL : batch;
	}
	reader->reads_paid_until_ns = MAX(reader->reads_paid_until_ns, now_ns);
	uint64_t owed = (reader->reads_paid_until_ns - now_ns) / LATE_READ_PERIOD_NS;
	if (owed + 2 * MAPPINGS_COST_IN_READS > LATE_READ_CREDIT ||
	    services->batches.count == MAX_LATE_BATCHES)
		return NULL;
	struct late_reader *thread = late_reader_create(&(struct late_target){
		(int)record->header.pid, (int)record->header.tid, LATE_READ_CREDIT - owed,
		&services->processes[record->header.pid % HANDLE_PROCESS_SLOTS].epoch,
		services->is_recording });
	if (!thread)
		return NULL;
	reader->batch = NEW(struct late_batch);
	*reader->batch = (struct late_batch){ thread, reader };
	vector_push(&services->batches, reader->batch);
	return reader->batch;
}

/* `awaited` is lent. */
static void read_late(struct handle_reader *reader, struct handle_services *services,
		      struct awaited_read awaited, const struct snapshot *pieces)
{
	const struct sighting_record *record = &awaited.record;
	struct late_batch *batch = open_batch(reader, services, record);
	if (!batch)
		return;
	late_reader_ask(batch->thread, late_walk_create(record, pieces));
	sighting_retain(awaited.sighting)->read_deadline_ns =
		record->header.time_ns + LATE_READ_WAIT_NS;
	snapshot_retain(awaited.sample.snapshot);
	kernel_retain(awaited.sample.known);
	if (awaited.library.module)
		module_retain(awaited.library.module);
	vector_push(&batch->awaited, awaited);
}

struct sighting *handle_reader_add_sighting(struct handle_reader *reader,
					    struct handle_services *services,
					    const struct sighting_record *record,
					    const struct handle_context *context)
{
	struct snapshot *pieces = take_pieces(reader, record);
	struct sighting *sighting = NULL, *earlier = context->earlier;
	struct awaited_read awaited = { .record = *record };
	if (record->evidence == SIGHTING_SNAPSHOT && pieces) {
		sighting =
			add_snapshot(reader, services, record, context, pieces, &awaited.library);
		awaited.sample = (struct sample){ pieces, record->salt, context->known,
						  context->is_certain };
	} else if (record->evidence == SIGHTING_NAME || record->evidence == SIGHTING_BARE) {
		sighting = add_name(reader, record, context, pieces);
	}

	bool has_holes = pieces && snapshot_count_holes(pieces);
	bool is_incomplete = pieces ? has_holes : record->evidence != SIGHTING_WILD;
	bool is_again = earlier && earlier->epoch == record->epoch;
	/* Even with a name, a first snapshot may have to show more once there are others. */
	bool wants_read = sighting && has_holes &&
			  (!sighting_kernel(sighting) || (!is_again && sighting->snapshot));
	if (is_again && is_incomplete && yields_to(sighting, earlier)) {
		wants_read = wants_read && sighting == earlier;
		sighting_retain(earlier);
		sighting_release(sighting);
		sighting = earlier;
	}
	awaited.sighting = sighting;
	if (wants_read && !sighting->read_deadline_ns)
		read_late(reader, services, awaited, pieces);
	snapshot_release(pieces);
	return sighting;
}

static void add_late_walk(struct handle_reader *reader, const struct awaited_read *awaited,
			  const struct late_walk *walk)
{
	struct sighting *sighting = awaited->sighting;
	struct snapshot *snapshot = awaited->sample.snapshot;
	if (snapshot) {
		late_walk_fill(walk, snapshot);
		hide_constants(snapshot, &awaited->library);
		handle_kind_add_sample(sighting->kind, awaited->sample);
		if (sighting->snapshot || !sighting_kernel(sighting))
			sighting_set_snapshot(sighting, snapshot);
		sighting_kernel(sighting);
		return;
	}
	size_t bytes = 0;
	struct snapshot *pieces = snapshot_create(&bytes);
	late_walk_fill(walk, pieces);
	struct found_text found =
		pieces->objects.count ? snapshot_first_text(pieces) : (struct found_text){ 0 };
	if (found.text)
		sighting_set_text(sighting, &awaited->record.path, found.text, NULL);
	if (found.text && reader)
		check_for_sharing(reader, &awaited->record, sighting->kind, found.address);
	snapshot_release(pieces);
}

static void release_awaited(struct awaited_read *awaited)
{
	awaited->sighting->read_deadline_ns = 0;
	sighting_release(awaited->sighting);
	snapshot_release(awaited->sample.snapshot);
	kernel_release(awaited->sample.known);
	if (awaited->library.module)
		module_release(awaited->library.module);
}

static void take_answers(struct late_batch *batch)
{
	late_walk_vector walks = { 0 };
	late_reader_collect(batch->thread, &walks);
	for (size_t i = 0; i < walks.count; i++) {
		if (walks.items[i]->is_valid)
			add_late_walk(batch->reader, &batch->awaited.items[i], walks.items[i]);
		if (batch->reader)
			batch->reader->reads_paid_until_ns +=
				walks.items[i]->reads * LATE_READ_PERIOD_NS;
		release_awaited(&batch->awaited.items[i]);
		late_walk_destroy(walks.items[i]);
	}
	if (walks.count)
		vector_erase(&batch->awaited, 0, walks.count);
	vector_deinit(&walks);
}

static void destroy_batch(struct late_batch *batch)
{
	if (batch->reader)
		batch->reader->batch = NULL;
	late_reader_destroy(batch->thread);
	vector_for_each(awaited, &batch->awaited)
		release_awaited(awaited);
	vector_deinit(&batch->awaited);
	free(batch);
}

void handle_services_advance(struct handle_services *services)
{
	size_t kept = 0;
	vector_for_each(batch, &services->batches) {
		take_answers(*batch);
		if ((*batch)->awaited.count)
			services->batches.items[kept++] = *batch;
		else
			destroy_batch(*batch);
	}
	services->batches.count = kept;
	handle_kinds_update(&services->kinds);
}

void handle_services_deinit(struct handle_services *services)
{
	vector_for_each(batch, &services->batches)
		destroy_batch(*batch);
	vector_deinit(&services->batches);
	handle_kinds_deinit(&services->kinds);
}

void handle_reader_update_plan(struct handle_reader *reader, struct handle_services *services,
			       uint32_t pid)
{
	bool has_changed = false;
	vector_for_each(bound, &reader->kinds)
		has_changed = has_changed || bound->planned_version != bound->kind->version;
	if (!has_changed)
		return;

	struct handle_plan plan = { 0 };
	vector_for_each(bound, &reader->kinds) {
		bound->planned_version = bound->kind->version;
		bound->planned.path = bound->kind->verdict.path;
		bound->planned.trust = bound->kind->verdict.trust;
		plan.kinds[bound - reader->kinds.items] = bound->planned;
	}
	/* Without it, the probes go on sending snapshots, as far as their budget allows. */
	if (!bpf_map_update_elem(services->plans_fd, &reader->salt, &plan, BPF_ANY))
		services->processes[pid % HANDLE_PROCESS_SLOTS].plan_version++;
}
