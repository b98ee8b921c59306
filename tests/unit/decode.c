#include "unit.h"

#include "runtimes/decode.h"

enum { RETURN_ADDRESS = 0x400000 };
#define NOISE 0xdeadbeef00000000ULL

static struct call_args decoded(const char *symbol, const struct entry_record *record)
{
	struct field_values fields;
	struct call_args args;
	decode_fields(catalog_find(symbol), record, &fields);
	decode_args(catalog_find(symbol), &fields, &args);
	return args;
}

static void assert_shape(const struct call_args *args, enum shape shape, const uint64_t sizes[3])
{
	assert_true(args->known_shapes >> shape & 1);
	assert_memory_equal(args->shapes[shape], sizes, sizeof(args->shapes[shape]));
}

static void the_upper_half_of_a_small_argument_is_ignored(void **state)
{
	struct entry_record record = {
		.header.stack_words = 4,
		.words = { 1, NOISE | 2, NOISE | 3, NOISE | 4, NOISE | 5, NOISE | 6, RETURN_ADDRESS,
			   NOISE | 7, NOISE | 8, 0 },
	};
	struct call_args args = decoded("cuLaunchKernel_ptsz", &record);
	assert_shape(&args, SHAPE_GRID, (uint64_t[]){ 2, 3, 4 });
	assert_shape(&args, SHAPE_BLOCK, (uint64_t[]){ 5, 6, 7 });
	assert_int_equal(args.numbers[NUMBER_SHARED_BYTES], 8);
	assert_int_equal(args.numbers[NUMBER_STREAM], 2);

	record.header.stack_words = 0;
	args = decoded("cuLaunchKernel", &record);
	assert_int_equal(args.known_shapes, 1 << SHAPE_GRID);
	assert_int_equal(args.known_numbers, 0);
}

static void opencl_sizes_need_only_their_own_dimensions(void **state)
{
	struct entry_record record = {
		.header.block_words = { 2, 3 },
		.words = { 1, 1, 2, 0, 1, 1, RETURN_ADDRESS, 100, 8, NOISE, 32, 4, NOISE },
	};
	struct call_args args = decoded("clEnqueueNDRangeKernel", &record);
	assert_shape(&args, SHAPE_GLOBAL_SIZE, (uint64_t[]){ 100, 8, 1 });
	assert_shape(&args, SHAPE_GRID, (uint64_t[]){ 4, 2, 1 });

	record.words[11] = 0;
	assert_false(decoded("clEnqueueNDRangeKernel", &record).known_shapes >> SHAPE_GRID & 1);
	record.words[2] = 3;
	assert_int_equal(decoded("clEnqueueNDRangeKernel", &record).known_shapes, 1 << SHAPE_BLOCK);
	record.words[2] = 4;
	assert_int_equal(decoded("clEnqueueNDRangeKernel", &record).known_shapes, 0);
}

static void a_size_that_cannot_be_known_is_absent(void **state)
{
	struct entry_record overflowing = { .words = { 0, 0, 1ULL << 40, 1ULL << 40 } };
	assert_int_equal(decoded("cudaMallocPitch", &overflowing).known_numbers, 0);

	struct entry_record copy = { .header.block_words = { 20 } };
	__u64 *parameters = copy.words + RETURN_ADDRESS_WORD + 1;
	parameters[16] = parameters[17] = parameters[18] = 10;
	assert_int_equal(decoded("cudaMemcpy3D", &copy).numbers[NUMBER_BYTES], 1000);
	parameters[8] = 0x1234; /* dstArray */
	assert_int_equal(decoded("cudaMemcpy3D", &copy).known_numbers, 0);
}

static void a_failure_without_a_status_has_no_result(void **state)
{
	struct call_args args;
	decode_return(catalog_find("clCreateBuffer"), &(struct return_record){ .result = 0 },
		      &args);
	assert_false(args_have(&args, NUMBER_RESULT));
	decode_return(catalog_find("clFinish"),
		      &(struct return_record){ .result = NOISE | 0xffffffdc }, &args);
	assert_int_equal((int64_t)args.numbers[NUMBER_RESULT], -36);
}

static void calls_that_tell_nothing_are_not_probed(void **state)
{
	assert_null(catalog_find("cudaGetLastError"));
	assert_null(catalog_find("cudaGetDevice"));
	assert_null(catalog_find("clSetKernelArg"));
	assert_null(catalog_find("__cudaLaunchKernel"));
}

RUN_TESTS(cmocka_unit_test(the_upper_half_of_a_small_argument_is_ignored),
	  cmocka_unit_test(opencl_sizes_need_only_their_own_dimensions),
	  cmocka_unit_test(a_size_that_cannot_be_known_is_absent),
	  cmocka_unit_test(a_failure_without_a_status_has_no_result),
	  cmocka_unit_test(calls_that_tell_nothing_are_not_probed))
