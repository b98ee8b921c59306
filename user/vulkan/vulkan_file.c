#include "vulkan/vulkan_file.h"

void vulkan_file_note_symbol(struct vulkan_file *file, const struct elf_symbol *symbol)
{
	static const char *const names[LOADER_EXPORTS] = { "vkGetDeviceProcAddr",
							   "vkGetDeviceQueue", "vkDestroyDevice",
							   "vkGetDeviceQueue2" };
	if (!symbol->is_function || strncmp(symbol->name, "vk", 2) != 0)
		return;
	if (!strcmp(symbol->name, "vk_icdGetInstanceProcAddr") ||
	    !strcmp(symbol->name, "vkNegotiateLoaderLayerInterfaceVersion"))
		file->is_below_loader = true;
	for (int i = 0; i < LOADER_EXPORTS; i++) {
		if (!strcmp(symbol->name, names[i]))
			file->exports[i] =
				(struct site_choice){ symbol->elf_address, symbol->size };
	}
}

void vulkan_file_deinit(struct vulkan_file *file)
{
	table_layout_deinit(&file->layout);
	error_destroy(file->unknown_layout);
}

bool vulkan_file_is_loader(const struct vulkan_file *file)
{
	for (int i = 0; i < EXPORT_GET_DEVICE_QUEUE_2; i++) {
		if (!file->exports[i].function_address)
			return false;
	}
	return !file->is_below_loader;
}

const struct table_layout *vulkan_file_layout(struct vulkan_file *file, const struct module *module)
{
	if (!file->layout.functions.count && !file->unknown_layout)
		file->unknown_layout = table_layout_read(module, &file->layout);
	return file->unknown_layout ? NULL : &file->layout;
}
