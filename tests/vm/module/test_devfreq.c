/* A GPU and a memory bus in the kernel's devfreq core, whose frequencies the caller sets. */
#include <linux/devfreq.h>
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/platform_device.h>
#include <linux/pm_opp.h>

#include "values.h"

enum { STEP_HZ = 50000000, MAX_HZ = 2000000000 };

static struct scaled_device {
	const char *name;
	unsigned long hz, wanted_hz, busy_time, total_time;
	struct devfreq_dev_profile profile;
	struct platform_device *platform;
	struct devfreq *devfreq;
} devices[] = { { "3d00000.gpu", 200000000 }, { "memory-bus", 800000000 } };

/* The governor's choice is ignored. */
static int set_target(struct device *dev, unsigned long *hz, u32 flags)
{
	struct scaled_device *device = dev_get_drvdata(dev);
	*hz = device->hz = device->wanted_hz;
	return 0;
}

static int get_frequency(struct device *dev, unsigned long *hz)
{
	const struct scaled_device *device = dev_get_drvdata(dev);
	*hz = device->hz;
	return 0;
}

static int get_status(struct device *dev, struct devfreq_dev_status *status)
{
	const struct scaled_device *device = dev_get_drvdata(dev);
	status->current_frequency = device->hz;
	status->busy_time = device->busy_time;
	status->total_time = device->total_time;
	return 0;
}

static long set_frequency(unsigned int command, const struct values *values)
{
	struct scaled_device *device = devices;
	u64 hz = values->number[1];
	if (command != SET_FREQUENCY || !hz || hz > MAX_HZ || hz % STEP_HZ)
		return -EINVAL;
	while (strcmp(device->name, values->text[0]) != 0) {
		if (++device == devices + ARRAY_SIZE(devices))
			return -ENODEV;
	}
	mutex_lock(&device->devfreq->lock);
	device->wanted_hz = hz;
	device->busy_time = values->number[2];
	device->total_time = values->number[3];
	int error = update_devfreq(device->devfreq);
	mutex_unlock(&device->devfreq->lock);
	return error;
}

static long handle_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	return with_values(set_frequency, command, argument);
}

static const struct file_operations operations = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = handle_ioctl,
};

static struct miscdevice control = { MISC_DYNAMIC_MINOR, DEVFREQ_DEVICE, &operations };

static int add_device(struct scaled_device *device)
{
	device->platform =
		platform_device_register_simple(device->name, PLATFORM_DEVID_NONE, NULL, 0);
	if (IS_ERR(device->platform))
		return PTR_ERR(device->platform);
	struct device *dev = &device->platform->dev;
	dev_set_drvdata(dev, device);
	for (unsigned long hz = STEP_HZ; hz <= MAX_HZ; hz += STEP_HZ) {
		int error = dev_pm_opp_add(dev, hz, 0);
		if (error)
			return error;
	}
	device->wanted_hz = device->hz;
	device->profile = (struct devfreq_dev_profile){
		.initial_freq = device->hz,
		.target = set_target,
		.get_cur_freq = get_frequency,
		.get_dev_status = get_status,
	};
	device->devfreq =
		devfreq_add_device(dev, &device->profile, DEVFREQ_GOV_SIMPLE_ONDEMAND, NULL);
	return PTR_ERR_OR_ZERO(device->devfreq);
}

static void remove_devices(void)
{
	for (struct scaled_device *device = devices; device < devices + ARRAY_SIZE(devices);
	     device++) {
		if (!IS_ERR_OR_NULL(device->devfreq))
			devfreq_remove_device(device->devfreq);
		if (!IS_ERR_OR_NULL(device->platform)) {
			dev_pm_opp_remove_all_dynamic(&device->platform->dev);
			platform_device_unregister(device->platform);
		}
	}
}

static int __init load(void)
{
	int error = 0;
	for (size_t i = 0; i < ARRAY_SIZE(devices) && !error; i++)
		error = add_device(&devices[i]);
	if (!error)
		error = misc_register(&control);
	if (error)
		remove_devices();
	return error;
}

static void __exit unload(void)
{
	misc_deregister(&control);
	remove_devices();
}

module_init(load);
module_exit(unload);
MODULE_DESCRIPTION("Devfreq devices for the tests of gpuobs");
MODULE_LICENSE("Dual MIT/GPL");
