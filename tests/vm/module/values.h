#pragma once

#include <linux/err.h>
#include <linux/slab.h>
#include <linux/string.h>

#include "requests.h"

/* Calls the handler with a copy of an ioctl's values. */
static inline long with_values(long (*handle)(unsigned int command, const struct values *values),
			       unsigned int command, unsigned long address)
{
	struct values *values = memdup_user((void __user *)address, sizeof(*values));
	if (IS_ERR(values))
		return PTR_ERR(values);
	for (int i = 0; i < MAX_VALUES; i++)
		values->text[i][TEXT_BYTES - 1] = '\0';
	long result = handle(command, values);
	kfree(values);
	return result;
}
