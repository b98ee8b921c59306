#include "symbols/lookup.h"

struct lookup *lookup_create(enum lookup_kind kind, struct module *module, uint64_t elf_address)
{
	struct lookup *lookup = NEW(struct lookup);
	lookup->kind = kind;
	lookup->module = module_retain(module);
	lookup->elf_address = elf_address;
	return lookup_retain(lookup);
}

struct lookup *lookup_retain(struct lookup *lookup)
{
	if (lookup)
		lookup->references++;
	return lookup;
}

void lookup_release(struct lookup *lookup)
{
	if (!lookup || --lookup->references)
		return;
	module_release(lookup->module);
	places_deinit(&lookup->places);
	free(lookup);
}

void places_deinit(place_vector *places)
{
	vector_for_each(place, places) {
		free(place->function);
		free(place->file);
	}
	vector_deinit(places);
}
