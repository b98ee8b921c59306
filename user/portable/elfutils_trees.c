/*
 * The static libraries of elfutils 0.192, as in Debian 13, call these functions and lack them
 * (its bug 32293). A tree starts with the root that tsearch takes. The lock after that is in use
 * only if elfutils was built with its experimental thread safety, on which gpuobs does not rely.
 */
#include <elfutils/version.h>
#include <search.h>
#include <stddef.h>

#if _ELFUTILS_VERSION == 192

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

typedef int compare_keys(const void *, const void *);
typedef void free_key(void *);

void eu_search_tree_init(void **root)
{
	*root = NULL;
}

void *eu_tsearch(const void *key, void **root, compare_keys *compare)
{
	return tsearch(key, root, compare);
}

void *eu_tfind(const void *key, void **root, compare_keys *compare)
{
	return tfind(key, root, compare);
}

void *eu_tdelete(const void *key, void **root, compare_keys *compare)
{
	return tdelete(key, root, compare);
}

void eu_tdestroy(void **root, free_key *release)
{
	tdestroy(*root, release);
	*root = NULL;
}

void eu_search_tree_fini(void **root, free_key *release)
{
	eu_tdestroy(root, release);
}

#endif
