/*
 * Functions that glibc has gained since 2.34, for the portable build alone. With them here, the
 * objects and static libraries of a newer system link without asking for a newer glibc.
 */

/* From glibc 2.38 on, this would turn the calls below into calls of their own wrappers. */
#undef _GNU_SOURCE

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Only the linker looks for these, and a vendor's library must go on finding glibc's own. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC visibility push(hidden)

/* glibc 2.36 */

int fsopen(const char *name, unsigned int flags)
{
	return (int)syscall(SYS_fsopen, name, flags);
}

int fsconfig(int fd, unsigned int command, const char *key, const void *value, int auxiliary)
{
	return (int)syscall(SYS_fsconfig, fd, command, key, value, auxiliary);
}

int fsmount(int fd, unsigned int flags, unsigned int attributes)
{
	return (int)syscall(SYS_fsmount, fd, flags, attributes);
}

/* glibc 2.38. Its own differ from the older functions only in reading "0b101" as binary. */

long __isoc23_strtol(const char *text, char **end, int base)
{
	return strtol(text, end, base);
}

long long __isoc23_strtoll(const char *text, char **end, int base)
{
	return strtoll(text, end, base);
}

unsigned long __isoc23_strtoul(const char *text, char **end, int base)
{
	return strtoul(text, end, base);
}

unsigned long long __isoc23_strtoull(const char *text, char **end, int base)
{
	return strtoull(text, end, base);
}

__attribute__((format(scanf, 2, 3))) int __isoc23_sscanf(const char *text, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	int count = vsscanf(text, format, arguments);
	va_end(arguments);
	return count;
}

__attribute__((format(scanf, 2, 3))) int __isoc23_fscanf(FILE *stream, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	int count = vfscanf(stream, format, arguments);
	va_end(arguments);
	return count;
}
