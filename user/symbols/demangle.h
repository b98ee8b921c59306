/*
 * C++ symbols as people read them. Anything else comes back as it is. The caller frees the result.
 */
#pragma once

/* "void ns::scale<float>(float*)" */
char *demangle(const char *symbol);
/* "ns::scale" */
char *demangle_short(const char *symbol);
