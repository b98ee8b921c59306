#include "runtimes/results.h"

#include <stddef.h>

const char *result_name(enum result_codes codes, int64_t result)
{
	(void)codes;
	(void)result;
	return NULL;
}

bool result_is_failure(enum result_codes codes, int64_t result)
{
	return codes == RESULTS_VULKAN ? result < 0 : result != 0;
}
