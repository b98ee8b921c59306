/* Reads this process's own variables from outside. It names `environ`, and so has its own copy. */
#include "process/environment.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "process/procfs.h"
#include "unit.h"

static const char *const names[] = { "ONE", "TWO" };
static struct address_space space;
static struct variable found[2];

static void add_mapping(void *context, const struct mapped_range *range)
{
	int fd = range->executable && range->inode ? open(range->path, O_RDONLY | O_CLOEXEC) : -1;
	struct module *module = fd < 0 ? NULL : module_create(fd, -1, range->path);
	const struct segment *code =
		module ? module_code_in(module, range->file_offset, range->end - range->start)
		       : NULL;
	if (code)
		address_space_add(&space,
				  &(struct mapping){ range->start, range->end, range->file_offset,
						     range->start - range->file_offset +
							     code->file_offset - code->elf_address,
						     module });
	module_release(module);
}

static bool read_from(char **list)
{
	if (!space.mappings.count)
		assert_null(procfs_visit_mappings(getpid(), add_mapping, NULL));
	for (size_t i = 0; i < ARRAY_SIZE(found); i++)
		free(found[i].value);
	memset(found, 0, sizeof(found));
	char **original = environ;
	environ = list;
	bool is_read = environment_read(getpid(), &space, names, ARRAY_SIZE(names), found);
	environ = original;
	return is_read;
}

static void values_are_those_of_getenv(void **state)
{
	assert_true(read_from(
		(char *[]){ "ONES=0", "ON=0", "ONE", "one=0", "TWO=", "ONE=a=b, c", "ONE=later",
			    "A_NAME_THAT_GOES_ON_FOR_LONGER_THAN_ANY_THAT_IS_WANTED=1", NULL }));
	assert_string_equal(found[0].value, "a=b, c");
	assert_string_equal(found[1].value, "");
	assert_true(found[0].is_changed);
	assert_true(read_from(NULL));
	assert_null(found[0].value);
}

static void a_variable_from_the_start_is_unchanged(void **state)
{
	assert_true(read_from(NULL));
	AUTO_FREE char *name = strndup(*environ, strcspn(*environ, "="));
	assert_true(environment_read(getpid(), &space, (const char *[]){ name }, 1, found));
	assert_string_equal(found->value, getenv(name));
	assert_false(found->is_changed);
}

static void damage_leaves_all_unknown(void **state)
{
	assert_false(read_from((char *[]){ "ONE=1", (char *)8, NULL }));
	assert_null(found[0].value);
	assert_false(read_from((char *[]){ "ONE=1", "", NULL }));
	assert_false(read_from((char **)8));
}

static void sizes_are_bounded(void **state)
{
	AUTO_FREE char *longest = must_format("ONE=%*s", MAX_VARIABLE_BYTES - 1, "");
	AUTO_FREE char *too_long = must_format("ONE=%*s", MAX_VARIABLE_BYTES, "");
	AUTO_FREE char *other = must_format("OTHER=%*s", 1 << 20, "");
	assert_true(read_from((char *[]){ other, longest, NULL }));
	assert_int_equal(strlen(found[0].value), MAX_VARIABLE_BYTES - 1);
	assert_false(read_from((char *[]){ too_long, NULL }));

	static char *many[MAX_VARIABLES_SEARCHED + 2];
	for (int i = 0; i < MAX_VARIABLES_SEARCHED; i++)
		many[i] = i + 1 < MAX_VARIABLES_SEARCHED ? "OTHER=1" : "TWO=2";
	assert_true(read_from(many));
	assert_string_equal(found[1].value, "2");
	many[MAX_VARIABLES_SEARCHED] = "OTHER=1";
	assert_false(read_from(many));
}

RUN_TESTS(cmocka_unit_test(values_are_those_of_getenv),
	  cmocka_unit_test(a_variable_from_the_start_is_unchanged),
	  cmocka_unit_test(damage_leaves_all_unknown), cmocka_unit_test(sizes_are_bounded))
