#include "devices/visible.h"

void visible_devices_find(struct visible_devices *visible, int pid,
			  const struct address_space *space, enum api api,
			  struct device_view *view_out)
{
	(void)visible, (void)pid, (void)space, (void)api;
	*view_out = (struct device_view){ 0 };
	for (int i = 0; i < MAX_ORDINALS; i++)
		view_out->devices[i] = NO_DEVICE;
}
