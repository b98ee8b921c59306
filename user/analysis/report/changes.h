/* What differs between a report and its baseline. Processes are added up, since pids differ. */
#pragma once

#include "analysis/report/report.h"

/* Both take the two reports once they are concluded. The JSON is the member "baseline". */
void changes_to_document(const struct report *now, const struct report *before,
			 struct document *document);
void changes_to_json(const struct report *now, const struct report *before, byte_vector *json);
