/* What a report says of CPU samples: the hottest functions and branches. */
#pragma once

#include "analysis/report/report.h"

/* Whether every input is only perf's samples, so that nothing can be said of GPUs. */
bool report_is_of_samples(const struct report *report);
/* The first paragraph of such a report. */
void samples_scope_to_document(const struct report *report, struct document *document);
text_vector samples_notices(const struct hot_code *hot);
void samples_to_document(const struct report *report, struct document *document);
/* The hottest functions of the first input, each beside its share in the baseline. */
void sample_changes_to_document(const struct report *report, const struct report *baseline,
				struct document *document);
/* Adds members to the open object of a trace. */
void samples_to_json(const struct hot_code *hot, byte_vector *json);
