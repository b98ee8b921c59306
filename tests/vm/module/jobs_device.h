/* The device of a scheduler module, which defines these three functions. */
#pragma once

#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/uaccess.h>

#include "requests.h"

static const char *const ring_names[RINGS] = { "gfx", "compute" };
static DEFINE_MUTEX(submission_lock);

/* Called with submission_lock held. */
static int submit_job(struct job_request *request);
static int wait_for_jobs(unsigned int index);
/* Lets the jobs end that were submitted so far with UNTIL_RELEASED. */
static void release_jobs(unsigned int index);

static long submit_from_user(struct job_request __user *address)
{
	struct job_request request;
	if (copy_from_user(&request, address, sizeof(request)))
		return -EFAULT;
	if (request.ring >= RINGS)
		return -EINVAL;
	mutex_lock(&submission_lock);
	int error = submit_job(&request);
	mutex_unlock(&submission_lock);
	if (error)
		return error;
	return copy_to_user(address, &request, sizeof(request)) ? -EFAULT : 0;
}

static long handle_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	if (command == SUBMIT_JOB)
		return submit_from_user((struct job_request __user *)argument);
	if (argument >= RINGS)
		return -EINVAL;
	if (command == WAIT_FOR_JOBS)
		return wait_for_jobs(argument);
	if (command != RELEASE_JOBS)
		return -ENOTTY;
	release_jobs(argument);
	return 0;
}

static const struct file_operations operations = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = handle_ioctl,
};

static struct miscdevice control = { MISC_DYNAMIC_MINOR, JOBS_DEVICE, &operations };
