/* The arguments of a call, as the writer and the reader both number and spell them. */
#pragma once

#include "event/event.h"

/* The numbers come first, then the shapes and the texts, so that each has its own index. */
enum annotation {
	FIRST_SHAPE = NUMBER_KINDS,
	FIRST_TEXT = FIRST_SHAPE + SHAPE_KINDS,
	ANNOTATE_CALL = FIRST_TEXT + TEXT_KINDS,
	ANNOTATE_API,
	ANNOTATE_KERNEL,
	ANNOTATE_NAME_SOURCE,
	ANNOTATE_DIRECTION,
	ANNOTATE_INCOMPLETE,
	ANNOTATE_STACK_CUT,
	ANNOTATE_DRIVER,
	ANNOTATE_TIMELINE,
	ANNOTATE_CAPTURE,
	ANNOTATE_KERNELS,
	ANNOTATE_KERNEL_COUNT,
	ANNOTATE_SAMPLED,
	ANNOTATION_KINDS,
};

/* The name is NULL for the ids of device work, which are arrows instead. */
extern const struct annotation_spec {
	const char *name;
	unsigned int field;
} annotations[ANNOTATION_KINDS];
