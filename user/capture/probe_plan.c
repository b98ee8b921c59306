#include "capture/probe_plan.h"

#include "bpf/vulkan/alarms.h"
#include "python/interpreter.h"

/* A real library has a few thousand at most, and each may be in two symbol tables. */
enum { MAX_FUNCTIONS = 2 * MAX_PROBES };

struct search {
	struct probe_plan *plan;
	function_vector functions;
	struct python_symbols python;
};

static void consider_symbol(void *context, const struct elf_symbol *symbol)
{
	struct search *search = context;
	python_symbols_note(&search->python, symbol);
	vulkan_file_note_symbol(&search->plan->vulkan, symbol);
	const struct probe *probe = symbol->is_function ? catalog_find(symbol->name) : NULL;
	if (probe && (symbol->is_global || !probe->runtime->needs_exports) &&
	    search->functions.count < MAX_FUNCTIONS)
		vector_push(&search->functions,
			    (struct probed_function){ symbol->elf_address, symbol->size, probe });
}

/*
 * Elsewhere, a Vulkan name is a wrapper's or a driver's, and the dispatch tables tell whether it is
 * called. Nothing merges a silent call with the one in the table.
 */
static void leave_vulkan_to_tables(struct search *search)
{
	bool is_loader = vulkan_file_is_loader(&search->plan->vulkan);
	size_t kept = 0;
	vector_for_each(function, &search->functions) {
		const struct probe *probe = function->probe;
		if (probe->runtime->api != API_VULKAN || (is_loader && !row_is_silent(probe->row)))
			search->functions.items[kept++] = *function;
	}
	search->functions.count = kept;
}

static bool is_code(const struct module *module, uint64_t elf_address)
{
	const struct segment *segment = module_segment_at(module, elf_address);
	return segment && segment->executable &&
	       elf_address - segment->elf_address < segment->file_size;
}

/* A choice can take a search through all the file's code, so it is made once. */
static void choose_sites(struct probe_plan *plan, const struct module *module,
			 const function_vector *functions)
{
	VECTOR(struct site_choice) choices = { 0 };
	vector_for_each(function, functions) {
		uint64_t address = function->elf_address;
		if (!is_code(module, address) || hashmap_get(&plan->choices, address))
			continue;
		hashmap_put(&plan->choices, address, NEW(struct site_choice));
		vector_push(&choices, (struct site_choice){ address, function->size });
	}
	probe_site_choose_all(module, choices.items, choices.count);
	vector_for_each(choice, &choices)
		*(struct site_choice *)hashmap_get(&plan->choices, choice->function_address) =
			*choice;
	vector_deinit(&choices);
}

static uint64_t file_offset_of(const struct module *module, const struct site_choice *choice)
{
	const struct segment *segment = module_segment_at(module, choice->function_address);
	return choice->site_address - segment->elf_address + segment->file_offset;
}

static int compare_functions(const void *one, const void *other)
{
	const struct probed_function *a = one, *b = other;
	int order = COMPARE(a->elf_address, b->elf_address);
	return order ? order : COMPARE(a->probe->id, b->probe->id);
}

/* Of aliases, which share an address, the first row counts. */
static void place(struct probe_plan *plan, const struct module *module, function_vector *functions,
		  site_vector *sites)
{
	vector_sort(functions, compare_functions);
	choose_sites(plan, module, functions);
	const struct site_choice *previous = NULL;
	vector_for_each(function, functions) {
		const struct site_choice *choice =
			hashmap_get(&plan->choices, function->elf_address);
		if (!choice || choice == previous)
			continue;
		previous = choice;
		uint16_t flags = (probe_has_return(function->probe) ? RECORD_TIMED : 0) |
				 (choice->is_emulated ? 0 : RECORD_STEPPED);
		vector_push(sites, (struct site){ file_offset_of(module, choice),
						  function->probe->id, flags });
	}
}

static void destroy_plan(void *data)
{
	struct probe_plan *plan = data;
	vector_deinit(&plan->sites);
	error_destroy(plan->unreadable);
	hashmap_free_all(&plan->choices);
	vulkan_file_deinit(&plan->vulkan);
	free(plan);
}

static void *create_plan(struct module *module)
{
	struct probe_plan *plan = NEW(struct probe_plan);
	struct search search = { plan };
	plan->unreadable = module_visit_symbols(module, true, consider_symbol, &search);
	python_interpreter_conclude(module, &search.python);
	leave_vulkan_to_tables(&search);
	place(plan, module, &search.functions, &plan->sites);
	vector_deinit(&search.functions);
	return plan;
}

static struct probe_plan *plan_of(struct module *module)
{
	return module_derive(module, MODULE_PROBE_PLAN, create_plan, destroy_plan);
}

const struct probe_plan *probe_plan_of(struct module *module)
{
	return plan_of(module);
}

struct vulkan_file *probe_plan_vulkan(struct module *module)
{
	return &plan_of(module)->vulkan;
}

void probe_plan_place(struct module *module, function_vector *functions, site_vector *sites)
{
	place(plan_of(module), module, functions, sites);
}

void probe_plan_place_alarms(struct module *module, site_vector *sites)
{
	struct probe_plan *plan = plan_of(module);
	const struct site_choice *exports = plan->vulkan.exports;
	function_vector functions = { 0 };
	for (int i = 0; i < LOADER_EXPORTS; i++)
		vector_push(&functions, (struct probed_function){ exports[i].function_address,
								  exports[i].function_size });
	choose_sites(plan, module, &functions);
	vector_deinit(&functions);
	for (int i = 0; i < LOADER_EXPORTS; i++) {
		uint64_t address = exports[i].function_address;
		const struct site_choice *choice = hashmap_get(&plan->choices, address);
		if (address && choice)
			vector_push(sites, (struct site){ file_offset_of(module, choice),
							  i == EXPORT_DESTROY_DEVICE
								  ? ALARM_DEVICE_DESTROYED
								  : ALARM_DEVICE_USED });
	}
}

bool probe_plan_is_below_vulkan_loader(const struct module *module)
{
	const struct probe_plan *plan = module ? module->slots[MODULE_PROBE_PLAN].data : NULL;
	return plan && plan->vulkan.is_below_loader;
}

void probe_plan_select(const site_vector *planned, unsigned int apis, bool entry_only,
		       site_vector *sites_out)
{
	*sites_out = (site_vector){ 0 };
	vector_for_each(offered, planned) {
		const struct probe *probe = catalog_probe(offered->probe);
		if (!(apis >> probe->runtime->api & 1) || (entry_only && probe_needs_return(probe)))
			continue;
		struct site site = *offered;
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
