#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PART_BYTES = 1024 };

#define FORMAT_PART(part, format)                                                                  \
	do {                                                                                       \
		va_list args;                                                                      \
		va_start(args, format);                                                            \
		vsnprintf(part, sizeof(part), format, args);                                       \
		va_end(args);                                                                      \
	} while (0)

static struct error *with_message(struct error *err, char *message)
{
	free(err->message);
	err->message = message;
	return err;
}

struct error *error_create(const char *format, ...)
{
	char part[PART_BYTES];
	FORMAT_PART(part, format);
	return with_message(NEW(struct error), must_strdup(part));
}

struct error *error_errno(int code, const char *format, ...)
{
	char part[PART_BYTES], reason[128];
	FORMAT_PART(part, format);
	struct error *err = NEW(struct error);
	err->code = code;
	return with_message(err,
			    must_format("%s: %s", part, strerror_r(code, reason, sizeof(reason))));
}

struct error *error_wrap(struct error *err, const char *format, ...)
{
	char part[PART_BYTES];
	FORMAT_PART(part, format);
	return with_message(err, must_format("%s: %s", part, err->message));
}

struct error *error_remedy(struct error *err, const char *remedy)
{
	return with_message(err, must_format("%s; %s", err->message, remedy));
}

void error_destroy(struct error *err)
{
	if (err)
		free(err->message);
	free(err);
}
