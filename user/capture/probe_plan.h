/* Which probes a file gets, and where. A file is a runtime by the symbols that it defines. */
#pragma once

#include "base/hashmap.h"
#include "capture/links.h"
#include "runtimes/catalog.h"
#include "vulkan/vulkan_file.h"

struct probe_plan {
	site_vector sites;	  /* For every API, timed wherever that is safe. */
	struct error *unreadable; /* Why the symbols could not be read in full, or NULL. */
	struct hashmap choices;	  /* From a function's address to its struct site_choice. */
	struct vulkan_file vulkan;
};

/* Made on first use, and kept with the module. One thread calls all but the last of these. */
const struct probe_plan *probe_plan_of(struct module *module);
struct vulkan_file *probe_plan_vulkan(struct module *module);

struct probed_function {
	uint64_t elf_address, size;
	const struct probe *probe;
};

typedef VECTOR(struct probed_function) function_vector;

/* Appends a site for each address, also where no symbol names it. This sorts the functions. */
void probe_plan_place(struct module *module, function_vector *functions, site_vector *sites);
/* Appends the sites of a Vulkan loader that raise alarms. */
void probe_plan_place_alarms(struct module *module, site_vector *sites);

/* `apis` has a bit for each enum api. */
void probe_plan_select(const site_vector *planned, unsigned int apis, bool entry_only,
		       site_vector *sites_out);
/* The titles of the runtimes among the sites, such as "CUDA driver", to be freed. */
char *probe_plan_describe(const site_vector *sites);

/* Whether the file is known to be a Vulkan driver or layer. Accepts NULL. */
bool probe_plan_is_below_vulkan_loader(const struct module *module);
