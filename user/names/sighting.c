#include "names/sighting.h"

#include "base/hashmap.h"
#include "names/symbol_kernel.h"

struct sighting *sighting_create(struct handle_kind *kind, uint32_t epoch, uint64_t deadline_ns)
{
	struct sighting *sighting = NEW(struct sighting);
	*sighting = (struct sighting){ 1, kind, epoch, deadline_ns };
	return sighting;
}

struct sighting *sighting_retain(struct sighting *sighting)
{
	if (sighting)
		sighting->references++;
	return sighting;
}

void sighting_release(struct sighting *sighting)
{
	if (!sighting || --sighting->references)
		return;
	snapshot_release(sighting->snapshot);
	kernel_release(sighting->kernel);
	free(sighting);
}

void sighting_set_snapshot(struct sighting *sighting, struct snapshot *snapshot)
{
	snapshot_release(sighting->snapshot);
	sighting->snapshot = snapshot_retain(snapshot);
	sighting->has_path = sighting->has_hint = false;
}

void sighting_drop_snapshot(struct sighting *sighting)
{
	snapshot_release(sighting->snapshot);
	sighting->snapshot = NULL;
}

void sighting_set_text(struct sighting *sighting, const struct name_path *path, const char *text,
		       const struct sighting *earlier)
{
	uint64_t hash = text ? hash_string(text, 0) : 0;
	struct kernel *kernel = earlier && earlier->text_hash == hash ? earlier->kernel : NULL;
	kernel = kernel || !text ? kernel_retain(kernel) : kernel_of_symbol(text, NAME_FROM_MEMORY);
	kernel_release(sighting->kernel);
	sighting->kernel = kernel;
	sighting->text_hash = hash;
	sighting->path = *path;
	sighting->has_path = true;
}

struct kernel *sighting_kernel(struct sighting *sighting)
{
	const struct path_verdict *verdict = sighting ? &sighting->kind->verdict : NULL;
	if (!verdict || verdict->trust == PATH_NONE)
		return NULL;
	if (!sighting->has_path || !paths_are_equal(&sighting->path, &verdict->path)) {
		if (!sighting->snapshot)
			return NULL;
		sighting_set_text(sighting, &verdict->path,
				  snapshot_follow(sighting->snapshot, &verdict->path).text, NULL);
	}
	if (verdict->trust == PATH_SETTLED)
		sighting_drop_snapshot(sighting);
	return sighting->kernel;
}

bool sighting_is_pending(struct sighting *sighting, uint64_t now_ns)
{
	if (sighting && now_ns < sighting->read_deadline_ns && !sighting_kernel(sighting))
		return true;
	return sighting && now_ns < sighting->deadline_ns &&
	       (sighting->kind->verdict.trust != PATH_SETTLED || !sighting_kernel(sighting));
}

void sighting_compare(struct sighting *sighting, struct kernel *kernel)
{
	if (!sighting || sighting->has_hint)
		return;
	sighting->has_hint = true;
	if (sighting->snapshot)
		handle_kind_add_hint(sighting->kind, sighting->snapshot, kernel);
	/* A kernel with C linkage, or one that is private to its file, has several spellings. */
	const char *last_part = strrchr(kernel->short_name, ':');
	const struct kernel *found = sighting_kernel(sighting);
	if (found && !strstr(found->full_name, last_part ? last_part + 1 : kernel->short_name))
		handle_kind_refute(sighting->kind);
}
