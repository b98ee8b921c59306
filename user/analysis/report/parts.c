#include "analysis/report/parts.h"

#include "base/json_writer.h"
#include "base/text.h"
#include "base/units.h"

char *place_describe(const struct code_place *place)
{
	return place ? frame_describe(&place->frame) : must_strdup("[no stack]");
}

static void show_loss(const struct finding *finding, struct document *document)
{
	static const char *const kinds[] = {
		[TIME_ON_HOST] = "of host time",
		[TIME_OF_IDLE_DEVICE] = "of device time",
		[TIME_BY_COUNTERS] = "by the device's counters",
	};
	if (finding->basis == TIME_UNKNOWN)
		return;
	AUTO_FREE char *share = finding->share >= 0.001
					? must_format(" (%.1f%% of the run)", 100 * finding->share)
					: must_strdup("");
	document_add_pair(document, "lost", "%s%s %s%s", finding->is_estimate ? "~" : "",
			  units_duration(finding->lost_ns).text, kinds[finding->basis], share);
}

static void show_process(const struct finding *finding, bool names_host, struct document *document)
{
	const char *host = names_host ? finding->profile->host : NULL;
	if (!finding->process) {
		if (host)
			document_add_pair(document, "on", "%s", host);
		return;
	}
	AUTO_FREE char *title = profiled_process_title(finding->process);
	AUTO_FREE char *others = must_format(", and %u more process%s", finding->alike,
					     finding->alike == 1 ? "" : "es");
	document_add_pair(document, "in", "%s%s%s%s", title, host ? " on " : "", host ? host : "",
			  finding->alike ? others : "");
}

/* An operator of PyTorch, say, is in no file that --own-code could name. */
static bool may_be_named(const struct code_place *place)
{
	return place->frame.file || *place->mapping.path != '[';
}

void finding_to_document(const struct finding *finding, size_t number, bool names_host,
			 struct document *document)
{
	document_add(document, BLOCK_CARD, "%zu. %s [%s]", number, finding->title, finding->id);
	show_loss(finding, document);
	for (size_t i = 0; i < MAX_FINDING_PLACES && finding->places[i]; i++) {
		AUTO_FREE char *place = place_describe(finding->places[i]);
		document_add_pair(document, i ? "also" : finding->place_label, "%s%s", place,
				  finding->places[i]->is_own || !may_be_named(finding->places[i])
					  ? ""
					  : ", not your code (see --own-code)");
	}
	show_process(finding, names_host, document);
	document_add_pair(document, "evidence", "%s", finding->evidence);
	document_add_pair(document, "try", "%s", finding->advice);
}

void name_to_json(const char *name, const char *bytes, byte_vector *json)
{
	AUTO_FREE char *text = bytes ? text_valid_utf8(bytes) : NULL;
	json_add_text(json, name, text);
}

void notices_to_json(const text_vector *notices, byte_vector *json)
{
	json_open_array(json, "notices");
	vector_for_each(notice, notices)
		name_to_json(NULL, *notice, json);
	json_close_array(json);
}

void place_to_json(const char *name, const struct code_place *place, byte_vector *json)
{
	if (!place)
		return;
	const struct frame *frame = &place->frame;
	json_open_object(json, name);
	json_add_text(json, "function", frame->function);
	json_add_text(json, "file", frame->file);
	if (frame->line > 0)
		json_add_signed(json, "line", frame->line);
	if (!frame->is_python) {
		json_add_text(json, "module", place->mapping.path);
		json_add_integer(json, "address", frame->elf_address);
	}
	json_add_bool(json, "is_own", place->is_own);
	json_close_object(json);
}

void spread_to_json(const struct spread *spread, byte_vector *json)
{
	if (!spread->count)
		return;
	json_add_integer(json, "timed", spread->count);
	json_add_integer(json, "total_ns", spread->total_ns);
	json_add_integer(json, "p50_ns", spread->p50_ns);
	json_add_integer(json, "p99_ns", spread->p99_ns);
	json_add_integer(json, "max_ns", spread->longest_ns);
	if (spread->is_approximate)
		json_add_bool(json, "is_approximate", true);
}

void finding_to_json(const struct finding *finding, byte_vector *json)
{
	json_open_object(json, NULL);
	json_add_text(json, "id", finding->id);
	json_add_text(json, "title", finding->title);
	if (finding->basis != TIME_UNKNOWN) {
		json_add_integer(json, "lost_ns", finding->lost_ns);
		json_add_number(json, "lost_share", finding->share);
		json_add_text(json, "time_basis", time_basis_name(finding->basis));
		json_add_bool(json, "is_estimate", finding->is_estimate);
	}
	if (finding->count)
		json_add_integer(json, "count", finding->count);
	json_add_text(json, "host", finding->profile->host);
	if (finding->process) {
		const struct labels *labels = finding->process->labels;
		json_add_signed(json, "pid", finding->process->pid);
		json_add_text(json, "process", finding->process->name);
		json_add_text(json, "rank", labels ? labels->texts[LABEL_RANK] : NULL);
		json_add_integer(json, "processes", 1 + finding->alike);
	}
	if (finding->device != NO_DEVICE)
		json_add_signed(json, "device", finding->device);
	json_add_text(json, "call", finding->function);
	place_to_json("frame", finding->places[0], json);
	json_open_array(json, "other_frames");
	for (size_t i = 1; i < MAX_FINDING_PLACES; i++)
		place_to_json(NULL, finding->places[i], json);
	json_close_array(json);
	json_add_text(json, "evidence", finding->evidence);
	json_add_text(json, "advice", finding->advice);
	json_close_object(json);
}
