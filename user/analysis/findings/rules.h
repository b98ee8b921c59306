/* What the files of rules share. */
#pragma once

#include "analysis/findings/findings.h"

/* Takes over the title and the evidence. The result is lent until the next is added. */
struct finding *findings_push(finding_vector *findings, const struct profile *profile,
			      const struct profiled_process *process, struct finding finding);
/* Sets the lost time and its share. */
void finding_set_loss(struct finding *finding, enum time_basis basis, double lost_ns);
/* Names the sites with the highest weight above 0, those with a place before any without. */
const struct site *finding_blame(struct finding *finding, const struct profiled_process *process,
				 double (*weigh)(const struct site *site, uint64_t how),
				 uint64_t how);

void habit_rules_apply(finding_vector *findings, const struct profile *profile,
		       const struct profiled_process *process);
void process_rules_apply(finding_vector *findings, const struct profile *profile,
			 const struct profiled_process *process);
void device_rules_apply(finding_vector *findings, const struct profile *profile);
