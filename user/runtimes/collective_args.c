#include "runtimes/collective_args.h"

struct data_type {
	const char *name;
	unsigned int bytes;
};

static const struct data_type nccl_types[] = {
	{ "int8", 1 },	  { "uint8", 1 },    { "int32", 4 },	   { "uint32", 4 },
	{ "int64", 8 },	  { "uint64", 8 },   { "float16", 2 },	   { "float32", 4 },
	{ "float64", 8 }, { "bfloat16", 2 }, { "float8_e4m3", 1 }, { "float8_e5m2", 1 },
};

static const struct data_type hccl_types[] = {
	{ "int8", 1 },	      { "int16", 2 },
	{ "int32", 4 },	      { "float16", 2 },
	{ "float32", 4 },     { "int64", 8 },
	{ "uint64", 8 },      { "uint8", 1 },
	{ "uint16", 2 },      { "uint32", 4 },
	{ "float64", 8 },     { "bfloat16", 2 },
	{ "int128", 16 },     { 0 },
	{ "hifloat8", 1 },    { "float8_e4m3", 1 },
	{ "float8_e5m2", 1 }, { "float8_e8m0", 1 },
};

static const struct data_type *type_of(const struct field_values *fields)
{
	if (fields_have(fields, FIELD_NCCL_TYPE) &&
	    fields->values[FIELD_NCCL_TYPE] < ARRAY_SIZE(nccl_types))
		return &nccl_types[fields->values[FIELD_NCCL_TYPE]];
	if (fields_have(fields, FIELD_HCCL_TYPE) &&
	    fields->values[FIELD_HCCL_TYPE] < ARRAY_SIZE(hccl_types))
		return &hccl_types[fields->values[FIELD_HCCL_TYPE]];
	return NULL;
}

void decode_collective(const struct row *row, const struct field_values *fields,
		       struct call_args *args)
{
	/* HCCL lacks the last. */
	static const char *const reductions[] = { "sum", "product", "max", "min", "mean" };
	args_set_text(args, TEXT_OPERATION, row->operation);
	if (fields_have(fields, FIELD_REDUCTION) &&
	    fields->values[FIELD_REDUCTION] <
		    ARRAY_SIZE(reductions) - row_has(row, FIELD_HCCL_TYPE))
		args_set_text(args, TEXT_REDUCTION, reductions[fields->values[FIELD_REDUCTION]]);

	const struct data_type *type = type_of(fields);
	if (!type || !type->name)
		return;
	args_set_text(args, TEXT_DATA_TYPE, type->name);
	uint64_t bytes;
	if (fields_have(fields, FIELD_COUNT) &&
	    !__builtin_mul_overflow(fields->values[FIELD_COUNT], type->bytes, &bytes))
		args_set(args, NUMBER_BYTES, bytes);
}
