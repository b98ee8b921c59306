#include "devices/visible.h"

#include "base/clock.h"
#include "devices/backend.h"
#include "devices/inquiry.h"
#include "devices/monitor.h"
#include "devices/ordinals.h"

#define PATIENCE_NS (100 * NS_PER_MS)
/* A process's memory shows within two rounds of the slowest source. */
#define PROOF_TIMEOUT_NS (3 * NS_PER_S)
#define FORGET_NS (60 * NS_PER_S)

enum { MAX_SIGHTS = 8 };

static const struct rules {
	void (*apply)(const struct sight *sight, const struct known_devices *known,
		      struct numbering *numbering);
	const struct backend *backend; /* Whose list they need; or NULL for any device. */
} rules_by_api[API_COUNT] = {
	[API_CUDA] = { ordinals_of_cuda, &nvml_backend },
	[API_HIP] = { ordinals_of_hip },
	[API_ASCEND] = { ordinals_of_ascend, &dcmi_backend },
	[API_LEVEL_ZERO] = { ordinals_of_level_zero },
};

/* One that has no final answer yet. */
struct question {
	uint64_t key;
	struct inquiry *inquiry; /* Or NULL. */
	int sights;
	uint64_t first_asked_ns, last_asked_ns;
};

struct visible_devices {
	const struct registry *registry;
	const struct monitor *monitor;
	const char *sysfs;
	VECTOR(struct question) questions;
};

struct visible_devices *visible_devices_create(const struct registry *registry,
					       const struct monitor *monitor, const char *sysfs)
{
	struct visible_devices *visible = NEW(struct visible_devices);
	*visible = (struct visible_devices){ registry, monitor, sysfs };
	return visible;
}

void visible_devices_destroy(struct visible_devices *visible)
{
	if (!visible)
		return;
	vector_for_each(question, &visible->questions)
		inquiry_destroy(question->inquiry);
	vector_deinit(&visible->questions);
	free(visible);
}

static void forget(struct visible_devices *visible, size_t index)
{
	inquiry_destroy(visible->questions.items[index].inquiry);
	vector_erase(&visible->questions, index, 1);
}

static struct question *find_question(struct visible_devices *visible, int pid,
				      const struct address_space *space, enum api api)
{
	/* Another program under the same pid is most likely somewhere else. */
	uint64_t parts[] = { pid, api, space->mappings.count ? space->mappings.items->start : 0 };
	uint64_t key = hash_bytes(parts, sizeof(parts), 0), now_ns = clock_now_ns();
	for (size_t i = visible->questions.count; i--;) {
		struct question *question = &visible->questions.items[i];
		if (question->key == key) {
			question->last_asked_ns = now_ns;
			return question;
		}
		if (now_ns - question->last_asked_ns > FORGET_NS)
			forget(visible, i);
	}
	vector_push(&visible->questions,
		    (struct question){ key, .first_asked_ns = now_ns, .last_asked_ns = now_ns });
	return &visible->questions.items[visible->questions.count - 1];
}

static struct known_devices list_known(const struct visible_devices *visible,
				       const struct backend *backend)
{
	struct known_devices known = { .has_all_partitions = monitor_is_settled(visible->monitor) };
	int rank = backend ? monitor_rank_if_open(visible->monitor, backend) : ANY_RANK;
	for (int number = 0; number < MAX_DEVICES && (rank || !backend); number++) {
		const struct device_identity *identity =
			registry_identity(visible->registry, rank, number);
		if (identity)
			vector_push(&known.all, (struct known_device){ number, identity });
	}
	return known;
}

static bool may_memory_show(const struct monitor *monitor, const struct question *question)
{
	return !monitor_is_settled(monitor) ||
	       (monitor_offered(monitor, NO_DEVICE) & COUNTER_BIT(COUNTER_PROCESS_MEMORY) &&
		clock_now_ns() - question->first_asked_ns <
			MAX(PROOF_TIMEOUT_NS, 2 * monitor_period_ns(monitor)));
}

/* A runtime reads its variables once. Where the process has memory tells if that was too early. */
static void check_against_memory(const struct visible_devices *visible,
				 const struct question *question, int pid,
				 const struct known_devices *known, struct device_view *view)
{
	bool is_in_use = false;
	for (int ordinal = 0; ordinal < MAX_ORDINALS; ordinal++) {
		if (registry_has_memory(visible->registry, view->devices[ordinal], pid))
			return;
	}
	vector_for_each(device, &known->all)
		is_in_use |= registry_has_memory(visible->registry, device->number, pid);
	bool may_show = may_memory_show(visible->monitor, question);
	if (is_in_use || may_show) {
		*view = view_unknown();
		view->may_change = may_show;
	}
}

static bool is_complete(const struct device_view *view)
{
	for (int ordinal = 0; ordinal < view->count; ordinal++) {
		if (view->devices[ordinal] == NO_DEVICE)
			return false;
	}
	return view->count;
}

static struct device_view answer(const struct visible_devices *visible, struct question *question,
				 int pid, const struct rules *rules, const struct sight *sight)
{
	struct numbering numbering = { view_unknown() };
	if (!sight->is_taken)
		return numbering.view;
	struct known_devices known = list_known(visible, rules->backend);
	rules->apply(sight, &known, &numbering);
	struct device_view view = numbering.view;
	if (numbering.needs_proof)
		check_against_memory(visible, question, pid, &known, &view);
	vector_deinit(&known.all);
	if (is_complete(&view))
		return view;
	view.may_change |= !monitor_is_settled(visible->monitor);
	if (numbering.is_too_early && question->sights < MAX_SIGHTS) {
		view.may_change = true;
		inquiry_destroy(question->inquiry);
		question->inquiry = NULL;
	}
	return view;
}

void visible_devices_find(struct visible_devices *visible, int pid,
			  const struct address_space *space, enum api api,
			  struct device_view *view_out)
{
	*view_out = view_unknown();
	if (!rules_by_api[api].apply)
		return;
	struct question *question = find_question(visible, pid, space, api);
	uint64_t timeout_ns = 0;
	if (!question->inquiry) {
		question->inquiry = inquiry_create(pid, space, api, visible->sysfs);
		timeout_ns = question->sights ? 0 : PATIENCE_NS;
		question->sights += question->inquiry != NULL;
	}
	const struct sight *sight =
		question->inquiry ? inquiry_wait(question->inquiry, timeout_ns) : NULL;
	if (sight)
		*view_out = answer(visible, question, pid, &rules_by_api[api], sight);
	else
		view_out->may_change = true;
	if (!view_out->may_change)
		forget(visible, question - visible->questions.items);
}
