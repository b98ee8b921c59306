/*
 * Which function is in which slot of a loader's device dispatch table.
 *
 * The order differs between releases and with the build's options, and the exports reach only a
 * part of the table. So it is read from the loader's own code, which fills the slots one after the
 * other, each by name.
 */
#pragma once

#include "process/module.h"

/* Up to 1.2.199, the loader had none. */
#define VULKAN_TABLE_MAGIC 0x10ADED040410ADEDULL

struct table_layout {
	text_vector functions; /* By slot. NULL for the magic number and vkGetDeviceProcAddr. */
};

struct error *table_layout_read(const struct module *loader, struct table_layout *layout_out);
void table_layout_deinit(struct table_layout *layout);

/* Whether the names differ only in an extension's ending, such as KHR. */
bool vulkan_are_aliases(const char *one, const char *other);
