/*
 * Prints what the PyTorch profiler would write of a transformer's training on one GPU, with shapes,
 * stacks and memory. Usage: kineto_job MEGABYTES
 *
 * As in real traces, every time has its own jitter to the nanosecond, ids count up, and the file
 * has one section for each kind of event. So the same run is simulated once for each section.
 */
#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TIME "%" PRIu64 ".%03" PRIu64
#define US(ns) (ns) / 1000, (ns) % 1000
#define VECTORIZED(functor)                                                                        \
	"void at::native::vectorized_elementwise_kernel<4, at::native::" functor                   \
	"<c10::BFloat16>, std::array<char*, 3ul> >(int, at::native::" functor                      \
	"<c10::BFloat16>, std::array<char*, 3ul>)"

enum { PID = 48211, AUTOGRAD_TID = 48377, LAYERS = 24, STREAM = 7, SMS = 132, BATCH = 8 };
enum section { OPERATORS, MEMORY, PYTHON, CUPTI, SECTIONS, ALL = SECTIONS };

static const struct operation {
	const char *python, *name, *inner, *backward, *kernel;
	unsigned int width, kernel_ns, registers;
} operations[] = {
	{ "torch/nn/modules/normalization.py(216): forward", "aten::layer_norm",
	  "aten::native_layer_norm", "NativeLayerNormBackward0",
	  "void at::native::(anonymous namespace)::vectorized_layer_norm_kernel<c10::BFloat16, "
	  "float>(int, float, c10::BFloat16 const*, c10::BFloat16 const*, float*, c10::BFloat16*)",
	  1024, 14000, 40 },
	{ "torch/nn/modules/linear.py(124): forward", "aten::linear", "aten::addmm",
	  "AddmmBackward0",
	  "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64_warpgroupsize1x1x1_execute_"
	  "segment_k_off_kernel__5x_cublas",
	  3072, 71000, 168 },
	{ "model.py(61): split_heads", "aten::contiguous", "aten::copy_", "CloneBackward0", NULL,
	  1024, 9000, 0 },
	{ "model.py(74): attend", "aten::scaled_dot_product_attention",
	  "aten::_flash_attention_forward", "ScaledDotProductFlashAttentionBackward0",
	  "void pytorch_flash::flash_fwd_kernel<Flash_fwd_kernel_traits<64, 128, 128, 4, false, "
	  "false, cutlass::bfloat16_t>, false, true, false>(pytorch_flash::Flash_fwd_params)",
	  1024, 96000, 255 },
	{ "torch/nn/modules/dropout.py(69): forward", "aten::dropout", "aten::native_dropout",
	  "NativeDropoutBackward0", VECTORIZED("MaskedScaleFunctor"), 1024, 11000, 32 },
	{ "model.py(102): residual", "aten::add", "aten::add_", "AddBackward0",
	  VECTORIZED("CUDAFunctor_add"), 1024, 8000, 22 },
	{ "torch/nn/modules/linear.py(124): forward", "aten::linear", "aten::addmm",
	  "AddmmBackward0", "nvjet_tst_256x128_64x4_1x2_h_bz_coopA_bias_TNT", 4096, 93000, 168 },
	{ "torch/nn/modules/activation.py(733): forward", "aten::gelu", "aten::gelu_",
	  "GeluBackward0", VECTORIZED("GeluFunctor"), 4096, 29000, 26 },
};

static struct run {
	uint64_t random, now, stream_free, bytes, allocated;
	uint64_t external, correlation, python, sequence, memory_events;
	uint64_t addresses[LAYERS][COUNT(operations)];
	unsigned int tokens;
	int tid;
	enum section section;
} run;

static uint64_t random_below(uint64_t limit)
{
	run.random = run.random * 6364136223846793005ULL + 1442695040888963407ULL;
	return (run.random >> 33) % limit;
}

/* From 0.75 to 1.25 times as long, and now and then several times. */
static uint64_t about(uint64_t ns)
{
	return ns * 3 / 4 + random_below(ns / 2) + (random_below(40) ? 0 : random_below(ns * 4));
}

__attribute__((format(printf, 2, 3))) static void put(enum section section, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	if (run.section == ALL)
		run.bytes += vsnprintf(NULL, 0, format, arguments);
	else if (run.section == section)
		vprintf(format, arguments);
	va_end(arguments);
}

static void put_slice(enum section section, const char *category, const char *name, int tid,
		      uint64_t start, uint64_t end)
{
	put(section,
	    "\n  {\n    \"ph\": \"X\", \"cat\": \"%s\", \"name\": \"%s\", \"pid\": %d, \"tid\": "
	    "%d,\n"
	    "    \"ts\": " TIME ", \"dur\": " TIME ",\n    \"args\": {\n      ",
	    category, name, tid == STREAM ? 0 : PID, tid, US(start), US(end - start));
}

static void put_flow(enum section section, char phase, uint64_t id, int tid, uint64_t time)
{
	const char *name = section == CUPTI ? "ac2g" : "fwdbwd";
	put(section,
	    "\n  {\n    \"ph\": \"%c\", \"id\": %" PRIu64
	    ", \"pid\": %d, \"tid\": %d, \"ts\": " TIME
	    ",\n    \"cat\": \"%s\", \"name\": \"%s\"%s\n  },",
	    phase, id, tid == STREAM ? 0 : PID, tid, US(time), name, name,
	    phase == 'f' ? ", \"bp\": \"e\"" : "");
}

static void put_operator(const char *name, const struct operation *operation, uint64_t external,
			 uint64_t start, uint64_t end)
{
	unsigned int width = operation->width;
	put_slice(OPERATORS, "cpu_op", name, run.tid, start, end);
	put(OPERATORS,
	    "\"External id\": %" PRIu64 ",\"Record function id\": 0, \"Sequence number\": %" PRIu64
	    ", \"Fwd thread id\": %d, \"Concrete Inputs\": [\"\", \"\", \"1\"], \"Input type\": "
	    "[\"c10::BFloat16\", \"c10::BFloat16\", \"Scalar\"], \"Input Strides\": [[%u, %u, 1], "
	    "[1024, 1], []], \"Input Dims\": [[%d, %u, %u], [%u, 1024], []], \"Ev Idx\": %" PRIu64
	    "\n    }\n  },",
	    external, run.sequence, run.tid != PID, run.tokens * width, width, BATCH, run.tokens,
	    width, width, external - 1);
}

static void put_python(const char *name, uint64_t id, uint64_t parent, uint64_t start, uint64_t end)
{
	put_slice(PYTHON, "python_function", name, PID, start, end);
	put(PYTHON,
	    "\"Python parent id\": %" PRIu64 ", \"Python id\": %" PRIu64 ", \"Ev Idx\": %" PRIu64
	    "\n    }\n  },",
	    parent, id, 9000000 + id);
}

static uint64_t size_of(const struct operation *operation)
{
	return (uint64_t)BATCH * run.tokens * operation->width * 2;
}

static void change_memory(uint64_t address, int64_t bytes)
{
	run.now += about(900);
	run.allocated += bytes;
	put(MEMORY,
	    "\n  {\n    \"ph\": \"i\", \"cat\": \"cpu_instant_event\", \"s\": \"t\", \"name\": "
	    "\"[memory]\",\n    \"pid\": %d, \"tid\": %d,\n    \"ts\": " TIME
	    ",\n    \"args\": {\n      \"Total Reserved\": 21474836480, \"Total Allocated\": "
	    "%" PRIu64 ", \"Bytes\": %" PRId64
	    ", \"Device Id\": 0, \"Device Type\": 1, \"Addr\": %" PRIu64 ", \"Ev Idx\": %" PRIu64
	    "\n    }\n  },",
	    PID, run.tid, US(run.now), run.allocated, bytes, address,
	    6000000 + run.memory_events++);
}

static void launch(const struct operation *operation, uint64_t external)
{
	uint64_t start = run.now += about(3000), end = run.now += about(5200);
	uint64_t id = run.correlation += 5 + operation->registers % 9;
	uint64_t begin = end + about(1500);
	if (begin < run.stream_free + 1000)
		begin = run.stream_free + about(1100);
	/* A GPU's timer ticks every 32 ns, and a kernel's time varies by a few per cent. */
	uint64_t usual = (uint64_t)operation->kernel_ns * run.tokens / 1024;
	uint64_t duration = (usual + random_below(usual / 16)) / 32 * 32 + random_below(2);
	run.stream_free = begin + duration;

	unsigned int blocks = size_of(operation) / 1024 / (operation->registers > 99 ? 64 : 1);
	put_slice(CUPTI, operation->kernel ? "kernel" : "gpu_memcpy",
		  operation->kernel ?: "Memcpy DtoD (Device -> Device)", STREAM, begin,
		  run.stream_free);
	put(CUPTI,
	    "\"External id\": %" PRIu64 ", \"device\": 0, \"context\": 1, \"stream\": %d, "
	    "\"correlation\": %" PRIu64,
	    external, STREAM, id);
	if (operation->kernel)
		put(CUPTI,
		    ", \"queued\": 0, \"registers per thread\": %u, \"shared memory\": %u, "
		    "\"blocks per SM\": %f, \"warps per SM\": %f, \"grid\": [%u, 1, 1], \"block\": "
		    "[128, 1, 1], \"est. achieved occupancy %%\": %u\n    }\n  },",
		    operation->registers, operation->registers > 99 ? 65536 : 0,
		    (double)blocks / SMS, 4.0 * blocks / SMS, blocks, 2200 / operation->registers);
	else
		put(CUPTI,
		    ", \"bytes\": %" PRIu64 ", \"memory bandwidth (GB/s)\": %.16g\n    }\n  },",
		    size_of(operation), (double)size_of(operation) / (double)duration);
	put_flow(CUPTI, 'f', id, STREAM, begin);
	put_slice(CUPTI, "cuda_runtime", operation->kernel ? "cudaLaunchKernel" : "cudaMemcpyAsync",
		  run.tid, start, end);
	put(CUPTI,
	    "\"External id\": %" PRIu64 ", \"cbid\": %d, \"correlation\": %" PRIu64 "\n    }\n  },",
	    external, operation->kernel ? 211 : 41, id);
	put_flow(CUPTI, 's', id, run.tid, start);
}

/* Returns its start. */
static uint64_t run_operator(const char *name, const struct operation *operation, uint64_t address,
			     int64_t bytes)
{
	uint64_t outer = ++run.external, inner = ++run.external, empty = ++run.external;
	uint64_t outer_start = run.now += about(2500), inner_start = run.now += about(1800);
	uint64_t empty_start = run.now += about(1400);
	change_memory(address, bytes);
	uint64_t empty_end = run.now += about(1100);
	launch(operation, inner);
	uint64_t inner_end = run.now += about(1600), outer_end = run.now += about(700);
	put_operator(name, operation, outer, outer_start, outer_end);
	put_operator(operation->inner, operation, inner, inner_start, inner_end);
	put_operator("aten::empty", operation, empty, empty_start, empty_end);
	return outer_start;
}

static void forward(const struct operation *operation, uint64_t *address_out)
{
	const char *frames[] = { "torch/nn/modules/module.py(1747): _call_impl", operation->python,
				 "<built-in method apply of type object at 0x7f31c2a5f1c0>" };
	uint64_t first = run.python + 1, starts[COUNT(frames)], ends[COUNT(frames)];
	for (size_t i = 0; i < COUNT(frames); i++)
		starts[i] = run.now += about(1300);
	run.python += COUNT(frames);
	run.sequence++;
	*address_out = 0x7f2a40000000 + run.allocated;
	uint64_t start = run_operator(operation->name, operation, *address_out, size_of(operation));
	put_flow(OPERATORS, 's', run.sequence, PID, start);
	for (size_t i = COUNT(frames); i--;)
		ends[i] = run.now += about(500);
	for (size_t i = 0; i < COUNT(frames); i++)
		put_python(frames[i], first + i, i ? first + i - 1 : 1, starts[i], ends[i]);
}

static void step(unsigned int number)
{
	uint64_t start = run.now += about(40000), external = ++run.external;
	run.tokens = 512 + 64 * random_below(9); /* Each batch is padded to its longest text. */
	run.tid = PID;
	for (size_t layer = 0; layer < LAYERS; layer++) {
		for (size_t i = 0; i < COUNT(operations); i++)
			forward(&operations[i], &run.addresses[layer][i]);
	}
	uint64_t last_sequence = run.sequence;
	run.tid = AUTOGRAD_TID;
	for (size_t layer = LAYERS; layer--;) {
		for (size_t i = COUNT(operations); i--; run.sequence--) {
			const struct operation *operation = &operations[i];
			put_flow(OPERATORS, 'f', run.sequence, run.tid,
				 run_operator(operation->backward, operation,
					      run.addresses[layer][i], -size_of(operation)));
		}
	}
	run.sequence = last_sequence;
	run.now = (run.now > run.stream_free ? run.now : run.stream_free) + about(9000);

	char name[32];
	snprintf(name, sizeof(name), "ProfilerStep#%u", number);
	put_slice(OPERATORS, "user_annotation", name, PID, start, run.now);
	put(OPERATORS, "\"External id\": %" PRIu64 "\n    }\n  },", external);
}

static void simulate(enum section section, unsigned int steps)
{
	run = (struct run){
		.section = section, .now = 7771801823442544, .allocated = 2684354560, .python = 1
	};
	for (unsigned int i = 0; i < steps; i++)
		step(i);
}

int main(int argc, char **argv)
{
	enum { TRIAL_STEPS = 8 };
	if (argc != 2) {
		fputs("usage: kineto_job MEGABYTES\n", stderr);
		return 2;
	}
	simulate(ALL, TRIAL_STEPS);
	unsigned int steps = strtod(argv[1], NULL) * 1e6 * TRIAL_STEPS / (double)run.bytes + 1;

	printf("{\n  \"schemaVersion\": 1,\n  \"deviceProperties\": [\n    {\"id\": 0, \"name\": "
	       "\"NVIDIA H100 80GB HBM3\", \"numSms\": %d}\n  ],\n  \"host_name\": \"trainer-0\",\n"
	       "  \"baseTimeNanoseconds\": 1790857026000000000,\n  \"traceEvents\": [",
	       SMS);
	for (enum section section = 0; section < SECTIONS; section++)
		simulate(section, steps);
	printf("\n  {\n    \"name\": \"Record Window End\", \"ph\": \"i\", \"s\": \"g\",\n"
	       "    \"pid\": \"\", \"tid\": \"\", \"ts\": " TIME "\n  }\n  ],\n"
	       "  \"traceName\": \"job.json\"\n}\n",
	       US(run.now));
	return fflush(stdout) != 0;
}
