#include "agent/next_tool.h"

#include <dlfcn.h>
#include <stdlib.h>

void *next_tool_entry(const char *variable, const char *symbol, const void *own)
{
	const char *path = secure_getenv(variable);
	if (!path || !*path)
		return NULL;
	void *library = dlopen(path, RTLD_LAZY);
	void *entry = library ? dlsym(library, symbol) : NULL;
	dlerror();
	return entry == own ? NULL : entry;
}
