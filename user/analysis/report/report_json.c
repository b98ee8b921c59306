/* The whole report as JSON. docs/report-json.md is its schema. */
#include "analysis/report/changes.h"
#include "analysis/report/parts.h"
#include "analysis/report/samples.h"
#include "analysis/report/tables.h"
#include "base/json_writer.h"

enum { SCHEMA_VERSION = 1 };

static void list_unobserved(const struct profile *profile, byte_vector *json)
{
	static const char *const subjects[GAP_SUBJECTS] = { "calls", "counters", "device_times",
							    "thread_states" };
	json_open_object(json, "unobserved_ns");
	for (int subject = 0; subject < GAP_SUBJECTS; subject++)
		json_add_integer(json, subjects[subject], profile->unobserved_ns[subject]);
	json_close_object(json);
	json_open_array(json, "gaps");
	vector_for_each(reason, &profile->gap_reasons) {
		json_open_object(json, NULL);
		json_add_text(json, "of", subjects[reason->subject]);
		json_add_text(json, "reason", reason->reason);
		json_add_integer(json, "count", reason->count);
		json_add_integer(json, "total_ns", reason->total_ns);
		json_close_object(json);
	}
	json_close_array(json);
	json_open_object(json, "lost");
	json_add_integer(json, "calls", profile->losses.calls);
	json_add_integer(json, "details", profile->losses.details);
	json_add_integer(json, "kernel_events", profile->losses.kernel_events);
	json_add_integer(json, "table_overflows", profile->losses.overflows);
	json_add_integer(json, "agent_records", profile->losses.agent_records);
	json_add_integer(json, "host_events", profile->losses.host_events);
	json_close_object(json);
}

static void list_trace(const struct report_input *input, byte_vector *json)
{
	const struct profile *profile = input->profile;
	json_open_object(json, NULL);
	name_to_json("path", input->path, json);
	json_add_text(json, "host", profile->host);
	bool has_times = !hot_code_is_all(&input->hot) || !input->hot.timeless_samples;
	if (has_times)
		json_add_integer(json, "start_ns", profile->span.start_ns);
	if (profile->epoch_ns)
		json_add_integer(json, "start_epoch_ns", profile->epoch_ns);
	if (has_times)
		json_add_integer(json, "duration_ns",
				 profile->span.end_ns - profile->span.start_ns);
	json_add_bool(json, "is_whole", !input->damage);
	if (hot_code_is_all(&input->hot)) {
		json_open_object(json, "lost");
		if (profile->losses.host_events)
			json_add_integer(json, "host_events", profile->losses.host_events);
		json_close_object(json);
	} else {
		list_unobserved(profile, json);
	}
	samples_to_json(&input->hot, json);
	json_close_object(json);
}

static void list_counters(const struct profile *profile, int device, byte_vector *json)
{
	json_open_object(json, "counters");
	for (int counter = 0; counter < DEVICE_COUNTER_KINDS; counter++) {
		const struct counter_mean *mean = profile_counter(profile, device, counter);
		if (!mean)
			continue;
		json_open_object(json, counter_spec(counter)->name);
		json_add_text(json, "unit", unit_name(counter_spec(counter)->unit));
		if (counter != COUNTER_THROTTLE_REASONS)
			json_add_number(json, "mean", counter_mean_value(mean));
		json_add_number(json, "min", mean->lowest);
		json_add_number(json, "max", mean->highest);
		json_add_integer(json, "covered_ns", mean->covered_ns);
		json_close_object(json);
	}
	json_close_object(json);
}

static void list_device(const struct profile *profile, int number, byte_vector *json)
{
	const struct profiled_device *device = profile->devices[number];
	const struct device_mean *means = profile->means.devices[number];
	json_add_signed(json, "device", number);
	json_add_text(json, "name", means ? means->name : NULL);
	json_add_text(json, "uuid", means ? means->uuid : NULL);
	if (device->work_count) {
		json_add_integer(json, "busy_ns", device->busy_ns);
		json_add_integer(json, "span_ns",
				 device->work_span.end_ns - device->work_span.start_ns);
		json_add_number(json, "busy_share", profiled_device_busy_share(device));
		json_add_bool(json, "is_lower_bound", device->has_late_work);
	}
	json_add_number(json, "energy_joules", device_energy_joules(profile, number));
	list_counters(profile, number, json);
	json_open_array(json, "xids");
	vector_for_each(error, &profile->xids) {
		if (error->device != number)
			continue;
		json_open_object(json, NULL);
		json_add_integer(json, "xid", error->xid);
		json_add_integer(json, "count", error->count);
		json_add_integer(json, "first_ns", error->time_ns);
		json_close_object(json);
	}
	json_close_array(json);
}

static void list_processes_and_devices(const struct report *report, byte_vector *json)
{
	json_open_array(json, "processes");
	for (size_t i = 0; i < report->inputs.count; i++) {
		const struct profile *profile = report->inputs.items[i].profile;
		vector_for_each(process, &profile->processes) {
			if (!process_is_worth_showing(*process))
				continue;
			json_open_object(json, NULL);
			json_add_integer(json, "trace", i);
			if (hot_code_is_all(&report->inputs.items[i].hot))
				sampled_process_to_json(profile, *process, json);
			else
				process_to_json(profile, *process, json);
			json_close_object(json);
		}
	}
	json_close_array(json);
	json_open_array(json, "devices");
	for (size_t i = 0; i < report->inputs.count; i++) {
		for (int number = 0; number < MAX_DEVICES; number++) {
			if (!report->inputs.items[i].profile->devices[number])
				continue;
			json_open_object(json, NULL);
			json_add_integer(json, "trace", i);
			list_device(report->inputs.items[i].profile, number, json);
			json_close_object(json);
		}
	}
	json_close_array(json);
}

void report_to_json(const struct report *report, const struct report *baseline, byte_vector *json)
{
	json_open_object(json, NULL);
	json_add_text(json, "schema", "gpuobs.report");
	json_add_integer(json, "version", SCHEMA_VERSION);
	notices_to_json(&report->notices, json);
	json_open_array(json, "findings");
	vector_for_each(finding, &report->findings)
		finding_to_json(finding, json);
	json_close_array(json);
	json_open_array(json, "traces");
	vector_for_each(input, &report->inputs)
		list_trace(input, json);
	json_close_array(json);
	list_processes_and_devices(report, json);
	if (report->ranks)
		ranks_add_to_json(report->ranks, json);
	if (baseline)
		changes_to_json(report, baseline, json);
	json_close_object(json);
	vector_push(json, '\n');
}
