#include "devices/readings.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"

/* A device's values that are read this close together share a time, which makes them smaller. */
#define SAME_TIME_NS (500 * NS_PER_US)
#define SLOW_NS (250 * NS_PER_MS)

struct readings {
	uint64_t wanted;
	struct report report;
	size_t count;
	int stamped_device;
	uint64_t stamp_ns;
};

static pthread_mutex_t shared_lock = PTHREAD_MUTEX_INITIALIZER;
static int device_count;
static int_vector targets;

struct readings *readings_create(unsigned int pace, uint64_t wanted_counters)
{
	struct readings *readings = NEW(struct readings);
	readings->wanted = wanted_counters;
	readings->report.pace = pace;
	return readings;
}

static void send_report(struct readings *readings, enum report_kind kind, size_t content_bytes)
{
	readings->report.kind = kind;
	readings->count = 0;
	readings->report.sent_ns = clock_now_ns();
	if (TEMP_FAILURE_RETRY(send(SAMPLER_FD, &readings->report,
				    REPORT_HEAD_BYTES + content_bytes, MSG_NOSIGNAL)) < 0)
		_exit(1);
}

void readings_flush(struct readings *readings)
{
	send_report(readings, REPORT_READINGS, readings->count * sizeof(struct reading));
}

void readings_flush_if_slow(struct readings *readings)
{
	if (clock_now_ns() - readings->report.sent_ns > SLOW_NS)
		readings_flush(readings);
}

void readings_end_round(struct readings *readings)
{
	send_report(readings, REPORT_ROUND_END, readings->count * sizeof(struct reading));
	readings->stamp_ns = 0;
}

void readings_report(struct readings *readings, enum report_kind kind, const char *text)
{
	if (readings->count)
		readings_flush(readings);
	snprintf(readings->report.text, sizeof(readings->report.text), "%s", text ? text : "");
	send_report(readings, kind, sizeof(readings->report.text));
}

void readings_warn(struct readings *readings, const char *format, ...)
{
	char text[sizeof(readings->report.text)];
	va_list args;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	readings_report(readings, REPORT_WARNING, text);
}

int readings_add_device(struct readings *readings, const struct device_identity *identity)
{
	if (readings->count)
		readings_flush(readings);
	readings->report.identity = *identity;
	pthread_mutex_lock(&shared_lock);
	send_report(readings, REPORT_DEVICE, sizeof(*identity));
	int device = device_count++;
	pthread_mutex_unlock(&shared_lock);
	return device;
}

bool readings_want_any(const struct readings *readings, uint64_t counters)
{
	return readings->wanted & counters;
}

bool readings_want(const struct readings *readings, enum counter counter)
{
	return readings_want_any(readings, COUNTER_BIT(counter));
}

static uint64_t stamp(struct readings *readings, int device)
{
	uint64_t now_ns = clock_now_ns();
	if (device != readings->stamped_device || now_ns - readings->stamp_ns > SAME_TIME_NS)
		readings->stamp_ns = now_ns;
	readings->stamped_device = device;
	return readings->stamp_ns;
}

static void append(struct readings *readings, struct reading reading)
{
	if (readings->count == MAX_READINGS)
		readings_flush(readings);
	if (!reading.time_ns)
		reading.time_ns = stamp(readings, reading.device);
	readings->report.readings[readings->count++] = reading;
}

static void put_at(struct readings *readings, int device, enum counter counter, double value,
		   uint64_t since_ns)
{
	if (readings_want(readings, counter))
		append(readings, (struct reading){ since_ns, value, 0, device, counter });
}

void readings_put(struct readings *readings, int device, enum counter counter, double value)
{
	put_at(readings, device, counter, value, 0);
}

void readings_put_since(struct readings *readings, int device, enum counter counter, double value,
			uint64_t since_ns)
{
	if (since_ns)
		put_at(readings, device, counter, value, since_ns);
}

void readings_put_away(struct readings *readings, int device, const char *state)
{
	struct reading reading = { .value = NAN, .device = device, .counter = READING_AWAY };
	snprintf(reading.engine, sizeof(reading.engine), "%s", state);
	append(readings, reading);
}

void readings_put_xid(struct readings *readings, int device, uint64_t xid)
{
	if (readings->count)
		readings_flush(readings);
	readings->report.readings[0] = (struct reading){ clock_now_ns(), (double)xid, 0, device };
	send_report(readings, REPORT_XID, sizeof(struct reading));
}

double rate_update(struct rate *rate, double total, uint64_t *since_ns_out)
{
	struct rate last = *rate;
	*rate = (struct rate){ total, clock_now_ns() };
	*since_ns_out = last.time_ns;
	if (!last.time_ns || total < last.total)
		return NAN;
	return (total - last.total) * NS_PER_S / (double)(rate->time_ns - last.time_ns);
}

void readings_put_rate(struct readings *readings, int device, enum counter counter,
		       struct rate *rate, double total)
{
	uint64_t since_ns;
	double growth = rate_update(rate, total, &since_ns);
	readings_put_since(readings, device, counter, growth, since_ns);
}

void readings_put_process(struct readings *readings, int device, enum counter counter,
			  struct process_value value)
{
	if (!readings_want(readings, counter) || value.pid <= 0)
		return;
	struct reading reading = { value.since_ns, value.value, value.pid, device, counter };
	snprintf(reading.engine, sizeof(reading.engine), "%s", value.engine ? value.engine : "");
	append(readings, reading);
}

void readings_end_processes(struct readings *readings, int device, enum counter counter,
			    bool is_complete)
{
	readings_put(readings, device, counter, is_complete ? 0 : NAN);
}

void readings_set_targets(const int *pids, size_t count)
{
	pthread_mutex_lock(&shared_lock);
	targets.count = 0;
	vector_append(&targets, pids, count);
	pthread_mutex_unlock(&shared_lock);
}

void readings_copy_targets(int_vector *pids)
{
	pthread_mutex_lock(&shared_lock);
	if (targets.count)
		vector_append(pids, targets.items, targets.count);
	pthread_mutex_unlock(&shared_lock);
}
