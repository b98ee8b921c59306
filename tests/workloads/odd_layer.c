/* A Vulkan layer that does what some drivers do and lavapipe does not. $ODDITY says what. */
#include <stdlib.h>
#include <string.h>
#include <vulkan/vk_layer.h>

static PFN_vkGetInstanceProcAddr next_from_instance;
static PFN_vkGetDeviceProcAddr next_from_device;
static PFN_vkCmdDispatchBase next_dispatch_base;
static PFN_vkQueueSubmit2 next_submit;

static __attribute__((noinline)) void dispatch_base(VkCommandBuffer commands, uint32_t base_x,
						    uint32_t base_y, uint32_t base_z, uint32_t x,
						    uint32_t y, uint32_t z)
{
	next_dispatch_base(commands, base_x, base_y, base_z, x, y, z);
}

static void dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z)
{
	dispatch_base(commands, 0, 0, 0, x, y, z);
}

static VkResult submit_by_old_name(VkQueue queue, uint32_t count, const VkSubmitInfo2 *batches,
				   VkFence fence)
{
	return next_submit(queue, count, batches, fence);
}

static void do_nothing(void)
{
}

/* Its second instruction is a good way in, but no function starts there. */
__asm__(".pushsection .text; .cfi_startproc; nop; inside_a_function: ret; .cfi_endproc; "
	".popsection");
__attribute__((visibility("hidden"))) void inside_a_function(void);

static PFN_vkVoidFunction from_device(VkDevice device, const char *name)
{
	static const struct {
		const char *oddity, *name;
		PFN_vkVoidFunction function;
	} replaced[] = {
		{ "chained", "vkCmdDispatch", (PFN_vkVoidFunction)dispatch },
		{ "chained", "vkCmdDispatchBase", (PFN_vkVoidFunction)dispatch_base },
		{ "chained", "vkQueueSubmit2KHR", (PFN_vkVoidFunction)submit_by_old_name },
		{ "twins", "vkCmdFillBuffer", do_nothing },
		{ "twins", "vkCmdUpdateBuffer", do_nothing },
		{ "inside", "vkCmdFillBuffer", inside_a_function },
	};
	const char *oddity = getenv("ODDITY");
	for (size_t i = 0; oddity && i < sizeof(replaced) / sizeof(*replaced); i++) {
		if (!strcmp(replaced[i].oddity, oddity) && !strcmp(replaced[i].name, name))
			return replaced[i].function;
	}
	return next_from_device(device, name);
}

static VkResult create_instance(const VkInstanceCreateInfo *info,
				const VkAllocationCallbacks *allocator, VkInstance *instance)
{
	VkLayerInstanceCreateInfo *link = (void *)info->pNext;
	while (link->sType != VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO ||
	       link->function != VK_LAYER_LINK_INFO)
		link = (void *)link->pNext;
	next_from_instance = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
	link->u.pLayerInfo = link->u.pLayerInfo->pNext;
	return ((PFN_vkCreateInstance)next_from_instance(NULL, "vkCreateInstance"))(info, allocator,
										    instance);
}

static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
			      const VkAllocationCallbacks *allocator, VkDevice *device)
{
	VkLayerDeviceCreateInfo *link = (void *)info->pNext;
	while (link->sType != VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO ||
	       link->function != VK_LAYER_LINK_INFO)
		link = (void *)link->pNext;
	next_from_device = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
	link->u.pLayerInfo = link->u.pLayerInfo->pNext;
	VkResult result = ((PFN_vkCreateDevice)next_from_instance(NULL, "vkCreateDevice"))(
		physical, info, allocator, device);
	next_dispatch_base = (PFN_vkCmdDispatchBase)next_from_device(*device, "vkCmdDispatchBase");
	next_submit = (PFN_vkQueueSubmit2)next_from_device(*device, "vkQueueSubmit2");
	return result;
}

static PFN_vkVoidFunction from_instance(VkInstance instance, const char *name)
{
	if (!strcmp(name, "vkCreateInstance"))
		return (PFN_vkVoidFunction)create_instance;
	if (!strcmp(name, "vkCreateDevice"))
		return (PFN_vkVoidFunction)create_device;
	if (!strcmp(name, "vkGetInstanceProcAddr"))
		return (PFN_vkVoidFunction)from_instance;
	return next_from_instance(instance, name);
}

VkResult vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface *pVersionStruct)
{
	pVersionStruct->pfnGetInstanceProcAddr = from_instance;
	pVersionStruct->pfnGetDeviceProcAddr = from_device;
	return VK_SUCCESS;
}
