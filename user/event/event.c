#include "event/event.h"

#include <stdlib.h>
#include <string.h>

#include "base/hashmap.h"
#include "base/memory.h"

void args_set_shape(struct call_args *args, enum shape shape, const uint64_t sizes[3])
{
	args->known_shapes |= 1U << shape;
	memcpy(args->shapes[shape], sizes, sizeof(args->shapes[shape]));
}

void args_complete(struct call_args *args, const struct call_args *other)
{
	for (int number = 0; number < NUMBER_KINDS; number++) {
		if (args_have(other, number) && !args_have(args, number))
			args_set(args, number, other->numbers[number]);
	}
	for (int shape = 0; shape < SHAPE_KINDS; shape++) {
		if ((other->known_shapes & ~args->known_shapes) >> shape & 1)
			args_set_shape(args, shape, other->shapes[shape]);
	}
	if (args->direction == DIRECTION_UNKNOWN)
		args->direction = other->direction;
}

const char *category_name(enum category category)
{
	static const char *const names[CATEGORY_COUNT] = {
		[CATEGORY_LAUNCH] = "launch", [CATEGORY_COPY] = "copy", [CATEGORY_ALLOC] = "alloc",
		[CATEGORY_FREE] = "free",     [CATEGORY_SYNC] = "sync", [CATEGORY_OTHER] = "other",
	};
	return names[category];
}

const char *direction_name(enum direction direction)
{
	static const char *const names[] = {
		[DIRECTION_UNKNOWN] = "unknown",
		[DIRECTION_HOST_TO_HOST] = "HtoH",
		[DIRECTION_HOST_TO_DEVICE] = "HtoD",
		[DIRECTION_DEVICE_TO_HOST] = "DtoH",
		[DIRECTION_DEVICE_TO_DEVICE] = "DtoD",
		[DIRECTION_PEER] = "PtoP",
		[DIRECTION_FILL] = "fill",
	};
	return names[direction];
}

const char *name_source_name(enum name_source source)
{
	return source == NAME_FROM_CREATION ? "creation" : "symbol";
}

struct kernel *kernel_create(char *full_name, char *short_name, enum name_source source)
{
	struct kernel *kernel = NEW(struct kernel);
	kernel->references = 1;
	kernel->source = source;
	kernel->hash = hash_string(full_name, 0);
	kernel->full_name = full_name;
	kernel->short_name = short_name;
	return kernel;
}

struct kernel *kernel_retain(struct kernel *kernel)
{
	if (kernel)
		kernel->references++;
	return kernel;
}

void kernel_release(struct kernel *kernel)
{
	if (!kernel || --kernel->references)
		return;
	free(kernel->full_name);
	free(kernel->short_name);
	free(kernel);
}
