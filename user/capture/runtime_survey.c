#include "capture/runtime_survey.h"

#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "capture/probe_plan.h"
#include "process/module_cache.h"

static const char usual_folders[] = "/usr/lib/*-linux-gnu:/usr/lib64:/usr/lib:/usr/local/lib:"
				    "/usr/local/cuda*/lib64:/opt/rocm*/lib:/usr/lib/wsl/lib";
static const char usual_names[] = "{libcuda,libcudart,libamdhip64,libOpenCL}.so*";

struct survey {
	struct module_cache modules;
	struct hashmap numbers; /* From a module to its index + 1. */
	runtime_vector *runtimes;
	int pid;
};

/* Returns NULL if the file is no runtime. */
static struct found_runtime *runtime_at(struct survey *survey, const struct mapped_range *range)
{
	struct module *module;
	error_destroy(module_cache_open(&survey->modules, survey->pid, range, &module));
	const site_vector *sites = module ? &probe_plan_of(module)->sites : NULL;
	uint64_t number = hashmap_get_number(&survey->numbers, (uintptr_t)module);
	if (!number && sites && sites->count) {
		struct found_runtime runtime = { probe_plan_describe(sites),
						 must_strdup(module->path), sites->count };
		vector_for_each(site, sites)
			runtime.stepped_functions += (site->flags & RECORD_STEPPED) != 0;
		vector_push(survey->runtimes, runtime);
		number = survey->runtimes->count;
		hashmap_put_number(&survey->numbers, (uintptr_t)module, number);
	}
	module_release(module);
	return number ? &survey->runtimes->items[number - 1] : NULL;
}

static void note_mapping(void *context, const struct mapped_range *range)
{
	struct survey *survey = context;
	struct found_runtime *runtime = range->executable ? runtime_at(survey, range) : NULL;
	if (!runtime || (runtime->users.count &&
			 runtime->users.items[runtime->users.count - 1].pid == survey->pid))
		return;
	char *name = procfs_read_name(survey->pid);
	if (name)
		vector_push(&runtime->users, (struct runtime_user){ survey->pid, name });
}

static void survey_processes(struct survey *survey, const int_vector *skipped_pids)
{
	int_vector pids = { 0 };
	procfs_list_processes(&pids);
	vector_for_each(pid, &pids) {
		survey->pid = *pid;
		if (!int_vector_has(skipped_pids, *pid))
			error_destroy(procfs_visit_mappings(*pid, note_mapping, survey));
	}
	vector_deinit(&pids);
}

static void survey_folders(struct survey *survey, const char *folders)
{
	survey->pid = getpid();
	AUTO_FREE char *copy = must_strdup(folders ? folders : "");
	for (char *rest = copy, *folder; (folder = strsep(&rest, ":"));) {
		AUTO_FREE char *pattern = must_format("%s/%s", folder, usual_names);
		glob_t found = { 0 };
		glob(pattern, GLOB_BRACE, NULL, &found);
		for (size_t i = 0; i < found.gl_pathc; i++) {
			AUTO_FREE char *path = realpath(found.gl_pathv[i], NULL);
			struct stat status;
			if (path && !stat(path, &status))
				runtime_at(survey, &(struct mapped_range){ .device = status.st_dev,
									   .inode = status.st_ino,
									   .path = path });
		}
		globfree(&found);
	}
}

void runtime_survey(const int_vector *skipped_pids, runtime_vector *runtimes)
{
	struct survey survey = { .runtimes = runtimes };
	survey_processes(&survey, skipped_pids);
	survey_folders(&survey, usual_folders);
	survey_folders(&survey, getenv("LD_LIBRARY_PATH"));
	hashmap_deinit(&survey.numbers);
	module_cache_deinit(&survey.modules);
}

void runtime_vector_deinit(runtime_vector *runtimes)
{
	vector_for_each(runtime, runtimes) {
		vector_for_each(user, &runtime->users)
			free(user->name);
		vector_deinit(&runtime->users);
		free(runtime->titles);
		free(runtime->path);
	}
	vector_deinit(runtimes);
}
