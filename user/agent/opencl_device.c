#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/opencl_layer.h"

/* To be freed; or NULL. */
static char *ask_text(word device, uint32_t what)
{
	size_t size = 0;
	if (opencl_ask(AT_GetDeviceInfo, device, what, 0, NULL, &size))
		return NULL;
	char *text = calloc(size + 1, 1);
	if (text)
		opencl_ask(AT_GetDeviceInfo, device, what, size, text, NULL);
	return text;
}

void opencl_device_introduce(word device)
{
	if (channel_has_told(device))
		return;
	struct agent_device info = { .id = device, .hook = AGENT_OPENCL };
	opencl_ask(AT_GetDeviceInfo, device, OCL_DEVICE_VENDOR_ID, sizeof(info.pci_vendor),
		   &info.pci_vendor, NULL);
	char *name = ask_text(device, OCL_DEVICE_NAME);
	snprintf(info.name, sizeof(info.name), "%s", name ? name : "");
	free(name);

	/* A question that the driver does not know could reach the program's error callback. */
	char *extensions = ask_text(device, OCL_DEVICE_EXTENSIONS);
	uint32_t at[4];
	if (extensions && strstr(extensions, "cl_khr_pci_bus_info") &&
	    !opencl_ask(AT_GetDeviceInfo, device, OCL_DEVICE_PCI_BUS_INFO_KHR, sizeof(at), at,
			NULL))
		snprintf(info.pci_address, sizeof(info.pci_address), "%04x:%02x:%02x.%x", at[0],
			 at[1] & 0xff, at[2] & 0xff, at[3] & 0xf);
	free(extensions);
	if (channel_send(AGENT_RECORD_DEVICE, &info.record, sizeof(info), NULL, 0))
		channel_note_told(device);
}
