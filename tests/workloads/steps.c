/*
 * Runs the steps on its command line against the CUDA stand-ins: `steps kernel=k launch=10
 * sync=50`. Each step is a function below. It finds CUDA with dlsym, so the library may also come
 * later.
 */
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "standins/cuda_api.h"

#define CUDA(function) ((__typeof__(&(function)))find(#function))
#define KEEP_FRAME __attribute__((noinline))

enum { MAX_THREADS = 256, CALLS_PER_THREAD = 2000 };

static void *library = RTLD_DEFAULT;
static CUfunction kernel;
static const char *value; /* What follows the step's "=". */
static char **rest;
static char *program;
static jmp_buf escape;

static void check(int passed, const char *what)
{
	if (!passed) {
		fprintf(stderr, "steps: %s failed\n", what);
		exit(99);
	}
}

static void *find(const char *name)
{
	void *function = dlsym(library, name);
	check(function != NULL, name);
	return function;
}

static long number(void)
{
	return strtol(value, NULL, 10);
}

static void *pointer(uintptr_t address)
{
	void *result;
	memcpy(&result, &address, sizeof(result));
	return result;
}

static double seconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void ready(void)
{
	printf("ready %d\n", getpid());
	char byte;
	check(read(STDIN_FILENO, &byte, 1) == 1, "read");
}

static void pause_ms(void)
{
	check(!usleep(number() * 1000), "usleep");
}

static void load(void)
{
	library = dlopen(value, RTLD_NOW);
	check(library != NULL, value);
}

static void close_library(void)
{
	check(!dlclose(library), "dlclose");
	library = RTLD_DEFAULT;
}

static void create_kernel(void)
{
	CUDA(cuModuleGetFunction)(&kernel, NULL, value);
}

static void library_kernel(void)
{
	CUkernel handle;
	CUDA(cuLibraryGetKernel)(&handle, NULL, value);
	CUDA(cuKernelGetFunction)(&kernel, handle);
}

/* The name is in a page of the program's file that is not mapped in. */
static void cold_kernel(void)
{
	static const char page[4096] __attribute__((aligned(4096))) = "cold_kernel";
	check(!madvise((void *)page, sizeof(page), MADV_DONTNEED), "madvise");
	CUDA(cuModuleGetFunction)(&kernel, NULL, page);
}

static void wild_kernel(void)
{
	CUDA(cuModuleGetFunction)(&kernel, NULL, pointer(0x10));
}

static void enumerate(void)
{
	CUDA(cuModuleEnumerateFunctions)(&kernel, 1, NULL);
}

static void unload(void)
{
	CUDA(cuModuleUnload)(NULL);
}

KEEP_FRAME static void launch_loop(long count, unsigned int grid_x)
{
	__typeof__(&cuLaunchKernel) launch_kernel = CUDA(cuLaunchKernel);
	for (long i = 0; i < count; i++) {
		CUresult result = launch_kernel(kernel, grid_x, 2, 1, 128, 1, 1, 48, pointer(0x50),
						NULL, NULL);
		check(result == (kernel ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE),
		      "cuLaunchKernel");
	}
}

KEEP_FRAME static void launch(void)
{
	launch_loop(number(), 4);
}

static void vary_grid(void)
{
	for (long i = 0; i < number(); i++)
		launch_loop(1, i);
}

/* Launches for that many milliseconds, with a short rest now and then, and says how often. */
static void spin(void)
{
	long launches = 0;
	for (double end = seconds() + (double)number() / 1e3; seconds() < end; launches += 100) {
		launch_loop(100, 4);
		usleep(100);
	}
	printf("launched %ld\n", launches);
}

static void *run_thread(void *index)
{
	char name[16];
	snprintf(name, sizeof(name), "worker%u", *(unsigned char *)index);
	pthread_setname_np(pthread_self(), name);
	launch_loop(CALLS_PER_THREAD, *(unsigned char *)index);
	return NULL;
}

static void threads(void)
{
	pthread_t ids[MAX_THREADS];
	unsigned char indexes[MAX_THREADS];
	long count = number();
	for (long i = 0; i < count; i++) {
		indexes[i] = i;
		check(!pthread_create(&ids[i], NULL, run_thread, &indexes[i]), "pthread_create");
	}
	for (long i = 0; i < count; i++)
		pthread_join(ids[i], NULL);
}

static void memory(void)
{
	CUdeviceptr buffer = 0, too_big = 0;
	CUDA(cuMemAlloc_v2)(&buffer, number());
	CUDA(cuMemAlloc_v2)(&too_big, STANDIN_DEVICE_BYTES * 8);
	CUDA(cuMemcpyHtoD_v2)(buffer, value, number());
	CUDA(cuMemFree_v2)(buffer);
}

static void leak(void)
{
	__typeof__(&cuMemAlloc_v2) allocate = CUDA(cuMemAlloc_v2);
	CUdeviceptr buffer;
	for (long left = number(); left; left--)
		allocate(&buffer, 16);
}

static void set_device(void)
{
	CUDA(cudaSetDevice)((int)number());
}

static void set_variable(void)
{
	check(!putenv((char *)value), "putenv");
}

KEEP_FRAME static void wait_with(void (*hook)(void))
{
	CUDA(standin_set_wait_hook)(hook);
	check(CUDA(cuStreamSynchronize)(pointer(0x50)) == CUDA_SUCCESS, "cuStreamSynchronize");
	CUDA(standin_set_wait_hook)(NULL);
}

static void sync_ms(void)
{
	wait_with(pause_ms);
}

static void hang(void)
{
	wait_with(ready);
}

KEEP_FRAME static void launch_inside(void)
{
	wait_with(launch);
}

static void jump_out(void)
{
	longjmp(escape, 1);
}

static void jump(void)
{
	if (!setjmp(escape))
		wait_with(jump_out);
	CUDA(standin_set_wait_hook)(NULL);
}

/* The parent waits, and exits with the child's status. */
static void go_on_as_child(void)
{
	int pid = fork(), status;
	check(pid >= 0, "fork");
	if (pid == 0)
		return;
	check(waitpid(pid, &status, 0) == pid && WIFEXITED(status), "the child");
	exit(WEXITSTATUS(status));
}

static void fork_inside(void)
{
	wait_with(go_on_as_child);
}

/* Spawns children that share its memory until they exec, and launches between them. */
static void spawn(void)
{
	for (long i = 0; i < number(); i++) {
		check(system("true") == 0, "system"); /* NOLINT(cert-env33-c): a fixed command. */
		launch_loop(1, 4);
	}
}

static void exec_rest(void)
{
	rest[-1] = program;
	execv(program, rest - 1);
	check(0, "execv");
}

static void *exec_in_thread(void *unused)
{
	exec_rest();
	return NULL;
}

static void thread_exec(void)
{
	pthread_t thread;
	check(!pthread_create(&thread, NULL, exec_in_thread, NULL), "pthread_create");
	pthread_join(thread, NULL);
}

static void *run_rest(void *unused);

static void end_main_thread(void)
{
	pthread_t thread;
	check(!pthread_create(&thread, NULL, run_rest, NULL), "pthread_create");
	pthread_exit(NULL);
}

/* Kills for any system call but these, as a sandbox that knows nothing of uretprobes does. */
static void seccomp(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getpid, 4, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_read, 3, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof(code) / sizeof(*code), code };
	check(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
		      !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter),
	      "seccomp");
}

KEEP_FRAME static void runtime_calls(void)
{
	struct standin_runtime_kernel *wrapped = malloc(sizeof(*wrapped));
	check(wrapped != NULL, "malloc");
	wrapped->function = kernel;
	for (long i = 0; i < number(); i++) {
		CUDA(cudaLaunchKernel)
		(wrapped, (dim3){ 5, 6, 7 }, (dim3){ 32, 2, 1 }, NULL, 0, pointer(0x60));
		CUDA(cudaMemcpy)(NULL, NULL, 512, cudaMemcpyDefault);
		CUDA(cudaStreamSynchronize)(pointer(0x60));
	}
	free(wrapped);
}

/* Each one is reported to a tracer, and enough of them overflow its buffers. */
static void map_code(void)
{
	for (long i = 0; i < number(); i++)
		munmap(mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
}

static void rename_thread(void)
{
	prctl(PR_SET_NAME, value);
}

static void exit_with(void)
{
	exit((int)number());
}

static const struct {
	const char *name;
	void (*run)(void);
} steps[] = {
	{ "ready", ready },
	{ "sleep", pause_ms },
	{ "load", load },
	{ "kernel", create_kernel },
	{ "library-kernel", library_kernel },
	{ "cold-kernel", cold_kernel },
	{ "wild-kernel", wild_kernel },
	{ "enumerate", enumerate },
	{ "unload", unload },
	{ "launch", launch },
	{ "spin", spin },
	{ "threads", threads },
	{ "memory", memory },
	{ "leak", leak },
	{ "device", set_device },
	{ "setenv", set_variable },
	{ "sync", sync_ms },
	{ "hang", hang },
	{ "launch-inside", launch_inside },
	{ "longjmp", jump },
	{ "fork", go_on_as_child },
	{ "fork-inside", fork_inside },
	{ "spawn", spawn },
	{ "exec", exec_rest },
	{ "thread-exec", thread_exec },
	{ "end-main-thread", end_main_thread },
	{ "seccomp", seccomp },
	{ "runtime", runtime_calls },
	{ "map-code", map_code },
	{ "close", close_library },
	{ "vary-grid", vary_grid },
	{ "rename", rename_thread },
	{ "exit", exit_with },
};

KEEP_FRAME static void *run_rest(void *unused)
{
	while (*rest) {
		const char *word = *rest++;
		size_t length = strcspn(word, "="), index = 0;
		value = word + length + (word[length] == '=');
		while (strlen(steps[index].name) != length ||
		       strncmp(steps[index].name, word, length) != 0)
			check(++index < sizeof(steps) / sizeof(*steps), word);
		steps[index].run();
	}
	puts("done");
	exit(0);
}

int main(int argc, char **argv)
{
	setvbuf(stdout, NULL, _IONBF, 0);
	program = argv[0];
	rest = argv + 1;
	run_rest(NULL);
}
