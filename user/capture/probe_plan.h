/* Which probes a file gets, and where. A file is a runtime by the symbols that it defines. */
#pragma once

#include "capture/links.h"
#include "process/module.h"

struct probe_plan {
	site_vector sites;	  /* For every API, timed wherever that is safe. */
	struct error *unreadable; /* Why the symbols could not be read in full, or NULL. */
};

/* Made on first use, and kept with the module. One thread calls this. */
const struct probe_plan *probe_plan_of(struct module *module);

/* `apis` has a bit for each enum api. */
void probe_plan_select(const struct probe_plan *plan, unsigned int apis, bool entry_only,
		       site_vector *sites_out);
/* The titles of the runtimes among the sites, such as "CUDA driver", to be freed. */
char *probe_plan_describe(const site_vector *sites);
