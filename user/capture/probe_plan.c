#include "capture/probe_plan.h"

#include "base/hashmap.h"
#include "capture/probe_site.h"
#include "python/interpreter.h"
#include "runtimes/catalog.h"

/* A real library has a few hundred. */
enum { MAX_SITES = 4096 };

struct search {
	const struct module *module;
	struct hashmap probes; /* By the function's address, because aliases share one. */
	VECTOR(struct site_choice) choices;
	struct python_symbols python;
};

static void consider_symbol(void *context, const struct elf_symbol *symbol)
{
	struct search *search = context;
	python_symbols_note(&search->python, symbol);
	const struct probe *probe = symbol->is_function ? catalog_find(symbol->name) : NULL;
	if (!probe || search->choices.count == MAX_SITES)
		return;
	const struct segment *segment = module_segment_at(search->module, symbol->elf_address);
	if (!segment || !segment->executable ||
	    symbol->elf_address - segment->elf_address >= segment->file_size)
		return;

	const struct probe *alias = hashmap_get(&search->probes, symbol->elf_address);
	if (!alias)
		vector_push(&search->choices,
			    (struct site_choice){ symbol->elf_address, symbol->size });
	if (!alias || probe->id < alias->id)
		hashmap_put(&search->probes, symbol->elf_address, (void *)probe);
}

static void destroy_plan(void *data)
{
	struct probe_plan *plan = data;
	vector_deinit(&plan->sites);
	error_destroy(plan->unreadable);
	free(plan);
}

static void *create_plan(struct module *module)
{
	struct probe_plan *plan = NEW(struct probe_plan);
	struct search search = { module };
	plan->unreadable = module_visit_symbols(module, true, consider_symbol, &search);
	python_interpreter_conclude(module, &search.python);
	probe_site_choose_all(module, search.choices.items, search.choices.count);
	vector_for_each(choice, &search.choices) {
		const struct probe *probe = hashmap_get(&search.probes, choice->function_address);
		const struct segment *segment = module_segment_at(module, choice->function_address);
		vector_push(&plan->sites,
			    (struct site){
				    .file_offset = choice->site_address - segment->elf_address +
						   segment->file_offset,
				    .probe = probe->id,
				    .flags = (probe_has_return(probe) ? RECORD_TIMED : 0) |
					     (choice->is_emulated ? 0 : RECORD_STEPPED),
			    });
	}
	hashmap_deinit(&search.probes);
	vector_deinit(&search.choices);
	return plan;
}

const struct probe_plan *probe_plan_of(struct module *module)
{
	return module_derive(module, MODULE_PROBE_PLAN, create_plan, destroy_plan);
}

void probe_plan_select(const struct probe_plan *plan, unsigned int apis, bool entry_only,
		       site_vector *sites_out)
{
	*sites_out = (site_vector){ 0 };
	vector_for_each(planned, &plan->sites) {
		const struct probe *probe = catalog_probe(planned->probe);
		if (!(apis >> probe->runtime->api & 1) || (entry_only && probe_needs_return(probe)))
			continue;
		struct site site = *planned;
		if (entry_only)
			site.flags &= ~RECORD_TIMED;
		vector_push(sites_out, site);
	}
}

char *probe_plan_describe(const site_vector *sites)
{
	char *titles = must_strdup("");
	vector_for_each(site, sites) {
		const char *title = catalog_probe(site->probe)->runtime->title;
		if (strstr(titles, title))
			continue;
		AUTO_FREE char *before = titles;
		titles = must_format("%s%s%s", before, *before ? ", " : "", title);
	}
	return titles;
}
