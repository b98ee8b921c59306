/* Opens a vendor's library at run time, so that the build needs no SDK. */
#pragma once

#include "base/error.h"

/*
 * Tries each of `paths`. What one needs and the loader cannot find is looked for beside it and in
 * `folders`. Both lists end in NULL. If none of the paths exists, the error's code is ENODEV.
 */
struct error *vendor_library_open(const char *const *paths, const char *const *folders,
				  void **library_out);

/* A missing function is NULL. */
#define VENDOR_RESOLVE(library, pointer, name)                                                     \
	((pointer) = (__typeof__(pointer))dlsym(library, name))
