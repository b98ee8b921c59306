/*
 * For report.py: feeds the real writer with a made-up training job, or reads its trace.
 *
 *   report_job write|write-timed TRACE CALLS
 *   report_job unpack|read TRACE
 */
#include <inttypes.h>
#include <stdio.h>
#include <zstd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/hashmap.h"
#include "base/log.h"
#include "formats/perfetto/fields.h"
#include "formats/perfetto/packet_reader.h"
#include "formats/perfetto/trace_reader.h"
#include "formats/perfetto/trace_writer.h"

enum { PID = 1000, THREADS = 4, KERNELS = 400, FRAMES = 3000, SITES = 1500, STEP_CALLS = 5000 };
enum { MIN_DEPTH = 20, MAX_DEPTH = 60, CALLS_PER_REPORT = 20000 };

struct site {
	enum category category;
	const char *function;
	struct stack *stack;
	struct kernel *kernel;
	uint64_t size;
};

struct job {
	struct trace_writer *writer;
	bool is_timed;
	uint64_t time_ns, device_free_ns, work_id, collectives;
	struct site sites[SITES];
};

/* The same numbers in each run. */
static uint64_t below(uint64_t limit)
{
	static uint64_t count;
	count++;
	return hash_bytes(&count, sizeof(count), 0) % limit;
}

static struct stack *make_stack(void)
{
	static struct code_mapping library = { 0, 1 << 20, 1 << 28, 0,
					       "/usr/lib/libtorch_cuda.so" };
	static struct code_mapping source = { .path = "/home/me/model.py" };
	static struct frame frames[FRAMES];
	code_mapping_seal(&library);
	code_mapping_seal(&source);
	const struct frame *chosen[MAX_DEPTH];
	size_t depth = MIN_DEPTH + below(MAX_DEPTH - MIN_DEPTH);
	for (size_t i = 0; i < depth; i++) {
		bool is_python = i > depth / 2;
		int index = (int)below(FRAMES / 2) * 2 + is_python;
		struct frame *frame = &frames[index];
		if (!frame->mapping && is_python)
			*frame = (struct frame){
				0,    index,  must_format("forward_%d", index), source.path, index,
				true, &source
			};
		else if (!frame->mapping)
			*frame = (struct frame){ 0, 64UL * index,
						 must_format("at::native::op_%d(at::Tensor const&)",
							     index),
						 .mapping = &library };
		frame_seal(frame);
		chosen[i] = frame;
	}
	return stack_create(chosen, depth, NULL);
}

static void make_sites(struct job *job)
{
	static const struct {
		unsigned int percent;
		enum category category;
		const char *function;
	} mix[] = {
		{ 78, CATEGORY_LAUNCH, "cudaLaunchKernel" },
		{ 10, CATEGORY_COPY, "cudaMemcpyAsync" },
		{ 4, CATEGORY_SYNC, "cudaStreamSynchronize" },
		{ 2, CATEGORY_ALLOC, "cudaMalloc" },
		{ 2, CATEGORY_FREE, "cudaFree" },
		{ 2, CATEGORY_OTHER, "cudaStreamWaitEvent" },
		{ 2, CATEGORY_COLLECTIVE, "ncclAllReduce" },
	};
	static struct kernel *kernels[KERNELS];
	for (int i = 0; i < KERNELS; i++)
		kernels[i] = kernel_create(
			must_format("void at::native::kernel_%d<4, at::native::Functor<float>, "
				    "std::array<char*, 3ul> >(int, std::array<char*, 3ul>)",
				    i),
			must_format("at::native::kernel_%d", i), NAME_FROM_SYMBOL);
	for (struct site *site = job->sites; site < job->sites + SITES; site++) {
		size_t kind = 0;
		for (uint64_t share = below(100); share >= mix[kind].percent; kind++)
			share -= mix[kind].percent;
		*site = (struct site){ mix[kind].category, mix[kind].function, make_stack(),
				       kind ? NULL : kernels[below(KERNELS)], 64 << below(18) };
	}
}

static void add(struct job *job, struct event event)
{
	trace_writer_add(job->writer, &event);
}

static void fill_args(struct job *job, const struct site *site, struct call_args *args)
{
	args_set(args, NUMBER_DEVICE, 0);
	args_set(args, NUMBER_ORDINAL, 0);
	args_set(args, NUMBER_STREAM, 0x55d0c0de1000);
	if (site->category == CATEGORY_LAUNCH) {
		args_set_shape(args, SHAPE_GRID, (uint64_t[]){ site->size / 64, 1, 1 });
		args_set_shape(args, SHAPE_BLOCK, (uint64_t[]){ 128, 1, 1 });
		args_set(args, NUMBER_SHARED_BYTES, 0);
	} else if (site->category == CATEGORY_FREE) {
		args_set(args, NUMBER_ADDRESS, 0x7f0000000000 + 512 * below(1000));
	} else if (site->category != CATEGORY_SYNC && site->category != CATEGORY_OTHER) {
		args_set(args, NUMBER_BYTES, site->size);
	}
	if (site->category == CATEGORY_COPY)
		args->direction = DIRECTION_HOST_TO_DEVICE + site->size % 3;
	if (site->category == CATEGORY_COLLECTIVE) {
		args_set_text(args, TEXT_OPERATION, "all_reduce");
		args_set_text(args, TEXT_DATA_TYPE, "float32");
		args_set(args, NUMBER_COUNT, site->size / 4);
		args_set(args, NUMBER_COMMUNICATOR, 0x55d0c0de2000);
		args_set(args, NUMBER_SEQUENCE, ++job->collectives);
		args_set(args, NUMBER_IS_SEQUENCE_RELATIVE, 1);
	}
}

static void add_call(struct job *job, const struct site *site, int tid)
{
	job->time_ns += 1000 + below(8000);
	struct call call = { PID,
			     tid,
			     job->time_ns,
			     site->category,
			     site->function,
			     "cuda",
			     site->kernel,
			     site->stack,
			     .has_kernel = site->kernel };
	fill_args(job, site, &call.args);
	struct call_end end = { tid };
	args_set(&end.args, NUMBER_RESULT, 0);
	if (site->category == CATEGORY_ALLOC)
		args_set(&end.args, NUMBER_ADDRESS, 0x7f0000000000 + 512 * below(1000));
	bool runs = job->is_timed && site->category <= CATEGORY_COPY;
	if (runs)
		args_set(&call.args, NUMBER_WORK, ++job->work_id);
	job->time_ns += 2000 + below(4000);
	if (site->category == CATEGORY_SYNC)
		job->time_ns = MAX(job->time_ns + below(50000), job->device_free_ns);
	if (site->category == CATEGORY_SYNC && job->work_id)
		args_set(&end.args, NUMBER_AWAITED_WORK, job->work_id);
	add(job, (struct event){ EVENT_CALL_BEGIN, call.start_ns, .call = &call });
	add(job, (struct event){ EVENT_CALL_END, job->time_ns, .call_end = &end });
	if (!runs)
		return;
	struct device_work work = { job->work_id,
				    PID,
				    0,
				    7,
				    1000 + below(16000),
				    "cuda",
				    site->kernel ? "kernel" : "copy",
				    site->kernel,
				    site->kernel,
				    .args = call.args };
	uint64_t start_ns = MAX(job->time_ns, job->device_free_ns);
	job->device_free_ns = start_ns + work.duration_ns;
	add(job, (struct event){ EVENT_DEVICE_WORK, start_ns, .work = &work });
}

static void add_reports(struct job *job)
{
	struct counter_values values = { 0,
					 2,
					 { { COUNTER_UTILISATION, (double)below(100) },
					   { COUNTER_POWER, 300.0 + (double)below(300) } } };
	add(job, (struct event){ EVENT_COUNTERS, job->time_ns, .counters = &values });
	for (int tid = PID; tid < PID + THREADS; tid++) {
		uint64_t calls = CALLS_PER_REPORT / THREADS;
		struct thread_cost cost = { PID, tid, 2000 * calls, 2000 * calls, calls };
		add(job, (struct event){ EVENT_THREAD_COST, job->time_ns, .thread_cost = &cost });
	}
}

static void run(struct job *job, uint64_t calls)
{
	make_sites(job);
	add(job, (struct event){ EVENT_START, job->time_ns,
				 .start = &(struct recording_start){ "bench",
								     clock_read_ns(CLOCK_REALTIME),
								     true, job->is_timed } });
	add(job, (struct event){ EVENT_DEVICE,
				 .device = &(struct device_info){ 0, "GPU", "", "", "" } });
	for (int tid = PID; tid < PID + THREADS; tid++)
		add(job, (struct event){ EVENT_THREAD, .thread = &(struct thread_info){
							       PID, tid, "worker", "python" } });
	for (uint64_t i = 0; i < calls; i++) {
		uint64_t place = i % STEP_CALLS;
		const struct site *site = &job->sites[hash_bytes(&place, sizeof(place), 0) % SITES];
		int tid = PID + (int)(place / 25 % THREADS);
		add_call(job, site, tid);
		if (site->category == CATEGORY_SYNC) {
			struct off_cpu away = { PID,	     tid,
						0,	     1000 + below(20000),
						OFF_CPU_GIL, TAKER_UNKNOWN,
						site->stack, 5000 };
			add(job, (struct event){ EVENT_OFF_CPU, job->time_ns, .off_cpu = &away });
			job->time_ns += away.duration_ns;
		}
		if (i % CALLS_PER_REPORT == CALLS_PER_REPORT - 1)
			add_reports(job);
	}
	add(job, (struct event){ EVENT_END, MAX(job->time_ns, job->device_free_ns) });
}

static struct error *write_trace(const char *path, uint64_t calls, bool is_timed)
{
	static struct job job;
	struct output_file *file;
	struct error *err = output_file_create(path, &file);
	if (!err)
		err = trace_writer_create(file, COMPRESSION_ZSTD, UINT64_MAX, &job.writer);
	if (err)
		return err;
	job.is_timed = is_timed;
	job.time_ns = clock_now_ns();
	run(&job, calls);
	err = trace_writer_finish(job.writer, &(uint64_t){ 0 });
	return err ? err : output_file_publish(file);
}

static struct error *unpack(const char *path)
{
	static char batch[MAX_PACKET_BYTES];
	struct proto_span rest;
	AUTO_FREE char *bytes = file_read_all(path, 1UL << 32, &rest.size);
	rest.bytes = bytes;
	for (struct packet packet; bytes && packet_take(&rest, &packet);) {
		if (packet.payload_field == PACKET_ZSTD_BATCH &&
		    ZSTD_isError(ZSTD_decompress(batch, sizeof(batch), packet.payload.bytes,
						 packet.payload.size)))
			break;
	}
	return bytes && !rest.size ? NULL : error_create("cannot unpack %s", path);
}

static void count_call(void *calls, const struct event *event)
{
	*(uint64_t *)calls += event->kind == EVENT_CALL_BEGIN;
}

static struct error *read_trace(const char *path)
{
	uint64_t calls = 0;
	struct error *err = trace_reader_read(path, &(struct sink){ count_call, &calls },
					      &(struct trace_reading){ 0 });
	printf("%" PRIu64 "\n", calls);
	return err;
}

int main(int count, char **words)
{
	struct error *err = count == 4	 ? write_trace(words[2], strtoull(words[3], NULL, 10),
						       !strcmp(words[1], "write-timed"))
			    : count != 3 ? error_create("see the top of report_job.c")
			    : !strcmp(words[1], "read") ? read_trace(words[2])
							: unpack(words[2]);
	if (err)
		log_error(err);
	return err != NULL;
}
