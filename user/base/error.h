/* Errors are returned, gain context on the way up, and are printed once. NULL means success. */
#pragma once

#include "base/memory.h"

struct error {
	int code; /* An errno value, or 0. */
	char *message;
};

#define ERROR_RESULT __attribute__((returns_nonnull, warn_unused_result))

ERROR_RESULT PRINTF_LIKE(1) struct error *error_create(const char *format, ...);
/* Gives "<format>: <strerror(code)>". */
ERROR_RESULT PRINTF_LIKE(2) struct error *error_errno(int code, const char *format, ...);
/* Puts "<format>: " before the message. */
ERROR_RESULT PRINTF_LIKE(2) struct error *error_wrap(struct error *err, const char *format, ...);
/* Puts "; <remedy>" after the message. */
ERROR_RESULT struct error *error_remedy(struct error *err, const char *remedy);
void error_destroy(struct error *err);
