/* NVTX as programs have it: compiled in from its headers, with no function to probe. */
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <sys/wait.h>

#include "standins/cuda_api.h"
#include "workloads/step_runner.h"

static nvtxDomainHandle_t domain, wide_domain;
static nvtxStringHandle_t registered, wide_registered;

#define MESSAGE(kind, member, text)                                                                \
	(&(nvtxEventAttributes_t){ NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE,                    \
				   .messageType = NVTX_MESSAGE_TYPE_##kind,                        \
				   .message.member = (text) })

static void register_texts(const char *value)
{
	domain = nvtxDomainCreateA("model");
	wide_domain = nvtxDomainCreateW(L"donn\u00e9es");
	registered = nvtxDomainRegisterStringA(domain, "forward");
	wide_registered = nvtxDomainRegisterStringW(wide_domain, L"\u8aad\u3080 \U0001f680");
}

static void use_each_call(const char *value)
{
	nvtxNameOsThreadA(gettid(), "trainer");
	printf("depth %d\n", nvtxRangePushA("step"));
	nvtxDomainRangePushEx(domain, MESSAGE(REGISTERED, registered, registered));
	cuStreamSynchronize(NULL);
	nvtxDomainRangePop(domain);
	nvtxRangePushW(L"caf\u00e9");
	nvtxRangePushEx(MESSAGE(ASCII, ascii, "with attributes"));
	nvtxMarkA("mark");
	nvtxRangePop();
	nvtxMarkW(L"wide mark");
	nvtxRangePop();
	nvtxMarkEx(MESSAGE(UNICODE, unicode, L"wide attributes"));
	nvtxDomainMarkEx(wide_domain, MESSAGE(REGISTERED, registered, wide_registered));
	printf("depth %d\n", nvtxRangePop());

	nvtxRangeId_t first = nvtxRangeStartA("first"), second = nvtxRangeStartW(L"second");
	nvtxRangeId_t third = nvtxDomainRangeStartEx(domain, MESSAGE(ASCII, ascii, "third"));
	nvtxRangeEnd(first);
	nvtxDomainRangeEnd(domain, third);
	nvtxRangeEnd(nvtxRangeStartEx(MESSAGE(ASCII, ascii, "fourth")));
	nvtxRangeEnd(second);
	fflush(stdout);
}

/* Without a tool, none of these does any harm. */
static void use_wrongly(const char *value)
{
	static char long_text[5000];
	nvtxRangePop();
	nvtxMarkA(NULL);
	nvtxMarkEx(NULL);
	nvtxDomainMarkEx((nvtxDomainHandle_t)8,
			 MESSAGE(REGISTERED, registered, (nvtxStringHandle_t)16));
	nvtxMarkA("caf\xe9");
	nvtxMarkA(memset(long_text, 'y', sizeof(long_text) - 1));
	nvtxRangeEnd(12345);
}

static void mark(const char *value)
{
	nvtxMarkA(value);
}

static void push(const char *value)
{
	nvtxRangePushA(value);
}

static void pop(const char *value)
{
	nvtxRangePop();
}

static void flood(const char *value)
{
	for (long i = 0; i < number_in(value); i++)
		nvtxMarkA("flood");
}

static void *mark_and_wait(void *name)
{
	pthread_setname_np(pthread_self(), name);
	mark(name);
	wait_for_test(NULL);
	return NULL;
}

static void run_thread(const char *value)
{
	pthread_t thread;
	MUST(pthread_create(&thread, NULL, mark_and_wait, (void *)value));
	MUST(pthread_join(thread, NULL));
}

static void *end_range(void *id)
{
	nvtxRangeEnd(*(nvtxRangeId_t *)id);
	return NULL;
}

static void *start_range(void *id)
{
	*(nvtxRangeId_t *)id = nvtxRangeStartA("across");
	return NULL;
}

/* This thread starts every other range, and ends the rest. */
static void pass_ranges_between_threads(const char *value)
{
	for (long i = 0; i < number_in(value); i++) {
		nvtxRangeId_t id = i % 2 ? nvtxRangeStartA("across") : 0;
		pthread_t thread;
		MUST(pthread_create(&thread, NULL, i % 2 ? end_range : start_range, &id));
		MUST(pthread_join(thread, NULL));
		if (i % 2 == 0)
			nvtxRangeEnd(id);
		cuStreamSynchronize(NULL);
	}
}

/* The parent waits for a child that runs the remaining steps. */
static void go_on_in_child(const char *value)
{
	int status;
	pid_t child = fork();
	if (child)
		exit(waitpid(child, &status, 0) != child || status);
}

static void mark_in_next_program(const char *value)
{
	execl("/proc/self/exe", "nvtx_steps", "mark=next", NULL);
}

static void mark_in_child(const char *value)
{
	int status;
	pid_t child = fork();
	if (!child) {
		mark(value);
		_exit(0);
	}
	MUST(waitpid(child, &status, 0) != child || status);
}

int main(int argc, char **argv)
{
	static const struct step steps[] = {
		{ "register", register_texts },
		{ "each", use_each_call },
		{ "wrong", use_wrongly },
		{ "mark", mark },
		{ "push", push },
		{ "pop", pop },
		{ "flood", flood },
		{ "thread", run_thread },
		{ "child", mark_in_child },
		{ "across", pass_ranges_between_threads },
		{ "fork", go_on_in_child },
		{ "exec", mark_in_next_program },
		{ "ready", wait_for_test },
		{ 0 },
	};
	run_steps(steps, argv + 1);
	return 0;
}
