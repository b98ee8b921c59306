/* What a report says of a process that the PyTorch profiler has recorded. */
#pragma once

#include "analysis/report/report.h"

void operators_to_document(const struct profiled_process *process, struct document *document);
void operators_to_json(const struct profiled_process *process, byte_vector *json);
/* Both add nothing unless both reports have operators. */
void operator_changes_to_document(const struct report *now, const struct report *before,
				  struct document *document);
void operator_changes_to_json(const struct report *now, const struct report *before,
			      byte_vector *json);

/* One notice of what that profiler does not record, however many ranks there are. */
void operators_add_caveat(struct report *report);
/* What was left out of such a trace. Deinit the result. */
text_vector operators_notices(const struct profile *profile);
/* Whether any call or operator in the report is the PyTorch profiler's. */
bool report_rests_on_pytorch(const struct report *report);
