#include "capture/rewrite_watch.h"

#include <sys/inotify.h>
#include <unistd.h>

#include "base/file.h"

void rewrite_watch_init(struct rewrite_watch *watch)
{
	*watch = (struct rewrite_watch){ .fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC) };
}

void rewrite_watch_deinit(struct rewrite_watch *watch)
{
	close_indirect(&watch->fd);
	hashmap_deinit(&watch->uses);
}

int rewrite_watch_add(struct rewrite_watch *watch, const struct module *module)
{
	int id = inotify_add_watch(watch->fd, file_path_of(module->fd).text, IN_MODIFY);
	if (id <= 0)
		return 0;
	hashmap_put_number(&watch->uses, id, hashmap_get_number(&watch->uses, id) + 1);
	return id;
}

void rewrite_watch_remove(struct rewrite_watch *watch, int id)
{
	uint64_t uses = hashmap_get_number(&watch->uses, id);
	if (uses > 1)
		hashmap_put_number(&watch->uses, id, uses - 1);
	else if (hashmap_remove(&watch->uses, id))
		inotify_rm_watch(watch->fd, id);
}

void rewrite_watch_take(struct rewrite_watch *watch, int_vector *ids)
{
	/* Events about a file carry no name, so they are all of one size. */
	for (struct inotify_event event; read(watch->fd, &event, sizeof(event)) == sizeof(event);) {
		if (event.mask & IN_MODIFY)
			vector_push(ids, event.wd);
	}
}
