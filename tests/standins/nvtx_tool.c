/* A user's own NVTX tool, which has only some calls. It also checks the agent's declarations. */
#include <nvtx3/nvToolsExt.h>
#include <stddef.h>
#include <stdio.h>

#include "agent/nvtx_abi.h"

#define SAME(a, b) _Static_assert((long)(a) == (long)(b), #a " is " #b);
#define SAME_PLACE(module, name, place)                                                            \
	SAME(NVTX_CBID_##module##_##name, place) SAME(NVTX_CB_MODULE_##module, NVTX_MODULE_##module)
NVTX_HOOKS(SAME_PLACE)
SAME(NVTX_ETID_CALLBACKS, NVTX_TABLE_OF_CALLBACKS)
SAME(NVTX_NO_PUSH_POP_TRACKING, NVTX_WITHOUT_TRACKING)
SAME(NVTX_MESSAGE_TYPE_ASCII, NVTX_ASCII)
SAME(NVTX_MESSAGE_TYPE_UNICODE, NVTX_WIDE)
SAME(NVTX_MESSAGE_TYPE_REGISTERED, NVTX_REGISTERED)
SAME(sizeof(nvtxEventAttributes_t), sizeof(struct nvtx_attributes))
SAME(offsetof(nvtxEventAttributes_t, size), offsetof(struct nvtx_attributes, size))
SAME(offsetof(nvtxEventAttributes_t, messageType), offsetof(struct nvtx_attributes, message_kind))
SAME(offsetof(nvtxEventAttributes_t, message), offsetof(struct nvtx_attributes, message))
SAME(offsetof(NvtxExportTableCallbacks, GetModuleFunctionTable),
     offsetof(struct nvtx_callbacks, get_module))

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table);

static const char *texts[16];
static size_t text_count;
static int depth;

/* Domains and strings get the same small numbers. */
static nvtxDomainHandle_t create_domain(const char *name)
{
	static size_t count;
	return (nvtxDomainHandle_t)++count;
}

static nvtxStringHandle_t register_text(nvtxDomainHandle_t domain, const char *text)
{
	texts[++text_count % 16] = text;
	return (nvtxStringHandle_t)text_count;
}

static int push(const char *text)
{
	printf("tool: push %s\n", text);
	return depth++;
}

static int pop(void)
{
	return --depth;
}

static int push_in_domain(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes)
{
	if (attributes->messageType == NVTX_MESSAGE_TYPE_REGISTERED)
		printf("tool: push %s in %zu\n", texts[(size_t)attributes->message.registered % 16],
		       (size_t)domain);
	return 0;
}

static void name_thread(uint32_t tid, const char *name)
{
	printf("tool: thread %s\n", name);
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
	const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
	NvtxFunctionTable core, domains;
	callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &core, NULL);
	callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &domains, NULL);
	*core[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push;
	*core[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
	*core[NVTX_CBID_CORE_NameOsThreadA] = (NvtxFunctionPointer)name_thread;
	*domains[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create_domain;
	*domains[NVTX_CBID_CORE2_DomainRegisterStringA] = (NvtxFunctionPointer)register_text;
	*domains[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push_in_domain;
	return 1;
}
