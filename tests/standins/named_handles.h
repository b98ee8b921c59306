/* What the stand-in with real kernel objects has beside CUDA's and HIP's functions. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/* Of the handles that it makes from now on. Returns false for a name that it does not know. */
int standin_set_layout(const char *name);
/* Makes a handle as a runtime's private tables do, where no probe sees it. */
void *standin_make_function(void *module, const char *name);
/* The same for the end of a handle. The next one of its layout gets its address. */
void standin_free_function(void *function);
/* For a handle of the layout "pointer". */
void standin_point_name_at(void *function, const char *name);
void standin_point_label_at(void *function, const char *label);
/* Where a handle of the layout "wrapped" points to the object that holds its name. */
void **standin_inner_of(void *function);
enum { STANDIN_INNER_BYTES = 144 };

#ifdef __cplusplus
}
#endif
