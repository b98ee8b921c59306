/* Lets the report link until these are written. */
#include "analysis/ranks.h"
#include "formats/document/html.h"
#include "stuck/answer.h"
#include "stuck/merge.h"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#define WEAK __attribute__((weak))
WEAK struct ranks *ranks_create(void) { return NULL; }
WEAK void ranks_destroy(struct ranks *r) {}
WEAK void ranks_add(struct ranks *r, const struct event *e) {}
WEAK void ranks_compare(struct ranks *r, uint64_t e) {}
WEAK size_t ranks_late(const struct ranks *r, const struct late_rank **l) { return 0; }
WEAK void ranks_add_to_document(const struct ranks *r, struct document *d) {}
WEAK void ranks_add_to_json(const struct ranks *r, byte_vector *j) {}
WEAK struct html_page *html_page_create(const struct own_code *o) { abort(); }
WEAK void html_page_destroy(struct html_page *p) {}
WEAK void html_page_add(struct html_page *p, const struct event *e) {}
WEAK void html_page_draw(struct html_page *p, const char *t, const struct document *d, byte_vector *o) {}
WEAK bool stuck_file_is_json(const char *p) { return false; }
WEAK struct error *stuck_merge_file(struct stuck_snapshot *s, const char *p) { abort(); }
WEAK void stuck_add_to_document(const struct stuck_snapshot *s, const struct own_code *o, struct document *d) {}
WEAK void stuck_add_to_json(const struct stuck_snapshot *s, const struct own_code *o, byte_vector *j) {}
