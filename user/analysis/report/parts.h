/* The parts that several sections of a report show alike. */
#pragma once

#include "analysis/report/report.h"

/* Also of NULL. To be freed. */
char *place_describe(const struct code_place *place);
void finding_to_document(const struct finding *finding, size_t number, bool names_host,
			 struct document *document);
void process_to_document(const struct profile *profile, const struct profiled_process *process,
			 struct document *document);

/* `bytes` may be NULL, or not UTF-8. */
void name_to_json(const char *name, const char *bytes, byte_vector *json);
void notices_to_json(const text_vector *notices, byte_vector *json);
/* Adds nothing for NULL. */
void place_to_json(const char *name, const struct code_place *place, byte_vector *json);
/* Adds members to an open object. */
void spread_to_json(const struct spread *spread, byte_vector *json);
void finding_to_json(const struct finding *finding, byte_vector *json);
/* For one of which only samples were taken. */
void sampled_process_to_json(const struct profile *profile, const struct profiled_process *process,
			     byte_vector *json);
void process_to_json(const struct profile *profile, const struct profiled_process *process,
		     byte_vector *json);
