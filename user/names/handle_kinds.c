#include "names/handle_kinds.h"

#include "base/hashmap.h"

enum {
	MAX_KINDS = 256,
	/* The first few mostly settle it, and each is weighed at once. */
	URGENT_SAMPLES = 8,
	MAX_REFUTED_PATHS = 16,
};

static void release_sample(struct sample *sample)
{
	snapshot_release(sample->snapshot);
	kernel_release(sample->known);
}

static void drop_samples(struct handle_kind *kind)
{
	while (kind->sample_count)
		release_sample(&kind->samples[--kind->sample_count]);
	kind->samples_added = 0;
}

void handle_kinds_deinit(struct handle_kinds *kinds)
{
	vector_for_each(kind, &kinds->all) {
		drop_samples(*kind);
		vector_deinit(&(*kind)->refuted);
		free(*kind);
	}
	vector_deinit(&kinds->all);
}

struct handle_kind *handle_kinds_get(struct handle_kinds *kinds, const struct module *library,
				     uint64_t table, struct handle_shape shape, bool has_clones)
{
	struct kind_key key = { library->build_id, table, shape };
	uint64_t file[] = { library->device, library->inode, library->modified_ns };
	uint64_t file_hash = key.library.size ? 0 : hash_bytes(file, sizeof(file), 0);
	vector_for_each(kind, &kinds->all) {
		if ((*kind)->file_hash == file_hash && kind_keys_agree(&(*kind)->key, &key))
			return *kind;
	}
	if (kinds->all.count == MAX_KINDS)
		return NULL;
	struct handle_kind *kind = NEW(struct handle_kind);
	*kind = (struct handle_kind){ .key = key,
				      .file_hash = file_hash,
				      .has_clones = has_clones };
	kind->has_remembered = path_file_find(&key, &kind->remembered);
	vector_push(&kinds->all, kind);
	return kind;
}

static bool is_remembered(const struct handle_kind *kind, const struct name_path *path)
{
	return kind->has_remembered && paths_are_equal(&kind->remembered, path);
}

/* NULL forgets. */
static void remember(struct handle_kind *kind, const struct name_path *path)
{
	path_file_store(&kind->key, path);
	kind->has_remembered = path;
	if (path)
		kind->remembered = *path;
}

static void set_verdict(struct handle_kind *kind, struct path_verdict verdict)
{
	kind->version += verdict.trust != kind->verdict.trust ||
			 !paths_are_equal(&verdict.path, &kind->verdict.path);
	kind->verdict = verdict;
	kind->has_news = false;
	if (verdict.trust == PATH_SETTLED)
		drop_samples(kind);
}

static void weigh_samples(struct handle_kind *kind)
{
	struct path_verdict verdict = path_search_run(&(struct path_search){
		kind->samples, kind->sample_count, kind->has_clones,
		kind->has_remembered ? &kind->remembered : NULL, &kind->refuted });
	if (verdict.is_worth_keeping && !is_remembered(kind, &verdict.path))
		remember(kind, &verdict.path);
	else if (verdict.refutes_remembered)
		remember(kind, NULL);
	set_verdict(kind, verdict);
}

void handle_kinds_update(struct handle_kinds *kinds)
{
	vector_for_each(kind, &kinds->all) {
		if ((*kind)->has_news)
			weigh_samples(*kind);
	}
}

static bool is_same_handle(const struct sample *one, const struct sample *other)
{
	return one->process == other->process &&
	       one->snapshot->objects.items->address == other->snapshot->objects.items->address;
}

/* A newer sample takes the place of an older one of its handle, unless that knows more. */
static struct sample *place_for(struct handle_kind *kind, const struct sample *sample)
{
	enum { KEPT = MAX_SAMPLES / 2 };
	for (struct sample *old = kind->samples; old < kind->samples + kind->sample_count; old++) {
		if (is_same_handle(old, sample) && old->is_certain == sample->is_certain)
			return old;
	}
	if (kind->sample_count == MAX_SAMPLES)
		return &kind->samples[KEPT + kind->samples_added % (MAX_SAMPLES - KEPT)];
	kind->samples[kind->sample_count] = (struct sample){ 0 };
	return &kind->samples[kind->sample_count++];
}

static bool shows_less(const struct snapshot *newer, const struct snapshot *older)
{
	return !newer->was_filled &&
	       snapshot_count_holes(newer) > (older->was_filled ? 0 : snapshot_count_holes(older));
}

static void note_news(struct handle_kind *kind)
{
	kind->has_news = true;
	if (kind->samples_added <= URGENT_SAMPLES)
		weigh_samples(kind);
}

static bool wants_samples(const struct handle_kind *kind)
{
	return kind->verdict.trust != PATH_SETTLED && kind->refuted.count < MAX_REFUTED_PATHS;
}

void handle_kind_add_sample(struct handle_kind *kind, struct sample sample)
{
	if (!wants_samples(kind) || !snapshot_has_text(sample.snapshot))
		return;
	struct sample *place = place_for(kind, &sample);
	if (place->snapshot && shows_less(sample.snapshot, place->snapshot))
		return;
	snapshot_retain(sample.snapshot);
	kernel_retain(sample.known);
	release_sample(place);
	*place = sample;
	kind->samples_added++;
	note_news(kind);
}

void handle_kind_add_hint(struct handle_kind *kind, const struct snapshot *snapshot,
			  struct kernel *kernel)
{
	for (size_t i = 0; i < kind->sample_count; i++) {
		if (kind->samples[i].snapshot == snapshot && !kind->samples[i].known) {
			kind->samples[i].known = kernel_retain(kernel);
			note_news(kind);
		}
	}
}

void handle_kind_refute(struct handle_kind *kind)
{
	vector_push(&kind->refuted, kind->verdict.path);
	if (is_remembered(kind, &kind->verdict.path))
		remember(kind, NULL);
	set_verdict(kind, (struct path_verdict){ PATH_NONE });
	kind->has_news = wants_samples(kind) && kind->sample_count;
}
