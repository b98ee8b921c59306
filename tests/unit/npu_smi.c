/* The layouts that npu-smi prints, whole and damaged. It runs in the repository's root. */
#include <math.h>

#include "base/file.h"
#include "devices/npu_smi_text.h"
#include "unit.h"

static char *fixture(const char *name)
{
	AUTO_FREE char *path = must_format("tests/data/npu-smi/%s.txt", name);
	char *text = file_read_all(path, 1 << 20, NULL);
	assert_non_null(text);
	return text;
}

static char *describe(char *text)
{
	struct npu_table table = { 0 };
	npu_table_parse(text, &table);
	char *all = must_strdup("");
	vector_for_each(chip, &table.chips) {
		AUTO_FREE char *before = all;
		all = must_format("%s%d/%d %s %s health %g, %g W, %g C, %g %g %%, %g of %g\n",
				  before, chip->card, chip->index, chip->name, chip->bus_id,
				  chip->health, chip->watts, chip->celsius, chip->ai_core_percent,
				  chip->npu_percent, chip->used_mb, chip->total_mb);
	}
	vector_for_each(process, &table.processes) {
		if (isnan(process->mb))
			continue;
		AUTO_FREE char *before = all;
		all = must_format("%s%d/%d pid %d %g\n", before, process->card, process->index,
				  process->pid, process->mb);
	}
	vector_deinit(&table.chips);
	vector_deinit(&table.processes);
	free(text);
	return all;
}

static const struct {
	const char *name, *meaning;
} layouts[] = {
	{ "910b", "4/0 910B3 0000:C2:00.0 health 0, 97.3 W, 47 C, 38 nan %, 59210 of 65536\n"
		  "6/0 910B3 0000:02:00.0 health 3, 102 W, 49 C, 0 nan %, 3350 of 65536\n"
		  "4/0 pid 31337 55870\n" },
	{ "910c", "2/0 Ascend910 0000:4D:00.0 health 0, 171.4 W, 39 C, 8 nan %, 3207 of 65536\n"
		  "2/1 Ascend910 0000:4F:00.0 health 0, nan W, 41 C, 15 nan %, 48112 of 65536\n"
		  "5/0 Ascend910 0000:B1:00.0 health 0, 158.9 W, 36 C, 0 nan %, 2990 of 65536\n"
		  "5/1 Ascend910 0000:B3:00.0 health 1, nan W, 35 C, 93 nan %, 2911 of 65536\n"
		  "2/1 pid 4242 45020\n" },
	{ "310p", "32/0 310P3 0000:01:00.0 health 0, nan W, 58 C, 12 nan %, 1788 of 44280\n"
		  "32/1 310P3 0000:01:00.0 health 0, nan W, 56 C, 0 nan %, 1203 of 43693\n" },
	{ "310b", "0/0 310B1 NA health 2, nan W, 61 C, 5 nan %, 2901 of 23673\n" },
	{ "910a", "1/0 910A 0000:81:00.0 health 0, 68.5 W, 42 C, 3 nan %, 640 of 32768\n" },
	{ "950", "3/0 Ascend950PR 0000:71:00.0 health 0, 214.6 W, 54 C, nan 77 %, 90210 of 114688\n"
		 "3/0 pid 777 85000\n" },
};

static void every_layout(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++)
		assert_text(describe(fixture(layouts[i].name)), layouts[i].meaning);
}

static void output_that_is_cut_short_gives_no_wrong_value(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
		AUTO_FREE char *whole = fixture(layouts[i].name);
		for (int length = 0; whole[length]; length++) {
			AUTO_FREE char *meaning = describe(must_format("%.*s", length, whole));
			assert_memory_equal(meaning, layouts[i].meaning, strlen(meaning));
		}
	}
}

static void chip_id_closes_a_block_of_usages(void **state)
{
	AUTO_FREE char *text = fixture("910c-usages");
	struct npu_usage usages[4];
	assert_int_equal(npu_usages_parse(text, usages, ARRAY_SIZE(usages)), 2);
	assert_true(usages[0].index == 0 && usages[0].npu_percent == 71 &&
		    usages[0].vector_percent == 35);
	assert_true(usages[1].index == 1 && usages[1].npu_percent == 49 &&
		    isnan(usages[1].vector_percent));
}

RUN_TESTS(cmocka_unit_test(every_layout),
	  cmocka_unit_test(output_that_is_cut_short_gives_no_wrong_value),
	  cmocka_unit_test(chip_id_closes_a_block_of_usages))
