#include "devices/kfd_topology.h"

#include <fcntl.h>

#include "base/text.h"
#include "devices/sysfs.h"

static unsigned long property(const char *properties, const char *start)
{
	return strtoul(text_after_line_start(properties, start), NULL, 10);
}

static struct pci_address address_of(const char *sysfs, const char *properties)
{
	unsigned long location = property(properties, "location_id ");
	AUTO_FREE char *text = must_format("%04lx:%02lx:%02lx.%lx", property(properties, "domain "),
					   location >> 8, location >> 3 & 0x1f, location & 7);
	/* A partition has its number in place of the function. */
	AUTO_FREE char *folder = must_format("bus/pci/devices/%s", text);
	if (!sysfs_count_matches(sysfs, folder))
		text[strlen(text) - 1] = '0';
	return pci_address(location ? text : "");
}

kfd_node_vector kfd_list_nodes(const char *sysfs)
{
	kfd_node_vector nodes = { 0 };
	glob_t folders = sysfs_glob(sysfs, "class/kfd/kfd/topology/nodes/*");
	for (size_t i = 0; i < folders.gl_pathc; i++) {
		AUTO_CLOSE int fd = sysfs_folder(AT_FDCWD, folders.gl_pathv[i]);
		double id = sysfs_number(fd, "gpu_id");
		char properties[4096] = "";
		struct kfd_node node = { 0 };
		if (id > 0 && id <= UINT32_MAX &&
		    sysfs_read(fd, "properties", properties, sizeof(properties) - 1) > 0)
			node = (struct kfd_node){ id, address_of(sysfs, properties),
						  (int)property(properties, "drm_render_minor "),
						  property(properties, "unique_id ") };
		/* A CPU's is 0. */
		if (id != 0)
			vector_push(&nodes, node);
	}
	globfree(&folders);
	return nodes;
}
