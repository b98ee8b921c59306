#include "devices/vendor_library.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/vector.h"

enum { MAX_TRIES = 64 };

/* Returns the name of the file that the loader says it lacks, to be freed; or NULL. */
static char *missing_file(const char *complaint)
{
	const char *end = strstr(complaint, ": cannot open shared object file: No such file");
	return end ? must_format("%.*s", (int)(end - complaint), complaint) : NULL;
}

static char *find_dependency(const char *name, const char *needed_by, const char *const *folders)
{
	const char *slash = strrchr(needed_by, '/');
	char *path = must_format("%.*s/%s", slash ? (int)(slash - needed_by) : 0, needed_by, name);
	for (bool may_use = slash; !may_use || access(path, F_OK); may_use = true) {
		free(path);
		if (!*folders)
			return NULL;
		path = must_format("%s/%s", *folders++, name);
	}
	return path;
}

/* sudo drops LD_LIBRARY_PATH, but a library that is loaded already is found by its name. */
static struct error *open_with_dependencies(const char *path, const char *const *folders,
					    void **library_out)
{
	text_vector wanted = { 0 };
	vector_push(&wanted, must_strdup(path));
	struct error *err = NULL;
	for (int tries = 0; wanted.count && !err; tries++) {
		char *next = wanted.items[wanted.count - 1];
		*library_out = dlopen(next, RTLD_LAZY | RTLD_GLOBAL);
		if (*library_out) {
			free(wanted.items[--wanted.count]);
			continue;
		}
		AUTO_FREE char *complaint = must_strdup(dlerror());
		AUTO_FREE char *missing = missing_file(complaint);
		char *dependency = NULL;
		if (missing && !strcmp(missing, path))
			err = error_errno(ENODEV, "%s", path);
		else if (missing && tries < MAX_TRIES &&
			 (dependency = find_dependency(missing, next, folders)))
			vector_push(&wanted, dependency);
		else
			err = error_create("cannot load %s: %s", path, complaint);
	}
	text_vector_deinit(&wanted);
	return err;
}

struct error *vendor_library_open(const char *const *paths, const char *const *folders,
				  void **library_out)
{
	struct error *first = NULL;
	for (; *paths; paths++) {
		struct error *err = open_with_dependencies(*paths, folders, library_out);
		bool replaces = !err || !first || first->code == ENODEV;
		error_destroy(replaces ? first : err);
		first = replaces ? err : first;
		if (!err)
			break;
	}
	return first;
}
