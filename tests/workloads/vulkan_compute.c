/*
 * Usage: vulkan_compute exports|device|instance STEP...
 *
 * The first argument says where it takes its functions from: the loader's exports,
 * vkGetDeviceProcAddr, or vkGetInstanceProcAddr. The steps are at the end of this file.
 */
#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <vulkan/vulkan_core.h>

#define STEP static __attribute__((noinline)) void
#define CALL(name, ...) ((PFN_##name)find(#name))(__VA_ARGS__)
#define CALL_INSTANCE(name, ...) ((PFN_##name)from_instance(instance, #name))(__VA_ARGS__)
#define CHECK(result) require((result) == VK_SUCCESS, #result)
#define INFO(type, tag, ...)                                                                       \
	&(type)                                                                                    \
	{                                                                                          \
		VK_STRUCTURE_TYPE_##tag, NULL, __VA_ARGS__                                         \
	}
#define LABEL(text) INFO(VkDebugUtilsLabelEXT, DEBUG_UTILS_LABEL_EXT, text)

enum { BUFFER_BYTES = 4096, IMAGE_BYTES = 65536, SUBMITS = 5, MAX_REGIONS = 8 };

static const char *source;
static void *loader;
static PFN_vkGetInstanceProcAddr from_instance;
static PFN_vkGetDeviceProcAddr from_device;
static const VkAllocationCallbacks *device_allocator;
static VkInstance instance;
static VkDevice device;
static VkQueue queue;
static VkCommandPool pool;
static VkCommandBuffer commands;
static VkBuffer buffer;
static VkImage image;
static VkDeviceMemory buffer_memory, image_memory;
static VkPipelineLayout layout;
static VkPipeline pipeline;
static VkDescriptorSet set;

static void require(int holds, const char *what)
{
	if (!holds) {
		fprintf(stderr, "failed: %s\n", what);
		exit(1);
	}
}

static PFN_vkVoidFunction find(const char *name)
{
	PFN_vkVoidFunction function = !strcmp(source, "exports") ? dlsym(loader, name) : NULL;
	if (!function)
		function = !strcmp(source, "device") ? from_device(device, name)
						     : from_instance(instance, name);
	require(function != NULL, name);
	return function;
}

STEP create_instance(void)
{
	const char *extension = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
	PFN_vkCreateInstance create = (PFN_vkCreateInstance)from_instance(NULL, "vkCreateInstance");
	CHECK(create(INFO(VkInstanceCreateInfo, INSTANCE_CREATE_INFO,
			  .pApplicationInfo = INFO(VkApplicationInfo, APPLICATION_INFO,
						   .apiVersion = VK_API_VERSION_1_3),
			  .enabledExtensionCount = 1, .ppEnabledExtensionNames = &extension),
		     NULL, &instance));
	from_device = (PFN_vkGetDeviceProcAddr)from_instance(instance, "vkGetDeviceProcAddr");
}

STEP create_device(void)
{
	static const char *const extensions[] = { "VK_KHR_synchronization2",
						  "VK_KHR_copy_commands2",
						  "VK_KHR_timeline_semaphore" };
	VkPhysicalDevice physical = NULL;
	CALL_INSTANCE(vkEnumeratePhysicalDevices, instance, &(uint32_t){ 1 }, &physical);
	require(physical != NULL, "a device");
	VkPhysicalDeviceVulkan12Features *older =
		INFO(VkPhysicalDeviceVulkan12Features, PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
		     .timelineSemaphore = VK_TRUE);
	VkPhysicalDeviceVulkan13Features features = {
		VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES, older,
		.synchronization2 = VK_TRUE
	};
	VkDeviceCreateInfo info = {
		VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
		&features,
		.queueCreateInfoCount = 1,
		.pQueueCreateInfos = INFO(VkDeviceQueueCreateInfo, DEVICE_QUEUE_CREATE_INFO,
					  .queueCount = 1, .pQueuePriorities = &(float){ 1 }),
		.enabledExtensionCount = 3,
		.ppEnabledExtensionNames = extensions,
	};
	CHECK(CALL_INSTANCE(vkCreateDevice, physical, &info, device_allocator, &device));
	CALL(vkGetDeviceQueue, device, 0, 0, &queue);
}

STEP allocate(VkDeviceSize bytes, VkDeviceMemory *memory)
{
	CHECK(CALL(vkAllocateMemory, device,
		   INFO(VkMemoryAllocateInfo, MEMORY_ALLOCATE_INFO, bytes), NULL, memory));
}

STEP create_resources(void)
{
	allocate(BUFFER_BYTES, &buffer_memory);
	allocate(IMAGE_BYTES, &image_memory);
	CHECK(CALL(vkCreateBuffer, device,
		   INFO(VkBufferCreateInfo, BUFFER_CREATE_INFO, 0, BUFFER_BYTES,
			VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
				VK_BUFFER_USAGE_TRANSFER_DST_BIT |
				VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT),
		   NULL, &buffer));
	CHECK(CALL(vkBindBufferMemory, device, buffer, buffer_memory, 0));
	CHECK(CALL(vkCreateImage, device,
		   INFO(VkImageCreateInfo, IMAGE_CREATE_INFO, 0, VK_IMAGE_TYPE_2D,
			VK_FORMAT_R8G8B8A8_UNORM, { 16, 16, 1 }, 1, 1, VK_SAMPLE_COUNT_1_BIT,
			.usage = VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT),
		   NULL, &image));
	CHECK(CALL(vkBindImageMemory, device, image, image_memory, 0));
	CHECK(CALL(vkCreateCommandPool, device,
		   INFO(VkCommandPoolCreateInfo, COMMAND_POOL_CREATE_INFO,
			VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT),
		   NULL, &pool));
	CHECK(CALL(vkAllocateCommandBuffers, device,
		   INFO(VkCommandBufferAllocateInfo, COMMAND_BUFFER_ALLOCATE_INFO, pool,
			.commandBufferCount = 1),
		   &commands));
}

static VkShaderModule load_shader(void)
{
	static uint32_t code[4096];
	char path[4096] = { 0 };
	ssize_t length = readlink("/proc/self/exe", path, sizeof(path) - sizeof(".spv"));
	require(length > 0, "its own path");
	memcpy(path + length, ".spv", sizeof(".spv"));
	FILE *file = fopen(path, "rb");
	require(file != NULL, path);
	size_t size = fread(code, 1, sizeof(code), file);
	fclose(file);
	VkShaderModule shader;
	CHECK(CALL(vkCreateShaderModule, device,
		   INFO(VkShaderModuleCreateInfo, SHADER_MODULE_CREATE_INFO, 0, size, code), NULL,
		   &shader));
	return shader;
}

STEP create_pipeline(void)
{
	const VkDescriptorType type = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
	VkDescriptorSetLayoutBinding binding = { 0, type, 1, VK_SHADER_STAGE_COMPUTE_BIT };
	VkDescriptorSetLayout set_layout;
	CHECK(CALL(vkCreateDescriptorSetLayout, device,
		   INFO(VkDescriptorSetLayoutCreateInfo, DESCRIPTOR_SET_LAYOUT_CREATE_INFO, 0, 1,
			&binding),
		   NULL, &set_layout));
	CHECK(CALL(vkCreatePipelineLayout, device,
		   INFO(VkPipelineLayoutCreateInfo, PIPELINE_LAYOUT_CREATE_INFO, 0, 1, &set_layout),
		   NULL, &layout));
	VkPipelineShaderStageCreateInfo stage = {
		VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
		.stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = load_shader(), .pName = "main"
	};
	CHECK(CALL(vkCreateComputePipelines, device, VK_NULL_HANDLE, 1,
		   INFO(VkComputePipelineCreateInfo, COMPUTE_PIPELINE_CREATE_INFO,
			VK_PIPELINE_CREATE_DISPATCH_BASE_BIT, stage, layout),
		   NULL, &pipeline));

	VkDescriptorPoolSize size = { type, 1 };
	VkDescriptorPool sets;
	CHECK(CALL(vkCreateDescriptorPool, device,
		   INFO(VkDescriptorPoolCreateInfo, DESCRIPTOR_POOL_CREATE_INFO, 0, 1, 1, &size),
		   NULL, &sets));
	CHECK(CALL(vkAllocateDescriptorSets, device,
		   INFO(VkDescriptorSetAllocateInfo, DESCRIPTOR_SET_ALLOCATE_INFO, sets, 1,
			&set_layout),
		   &set));
	VkDescriptorBufferInfo target = { buffer, 0, VK_WHOLE_SIZE };
	CALL(vkUpdateDescriptorSets, device, 1,
	     INFO(VkWriteDescriptorSet, WRITE_DESCRIPTOR_SET, set, 0, 0, 1, type, NULL, &target), 0,
	     NULL);
}

static void begin_commands(void)
{
	CHECK(CALL(vkBeginCommandBuffer, commands,
		   INFO(VkCommandBufferBeginInfo, COMMAND_BUFFER_BEGIN_INFO, 0)));
}

/* Only for their arguments: these never run. Each has another number of regions. */
STEP record_copies(void)
{
	const VkImageSubresourceLayers color = { VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1 };
	const VkImageLayout general = VK_IMAGE_LAYOUT_GENERAL;
	const VkExtent3D pixel = { 1, 1, 1 };
	VkBufferCopy ranges[MAX_REGIONS];
	VkBufferCopy2 ranges2[MAX_REGIONS];
	VkImageCopy areas[MAX_REGIONS];
	VkImageCopy2 areas2[MAX_REGIONS];
	VkBufferImageCopy mixed[MAX_REGIONS];
	VkBufferImageCopy2 mixed2[MAX_REGIONS];
	for (int i = 0; i < MAX_REGIONS; i++) {
		VkDeviceSize at = 64 + 4 * i;
		ranges[i] = (VkBufferCopy){ 0, at, 4 };
		ranges2[i] = *INFO(VkBufferCopy2, BUFFER_COPY_2, 0, at, 4);
		areas[i] = (VkImageCopy){ color, { 0 }, color, { i, 1 }, pixel };
		areas2[i] = *INFO(VkImageCopy2, IMAGE_COPY_2, color, { 0 }, color, { i, 1 }, pixel);
		mixed[i] = (VkBufferImageCopy){ at, 0, 0, color, { i }, pixel };
		mixed2[i] = *INFO(VkBufferImageCopy2, BUFFER_IMAGE_COPY_2, at, 0, 0, color, { i },
				  pixel);
	}
	begin_commands();
	CALL(vkCmdCopyBuffer, commands, buffer, buffer, 1, ranges);
	CALL(vkCmdCopyImage, commands, image, general, image, general, 2, areas);
	CALL(vkCmdCopyBufferToImage, commands, buffer, image, general, 3, mixed);
	CALL(vkCmdCopyImageToBuffer, commands, image, general, buffer, 4, mixed);
	CALL(vkCmdCopyBuffer2, commands,
	     INFO(VkCopyBufferInfo2, COPY_BUFFER_INFO_2, buffer, buffer, 5, ranges2));
	CALL(vkCmdCopyImage2, commands,
	     INFO(VkCopyImageInfo2, COPY_IMAGE_INFO_2, image, general, image, general, 6, areas2));
	CALL(vkCmdCopyBufferToImage2, commands,
	     INFO(VkCopyBufferToImageInfo2, COPY_BUFFER_TO_IMAGE_INFO_2, buffer, image, general, 7,
		  mixed2));
	CALL(vkCmdCopyImageToBuffer2, commands,
	     INFO(VkCopyImageToBufferInfo2, COPY_IMAGE_TO_BUFFER_INFO_2, image, general, buffer, 8,
		  mixed2));
	CALL(vkCmdUpdateBuffer, commands, buffer, 128, sizeof(ranges[0]), ranges);
	CALL(vkCmdFillBuffer, commands, buffer, 256, VK_WHOLE_SIZE, 0);
	CHECK(CALL(vkEndCommandBuffer, commands));
}

STEP record_dispatches(void)
{
	begin_commands();
	CALL(vkCmdBindPipeline, commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
	CALL(vkCmdBindDescriptorSets, commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set,
	     0, NULL);
	CALL(vkCmdBeginDebugUtilsLabelEXT, commands, LABEL("outer"));
	CALL(vkCmdDispatch, commands, 4, 3, 2);
	CALL(vkCmdBeginDebugUtilsLabelEXT, commands, LABEL("inner"));
	CALL(vkCmdDispatchBase, commands, 1, 2, 3, 7, 6, 5);
	CALL(vkCmdEndDebugUtilsLabelEXT, commands);
	CALL(vkCmdInsertDebugUtilsLabelEXT, commands, LABEL("halfway"));
	CALL(vkCmdDispatchIndirect, commands, buffer, 16);
	CALL(vkCmdEndDebugUtilsLabelEXT, commands);
	CHECK(CALL(vkEndCommandBuffer, commands));
}

STEP submit_with_fence(void)
{
	VkFence fence;
	CHECK(CALL(vkCreateFence, device, INFO(VkFenceCreateInfo, FENCE_CREATE_INFO, 0), NULL,
		   &fence));
	for (int i = 0; i < SUBMITS; i++) {
		CHECK(CALL(vkQueueSubmit, queue, 1,
			   INFO(VkSubmitInfo, SUBMIT_INFO, .commandBufferCount = 1,
				.pCommandBuffers = &commands),
			   fence));
		CHECK(CALL(vkWaitForFences, device, 1, &fence, VK_TRUE, UINT64_MAX));
		CHECK(CALL(vkResetFences, device, 1, &fence));
	}
	require(CALL(vkWaitForFences, device, 1, &fence, VK_TRUE, 1000) == VK_TIMEOUT, "a timeout");
}

STEP submit_with_semaphore(void)
{
	VkSemaphoreCreateInfo info = { VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO,
				       INFO(VkSemaphoreTypeCreateInfo, SEMAPHORE_TYPE_CREATE_INFO,
					    VK_SEMAPHORE_TYPE_TIMELINE) };
	VkSemaphore semaphore;
	CHECK(CALL(vkCreateSemaphore, device, &info, NULL, &semaphore));
	const VkSubmitInfo2 batches[] = {
		{ VK_STRUCTURE_TYPE_SUBMIT_INFO_2 },
		{ VK_STRUCTURE_TYPE_SUBMIT_INFO_2, .signalSemaphoreInfoCount = 1,
		  .pSignalSemaphoreInfos =
			  INFO(VkSemaphoreSubmitInfo, SEMAPHORE_SUBMIT_INFO, semaphore, 1) },
	};
	CHECK(CALL(vkQueueSubmit2, queue, 1, batches, VK_NULL_HANDLE));
	CHECK(CALL(vkQueueSubmit2KHR, queue, 2, batches, VK_NULL_HANDLE));
	CHECK(CALL(
		vkWaitSemaphores, device,
		INFO(VkSemaphoreWaitInfo, SEMAPHORE_WAIT_INFO, 0, 1, &semaphore, &(uint64_t){ 1 }),
		UINT64_MAX));
}

STEP work(void)
{
	create_resources();
	uint32_t *words;
	CHECK(CALL(vkMapMemory, device, buffer_memory, 0, BUFFER_BYTES, 0, (void **)&words));
	words[0] = 0;
	words[4] = words[5] = words[6] = 1;
	create_pipeline();
	record_copies();
	record_dispatches();
	CALL(vkQueueBeginDebugUtilsLabelEXT, queue, LABEL("frame"));
	submit_with_fence();
	CALL(vkQueueInsertDebugUtilsLabelEXT, queue, LABEL("fenced"));
	submit_with_semaphore();
	CALL(vkQueueEndDebugUtilsLabelEXT, queue);
	CHECK(CALL(vkQueueWaitIdle, queue));
	CHECK(CALL(vkDeviceWaitIdle, device));
	printf("%u groups\n", words[0]);
	CALL(vkFreeMemory, device, buffer_memory, NULL);
	CALL(vkFreeMemory, device, image_memory, NULL);
}

STEP destroy_all(void)
{
	CALL(vkDestroyDevice, device, device_allocator);
	CALL_INSTANCE(vkDestroyInstance, instance, NULL);
}

STEP ready(void)
{
	printf("ready %d\n", getpid());
	fflush(stdout);
	getchar();
}

static void *allocate_shared(void *data, size_t size, size_t alignment,
			     VkSystemAllocationScope scope)
{
	return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

static void never_free(void *data, void *memory)
{
}

STEP use_shared_memory(void)
{
	static const VkAllocationCallbacks callbacks = { NULL, allocate_shared, NULL, never_free };
	device_allocator = &callbacks;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} steps[] = {
		{ "instance", create_instance },
		{ "device", create_device },
		{ "work", work },
		{ "destroy", destroy_all },
		{ "ready", ready },
		{ "shared", use_shared_memory },
	};
	loader = dlopen("libvulkan.so.1", RTLD_NOW);
	require(loader && argc > 1, "a loader and arguments");
	source = argv[1];
	from_instance = dlsym(loader, "vkGetInstanceProcAddr");
	for (int i = 2; i < argc; i++) {
		size_t step = 0;
		while (strcmp(steps[step].name, argv[i]) != 0)
			require(++step < sizeof(steps) / sizeof(*steps), argv[i]);
		steps[step].run();
	}
	return 0;
}
