/*
 * The tool that NVTX loads from NVTX_INJECTION64_PATH, once for each ELF object that uses it. If
 * the user had set a tool, that gets every call too, and its handles and results are the program's.
 */
#include <string.h>

#include "agent/next_tool.h"
#include "agent/nvtx_abi.h"
#include "agent/nvtx_texts.h"

EXPORTED int InitializeInjectionNvtx2(nvtx_get_table get_table);
EXPORTED int InitializeInjectionNvtxExtension(void *module);

#define INDEX_OF(module, name, place) HOOK_##name,
enum { NVTX_HOOKS(INDEX_OF) HOOK_COUNT };

static void *_Atomic next[HOOK_COUNT];

/* The other tool's result, or else `otherwise`. */
#define PASS_ON(name, otherwise, ...)                                                              \
	(next[HOOK_##name] ? ((__typeof__(&(name)))next[HOOK_##name])(__VA_ARGS__) : (otherwise))

struct message {
	enum nvtx_message_kind kind;
	const void *value;
};

__attribute__((noinline)) static void send(enum agent_range_action action, const void *domain,
					   uint64_t object, struct message message)
{
	struct agent_range range = { .time_ns = channel_time_if_awake(AGENT_NVTX),
				     .object = object,
				     .action = action };
	if (!range.time_ns)
		return;
	range.breaks = (uint32_t)channel->lost + channel->lapses;
	if (action != AGENT_POP && action != AGENT_END)
		range.domain_name = channel_name(nvtx_texts_find(NVTX_NO_DOMAIN, domain));
	struct utf8_text buffer;
	const char *text = message.kind == NVTX_ASCII  ? message.value
			   : message.kind == NVTX_WIDE ? nvtx_text_of_wide(message.value, &buffer)
			   : message.kind == NVTX_REGISTERED
				   ? nvtx_texts_find(domain, message.value)
				   : NULL;
	channel_send(AGENT_RECORD_RANGE, &range.record, sizeof(range), text,
		     text ? strnlen(text, AGENT_MAX_LABEL_BYTES + 1) : 0);
}

static struct message message_in(const struct nvtx_attributes *attributes)
{
	return attributes && attributes->size >= sizeof(*attributes)
		       ? (struct message){ attributes->message_kind, attributes->message }
		       : (struct message){ 0 };
}

/* A macro, so that a dormant agent does not even read the attributes. */
#define NOTE(action, domain, object, message)                                                      \
	(channel_is_dormant() ? (void)0 : send(action, domain, (uint64_t)(object), message))
#define ASCII(text) ((struct message){ NVTX_ASCII, text })
#define WIDE(text) ((struct message){ NVTX_WIDE, text })
#define NONE ((struct message){ 0 })

static uint64_t new_id(void)
{
	/* In blocks, so that threads do not share a counter. */
	enum { BLOCK = 1 << 20 };
	static _Atomic uint64_t blocks;
	static _Thread_local uint64_t last;
	if (last % BLOCK == 0)
		last = ++blocks * BLOCK;
	return ++last;
}

/* The three kinds of call that have a message, for each way to give it. */
#define DEFINE_HOOKS(prefix, suffix, domain, message, parameters, ...)                             \
	static void prefix##Mark##suffix parameters                                                \
	{                                                                                          \
		NOTE(AGENT_MARK, domain, domain, message);                                         \
		PASS_ON(prefix##Mark##suffix, (void)0, __VA_ARGS__);                               \
	}                                                                                          \
	static int prefix##RangePush##suffix parameters                                            \
	{                                                                                          \
		NOTE(AGENT_PUSH, domain, domain, message);                                         \
		return PASS_ON(prefix##RangePush##suffix, NVTX_WITHOUT_TRACKING, __VA_ARGS__);     \
	}                                                                                          \
	static uint64_t prefix##RangeStart##suffix parameters                                      \
	{                                                                                          \
		uint64_t id = PASS_ON(prefix##RangeStart##suffix, new_id(), __VA_ARGS__);          \
		NOTE(AGENT_START, domain, id, message);                                            \
		return id;                                                                         \
	}

DEFINE_HOOKS(, A, NULL, ASCII(text), (const char *text), text)
DEFINE_HOOKS(, W, NULL, WIDE(text), (const wchar_t *text), text)
DEFINE_HOOKS(, Ex, NULL, message_in(given), (const struct nvtx_attributes *given), given)
DEFINE_HOOKS(Domain, Ex, domain, message_in(given),
	     (const void *domain, const struct nvtx_attributes *given), domain, given)

static int RangePop(void)
{
	NOTE(AGENT_POP, NULL, 0, NONE);
	return PASS_ON(RangePop, NVTX_WITHOUT_TRACKING);
}

static int DomainRangePop(const void *domain)
{
	NOTE(AGENT_POP, domain, domain, NONE);
	return PASS_ON(DomainRangePop, NVTX_WITHOUT_TRACKING, domain);
}

static void RangeEnd(uint64_t id)
{
	NOTE(AGENT_END, NULL, id, NONE);
	PASS_ON(RangeEnd, (void)0, id);
}

static void DomainRangeEnd(const void *domain, uint64_t id)
{
	NOTE(AGENT_END, domain, id, NONE);
	PASS_ON(DomainRangeEnd, (void)0, domain, id);
}

/* The other tool could take a handle of the agent's for a pointer of its own. */
static _Atomic bool has_next_tool;

static const void *keep(const void *domain, const void *handle, const char *text)
{
	return handle || !has_next_tool ? nvtx_texts_keep(domain, handle, text) : NULL;
}

static const void *DomainRegisterStringA(const void *domain, const char *text)
{
	return keep(domain, PASS_ON(DomainRegisterStringA, NULL, domain, text), text);
}

static const void *DomainRegisterStringW(const void *domain, const wchar_t *text)
{
	struct utf8_text buffer;
	return keep(domain, PASS_ON(DomainRegisterStringW, NULL, domain, text),
		    nvtx_text_of_wide(text, &buffer));
}

static const void *DomainCreateA(const char *text)
{
	return keep(NVTX_NO_DOMAIN, PASS_ON(DomainCreateA, NULL, text), text);
}

static const void *DomainCreateW(const wchar_t *text)
{
	struct utf8_text buffer;
	return keep(NVTX_NO_DOMAIN, PASS_ON(DomainCreateW, NULL, text),
		    nvtx_text_of_wide(text, &buffer));
}

#define HOOK_ROW(module, name, place) { NVTX_MODULE_##module, place, name },
static const struct {
	int module;
	unsigned int place;
	void *function;
} hooks[HOOK_COUNT] = { NVTX_HOOKS(HOOK_ROW) };

/* NULL if this NVTX is too old to have it. */
static void **slot_of(const struct nvtx_callbacks *callbacks, int hook)
{
	void ***table = NULL;
	unsigned int last_place = 0;
	return callbacks && callbacks->get_module(hooks[hook].module, &table, &last_place) &&
			       hooks[hook].place <= last_place
		       ? table[hooks[hook].place]
		       : NULL;
}

int InitializeInjectionNvtx2(nvtx_get_table get_table)
{
	const struct nvtx_callbacks *callbacks = get_table(NVTX_TABLE_OF_CALLBACKS);
	void **slots[HOOK_COUNT], *before[HOOK_COUNT];
	for (int hook = 0; hook < HOOK_COUNT; hook++) {
		slots[hook] = slot_of(callbacks, hook);
		before[hook] = slots[hook] ? *slots[hook] : NULL;
	}
	int (*initialize)(nvtx_get_table) = next_tool_entry(
		AGENT_NEXT_NVTX_VARIABLE, "InitializeInjectionNvtx2", InitializeInjectionNvtx2);
	bool is_accepted = initialize && initialize(get_table);
	has_next_tool = has_next_tool || is_accepted;

	channel_open(AGENT_NVTX);
	for (int hook = 0; hook < HOOK_COUNT; hook++) {
		if (!slots[hook])
			continue;
		if (is_accepted && *slots[hook] != before[hook])
			next[hook] = *slots[hook];
		*slots[hook] = hooks[hook].function;
	}
	return 1;
}

/* NVTX's payload and memory extensions look in the same library. They are the other tool's. */
int InitializeInjectionNvtxExtension(void *module)
{
	int (*initialize)(void *) =
		next_tool_entry(AGENT_NEXT_NVTX_VARIABLE, "InitializeInjectionNvtxExtension",
				InitializeInjectionNvtxExtension);
	return initialize ? initialize(module) : 0;
}
