/*
 * A stand-in for a Level Zero driver, whose calls succeed without a GPU. The real loader takes it
 * through ZE_ENABLE_ALT_DRIVERS.
 */
#include <level_zero/ze_ddi.h>
#include <stdlib.h>
#include <string.h>

/* Each ignores the arguments that it does not name. */
#define ENTRY(function) ((void *)(function))

enum { DEVICE_BYTES = 1 << 30 };
/* Places in tables, from version 1.17 on. Debian 12's header ends before them. */
enum { BEGIN_CAPTURE = 45, END_CAPTURE = 48, APPEND_GRAPH = 50, INSTANTIATE_GRAPH = 3 };

struct kernel {
	char name[64];
};

/* A list that is made after another was destroyed has the same address. */
static char lists[16], others[64];
static unsigned int lists_used, others_used;
static uintptr_t next_address = 0x7e0000000000;

/* Exported, because the link gives it the names of the tables that stay empty. */
ze_result_t succeed(void)
{
	return ZE_RESULT_SUCCESS;
}

static ze_result_t create_object(void *context, void *device, const void *description, void **out)
{
	*out = &others[others_used++ % sizeof(others)];
	return ZE_RESULT_SUCCESS;
}

static ze_result_t create_graph(void *source, const void *extensions, void **out)
{
	return create_object(NULL, NULL, NULL, out);
}

static ze_result_t get_drivers(uint32_t *count, void **out)
{
	static void *driver[8];
	*count = 1;
	if (out)
		*out = driver;
	return ZE_RESULT_SUCCESS;
}

static ze_result_t create_list(void *context, void *device, const void *description, void **out)
{
	*out = &lists[lists_used++ % sizeof(lists)];
	return ZE_RESULT_SUCCESS;
}

static ze_result_t clone_list(void *list, void **out)
{
	return create_list(NULL, NULL, NULL, out);
}

static ze_result_t destroy_list(void *list)
{
	lists_used--;
	return ZE_RESULT_SUCCESS;
}

static ze_result_t create_kernel(void *module, const ze_kernel_desc_t *description,
				 struct kernel **out)
{
	*out = calloc(1, sizeof(**out));
	if (!*out)
		return ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
	/* Scrambled, so that only the calls can tell a tracer the name. */
	strncpy((*out)->name, description->pKernelName, sizeof((*out)->name) - 1);
	for (size_t i = 0; i < sizeof((*out)->name); i++)
		(*out)->name[i] = (char)~(*out)->name[i];
	return ZE_RESULT_SUCCESS;
}

static ze_result_t get_kernel_name(const struct kernel *kernel, size_t *size, char *name)
{
	*size = sizeof(kernel->name);
	for (size_t i = 0; name && i < *size; i++)
		name[i] = (char)~kernel->name[i];
	return ZE_RESULT_SUCCESS;
}

static ze_result_t set_group_size(void *kernel, uint32_t x, uint32_t y, uint32_t z)
{
	return x * y * z <= 1024 ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION;
}

static ze_result_t allocate_host(void *context, const void *description, size_t size,
				 size_t alignment, void **out)
{
	if (size > DEVICE_BYTES)
		return ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
	memcpy(out, &next_address, sizeof(*out));
	next_address += size;
	return ZE_RESULT_SUCCESS;
}

static ze_result_t allocate_device(void *context, const void *description, size_t size,
				   size_t alignment, void *device, void **out)
{
	return allocate_host(context, description, size, alignment, out);
}

static ze_result_t allocate_shared(void *context, const void *on_device, const void *on_host,
				   size_t size, size_t alignment, void *device, void **out)
{
	return allocate_host(context, on_host, size, alignment, out);
}

ze_result_t zeGetGlobalProcAddrTable(ze_api_version_t version, ze_global_dditable_t *pDdiTable)
{
	pDdiTable->pfnInit = ENTRY(succeed);
	return ZE_RESULT_SUCCESS;
}

ze_result_t zeGetDriverProcAddrTable(ze_api_version_t version, ze_driver_dditable_t *pDdiTable)
{
	pDdiTable->pfnGet = ENTRY(get_drivers);
	pDdiTable->pfnGetProperties = ENTRY(succeed);
	pDdiTable->pfnGetExtensionProperties = ENTRY(succeed);
	return ZE_RESULT_SUCCESS;
}

ze_result_t zeGetCommandQueueProcAddrTable(ze_api_version_t version,
					   ze_command_queue_dditable_t *pDdiTable)
{
	pDdiTable->pfnCreate = ENTRY(create_object);
	pDdiTable->pfnExecuteCommandLists = ENTRY(succeed);
	pDdiTable->pfnSynchronize = ENTRY(succeed);
	return ZE_RESULT_SUCCESS;
}

ze_result_t zeGetCommandListProcAddrTable(ze_api_version_t version,
					  ze_command_list_dditable_t *pDdiTable)
{
	pDdiTable->pfnCreate = ENTRY(create_list);
	pDdiTable->pfnCreateImmediate = ENTRY(create_list);
	pDdiTable->pfnDestroy = ENTRY(destroy_list);
	pDdiTable->pfnClose = ENTRY(succeed);
	pDdiTable->pfnReset = ENTRY(succeed);
	pDdiTable->pfnAppendLaunchKernel = ENTRY(succeed);
	pDdiTable->pfnAppendMemoryCopy = ENTRY(succeed);
	pDdiTable->pfnAppendMemoryCopyRegion = ENTRY(succeed);
	if (version >= ZE_MAKE_VERSION(1, 17)) {
		void **table = (void **)pDdiTable;
		table[BEGIN_CAPTURE] = table[APPEND_GRAPH] = ENTRY(succeed);
		table[END_CAPTURE] = ENTRY(create_graph);
	}
	return ZE_RESULT_SUCCESS;
}

/* Only loaders that are newer than the header ask for these two tables. */
ze_result_t zeGetGraphProcAddrTable(ze_api_version_t version, void **table)
{
	table[INSTANTIATE_GRAPH] = ENTRY(create_graph);
	return ZE_RESULT_SUCCESS;
}

ze_result_t zeGetCommandListExpProcAddrTable(ze_api_version_t version, void **table)
{
	table[0] = ENTRY(clone_list);
	table[1] = ENTRY(succeed); /* zeCommandListImmediateAppendCommandListsExp */
	return ZE_RESULT_SUCCESS;
}

ze_result_t zeGetKernelProcAddrTable(ze_api_version_t version, ze_kernel_dditable_t *pDdiTable)
{
	pDdiTable->pfnCreate = ENTRY(create_kernel);
	pDdiTable->pfnGetName = ENTRY(get_kernel_name);
	pDdiTable->pfnSetGroupSize = ENTRY(set_group_size);
	return ZE_RESULT_SUCCESS;
}

ze_result_t zeGetMemProcAddrTable(ze_api_version_t version, ze_mem_dditable_t *pDdiTable)
{
	pDdiTable->pfnAllocDevice = ENTRY(allocate_device);
	pDdiTable->pfnAllocShared = ENTRY(allocate_shared);
	pDdiTable->pfnAllocHost = ENTRY(allocate_host);
	pDdiTable->pfnFree = ENTRY(succeed);
	return ZE_RESULT_SUCCESS;
}
