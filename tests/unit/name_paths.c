#include "unit.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "names/handle_kinds.h"
#include "names/sighting.h"
#include "names/symbol_kernel.h"

#define OBJECT(address, ...)                                                                       \
	snapshot_add(latest(), address, PIECE_SIZED, (uint64_t[]){ __VA_ARGS__ },                  \
		     sizeof((uint64_t[]){ __VA_ARGS__ }))

/* Addresses, each for as many objects as a test needs. */
#define HANDLE(n) (0x555500010000ULL + (n)*0x1000ULL)
#define INNER(n) (0x555500020000ULL + (n)*0x1000ULL)
#define TEXT(n) (0x555500030000ULL + (n)*0x1000ULL)

static const char *const names[] = { "alpha", "beta", "gamma", "delta" };
static struct sample samples[MAX_SAMPLES];
static size_t sample_count, snapshot_bytes;
static struct path_search options;

static struct snapshot *latest(void)
{
	return samples[sample_count - 1].snapshot;
}

static void add_sample(void)
{
	samples[sample_count++] = (struct sample){ snapshot_create(&snapshot_bytes) };
	latest()->whole_hops = MAX_PATH_HOPS;
}

static void add_text(uint64_t address, const char *text)
{
	snapshot_add(latest(), address, PIECE_TEXT, text, strlen(text) + 1);
}

static void know(const char *name)
{
	samples[sample_count - 1].known = kernel_of_symbol(name, NAME_FROM_CREATION);
	samples[sample_count - 1].is_certain = true;
}

static void clear(void)
{
	while (sample_count) {
		snapshot_release(latest());
		kernel_release(samples[--sample_count].known);
	}
	options = (struct path_search){ 0 };
	assert_int_equal(snapshot_bytes, 0);
}

/* Such as "settled 8 16 +0". */
static char *search(void)
{
	static const path_vector none;
	options.samples = samples;
	options.sample_count = sample_count;
	options.refuted = &none;
	struct path_verdict verdict = path_search_run(&options);
	if (verdict.trust == PATH_NONE)
		return must_strdup("none");
	char hops[32] = "";
	for (unsigned int i = 0; i < verdict.path.hop_count; i++)
		snprintf(hops + strlen(hops), 8, " %u", verdict.path.hops[i]);
	return must_format("%s%s +%u", verdict.trust == PATH_SETTLED ? "settled" : "tentative",
			   hops, verdict.path.offset);
}

static void clones_keep_their_name_though_their_neighbours_differ(void **state)
{
	for (int i = 0; i < 4; i++) {
		add_sample();
		OBJECT(HANDLE(i), 1, TEXT(9), INNER(i));
		OBJECT(INNER(i), 1, TEXT(i), 0);
		add_text(TEXT(9), "cloned");
		add_text(TEXT(i), names[i]);
	}
	options.has_clones = true;
	assert_text(search(), "tentative 8 +0");
	/* Elsewhere, what four handles share is no kernel's name. Nor is their neighbours'. */
	options.has_clones = false;
	assert_text(search(), "none");
	clear();
}

static void two_texts_are_ambiguous_until_one_fails(void **state)
{
	for (int i = 3; i >= 0; i--) {
		add_sample();
		OBJECT(HANDLE(i), i ? TEXT(i - 1) : 0, TEXT(i));
		add_text(TEXT(i), names[i]);
		if (i)
			add_text(TEXT(i - 1), names[i - 1]);
		assert_text(search(), i ? "none" : "settled 8 +0");
	}
	clear();
}

static void a_text_that_never_varies_gives_way_to_a_further_one(void **state)
{
	for (int i = 0; i < 3; i++) {
		add_sample();
		OBJECT(HANDLE(i), TEXT(i + 8), INNER(i));
		OBJECT(INNER(i), 0, 0, 0, 0, 0, TEXT(i));
		add_text(TEXT(i + 8), "function");
		add_text(TEXT(i), names[i]);
	}
	assert_text(search(), "settled 8 40 +0");
	clear();
}

static void the_next_handle_in_an_array_is_not_this_one(void **state)
{
	for (uint64_t i = 0; i < 3; i++) {
		add_sample();
		const uint64_t words[] = { i, TEXT(i), i + 1, TEXT(i + 1) };
		snapshot_add(latest(), HANDLE(0) + 16 * i, 0, words, sizeof(words));
		add_text(TEXT(i), names[i]);
		add_text(TEXT(i + 1), names[i + 1]);
		assert_text(search(), i == 0 ? "none" : i == 1 ? "tentative 8 +0" : "settled 8 +0");
	}
	clear();
}

static void a_short_string_is_reached_by_its_pointer(void **state)
{
	add_sample();
	uint64_t text;
	memcpy(&text, "saxpy\0\0", sizeof(text));
	OBJECT(HANDLE(0), HANDLE(0) + 16, 5, text, 0);
	OBJECT(HANDLE(0) + 16, text, 0);
	assert_text(search(), "tentative 0 +0");
	clear();
}

static void one_handle_is_not_guessed_past_what_may_be_its_name(void **state)
{
	enum { NOTHING, PAGED_OUT, ONE_LETTER, LISTED, CUT_SHORT, CASES };
	for (int obstacle = NOTHING; obstacle < CASES; obstacle++) {
		add_sample();
		OBJECT(HANDLE(0), TEXT(1), INNER(0));
		OBJECT(INNER(0), 7, 7, 7, 7, TEXT(0), obstacle == LISTED ? HANDLE(0) : 0);
		add_text(TEXT(0), "far");
		if (obstacle == PAGED_OUT)
			snapshot_add(latest(), TEXT(1), PIECE_PAGED_OUT, "", 0);
		if (obstacle == ONE_LETTER)
			add_text(TEXT(1), "k");
		if (obstacle == CUT_SHORT)
			latest()->whole_hops = 1;
		assert_text(search(), obstacle == NOTHING ? "tentative 8 32 +0" : "none");
		clear();
	}
}

static void a_hole_that_may_hold_the_name_keeps_a_decoy_from_winning(void **state)
{
	enum { OWN_HOLE, CUT_HANDLE, COMMON_HOLE, FURTHER_HOLE, CASES };
	for (int kind = OWN_HOLE; kind < CASES; kind++) {
		for (int i = 0; i < 4; i++) {
			uint64_t hole = kind == COMMON_HOLE ? TEXT(8) : TEXT(8 + i);
			add_sample();
			OBJECT(HANDLE(i), TEXT(i), kind == FURTHER_HOLE ? INNER(i) : hole);
			OBJECT(INNER(i), 1, hole);
			add_text(TEXT(i), names[i]);
			if (kind == CUT_HANDLE)
				latest()->objects.items->flags |= PIECE_PAGED_OUT;
			else
				snapshot_add(latest(), hole, PIECE_PAGED_OUT, "", 0);
		}
		const char *expected[] = { "none", "none", "settled 0 +0", "tentative 0 +0" };
		assert_text(search(), expected[kind]);
		latest()->was_filled = true;
		assert_text(search(), kind >= COMMON_HOLE ? "settled 0 +0" : "none");
		clear();
	}
}

static void labels_of_modules_do_not_win_over_mangled_names_and_are_not_kept(void **state)
{
	static const char *const symbols[] = { "_Z1aPf", "_Z1bPf", "_Z1cPf", "_Z1dPf" };
	enum { NAMELESS, NAMED, LIKE_A_HANDLE, CASES };
	for (int layout = NAMELESS; layout < CASES; layout++) {
		bool has_symbols = layout != NAMELESS;
		for (int i = 0; i < 4; i++) {
			add_sample();
			OBJECT(HANDLE(i), 7, INNER(i), has_symbols ? INNER(4 + i) : 0);
			OBJECT(INNER(i), 1, TEXT(i), 0, 0, 0, 0, 0, 0);
			if (layout == LIKE_A_HANDLE)
				OBJECT(INNER(4 + i), 1, INNER(8 + i), 0);
			else
				OBJECT(INNER(4 + i), 1, INNER(8 + i), 0, 0, 0, 0, 0, 0);
			OBJECT(INNER(8 + i), 1, TEXT(4 + i), 0, 0, 0, 0, 0, 0);
			add_text(TEXT(i), names[i]);
			add_text(TEXT(4 + i), symbols[i]);
			if (has_symbols && i)
				assert_text(search(), "none");
		}
		assert_text(search(), has_symbols ? "none" : "settled 8 8 +0");
		options.refuted = &(path_vector){ 0 };
		assert_false(path_search_run(&options).is_worth_keeping);
		clear();
	}
}

static void numbers_files_and_architectures_are_no_names(void **state)
{
	add_sample();
	OBJECT(HANDLE(0), 'd', 3, INNER(0), TEXT(0), TEXT(1), TEXT(2));
	OBJECT(INNER(0), 'x', 1, 2, 3, 4);
	add_text(TEXT(0), "kernels.cubin");
	add_text(TEXT(1), "gfx90a");
	add_text(TEXT(2), "a lock");
	assert_text(search(), "none");
	clear();
}

static void a_pointer_that_starts_like_a_word_is_no_rival(void **state)
{
	/* "p", "Px", "ph7" and "ph71", in the low heap of a program with a fixed address. */
	const uint64_t pointers[] = { 0x20800070, 0x20007850, 0x376870, 0x31376870 };
	for (size_t i = 0; i < ARRAY_SIZE(pointers); i++) {
		add_sample();
		OBJECT(HANDLE(0), INNER(0), TEXT(0));
		OBJECT(INNER(0), pointers[i], 0, 0);
		add_text(TEXT(0), "add");
		assert_text(search(), "none");
		OBJECT(pointers[i], 1, 2, 3);
		assert_text(search(), "tentative 8 +0");
		clear();
	}
}

static void a_name_is_no_pointer_unless_memory_is_known_to_be_there(void **state)
{
	static const struct {
		uint8_t flags;
		enum text_grade grade;
	} cases[] = { { PIECE_PAGED_OUT, TEXT_DAMAGED },
		      { PIECE_PAGED_OUT | PIECE_UNMAPPED, TEXT_SLIGHT },
		      { PIECE_TEXT | PIECE_UNMAPPED, TEXT_PLAIN } };
	uint64_t word;
	memcpy(&word, "padded\0", sizeof(word));
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		add_sample();
		OBJECT(HANDLE(0), TEXT(0));
		OBJECT(TEXT(0), word, 0, 0);
		snapshot_add(latest(), word, cases[i].flags, "", 0);
		assert_int_equal(
			snapshot_follow(latest(), &(struct name_path){ .hop_count = 1 }).grade,
			cases[i].grade);
		clear();
	}
}

static void letters_are_a_size_if_they_lead_to_the_next(void **state)
{
	static const struct {
		const char *text;
		uint64_t next_size;
		bool is_name;
	} cases[] = { { "softmax_A", 0, true },
		      { "softmax_A", 0x20d41, false },
		      { "softmax_A", 0x30, false },
		      { "fusion.11", 0, true } };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t words[16] = { [1 + 0x40 / 8] = cases[i].next_size };
		memcpy(words, cases[i].text, strlen(cases[i].text));
		add_sample();
		OBJECT(HANDLE(0), TEXT(0));
		snapshot_add(latest(), TEXT(0), 0, words, sizeof(words));
		struct name_path path = { .hop_count = 1 };
		assert_int_equal(snapshot_follow(latest(), &path).text != NULL, cases[i].is_name);
		clear();
	}
}

static void a_known_name_picks_its_path_or_rules_one_out(void **state)
{
	const char *const known[] = { "beta", "_Z5gammav" };
	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		add_sample();
		OBJECT(HANDLE(0), TEXT(0), TEXT(1));
		add_text(TEXT(0), "_Z5alphav");
		add_text(TEXT(1), "beta");
		assert_text(search(), "tentative 0 +0");
		know(known[i]);
		assert_text(search(), i ? "none" : "settled 8 +0");
		clear();
	}
}

static void a_module_that_is_named_after_its_kernel_proves_nothing(void **state)
{
	add_sample();
	OBJECT(HANDLE(0), TEXT(0), TEXT(1));
	add_text(TEXT(0), "alpha");
	add_text(TEXT(1), "alpha");
	know("alpha");
	assert_text(search(), "tentative 0 +0");
	clear();
}

static void a_remembered_path_never_overrules_a_guess(void **state)
{
	add_sample();
	OBJECT(HANDLE(0), TEXT(0), INNER(0));
	OBJECT(INNER(0), 7, 7, 7, 7, TEXT(1));
	add_text(TEXT(0), "alpha");
	add_text(TEXT(1), "beta");
	options.remembered = &(struct name_path){ { 8, 32 }, 2 };
	assert_text(search(), "none");
	options.remembered = &(struct name_path){ { 512 }, 1 };
	assert_text(search(), "tentative 0 +0");
	clear();
}

static void a_name_from_the_stack_teaches_a_path_and_another_refutes_it(void **state)
{
	struct handle_kinds kinds = { 0 };
	struct handle_kind *kind = handle_kinds_get(&kinds, &(struct module){ 0 }, 0,
						    (struct handle_shape){ 0 }, false);
	const char *const in_stack[] = { "_Z4betaPf", "_Z5otherv" };
	for (size_t i = 0; i < ARRAY_SIZE(in_stack); i++) {
		add_sample();
		OBJECT(HANDLE(i), TEXT(0), TEXT(1));
		add_text(TEXT(0), "_Z5alphav");
		add_text(TEXT(1), "_Z4betaPf");
		handle_kind_add_sample(kind, samples[i]);
		struct sighting *sighting = sighting_create(kind, 0, 0);
		sighting_set_snapshot(sighting, latest());
		assert_int_equal(sighting_kernel(sighting) != NULL, i == 1);

		struct kernel *kernel = kernel_of_symbol(in_stack[i], NAME_FROM_STACK);
		sighting_compare(sighting, kernel);
		assert_int_equal(sighting_kernel(sighting) != NULL, i == 0);
		kernel_release(kernel);
		sighting_release(sighting);
	}
	handle_kinds_deinit(&kinds);
	clear();
}

static void write_file(const char *path, const char *text)
{
	FILE *file = fopen(path, "w");
	assert_true(file && fputs(text, file) >= 0 && !fclose(file));
}

static void the_file_of_paths_is_not_trusted(void **state)
{
	char folder[] = "/tmp/gpuobs-test-XXXXXX";
	assert_true(mkdtemp(folder) && !setenv("GPUOBS_CACHE", folder, true));
	AUTO_FREE char *file = must_format("%s/name-paths", folder);
	AUTO_FREE char *other = must_format("%s/other", folder);
	const struct kind_key key = { { 2, { 0xab, 0x01 } }, 64, { 152, 1, 2 } };
	struct name_path stored = { { 8, 96 }, 2, 12 }, found;
	path_file_store(&key, &stored);
	assert_text(file_read_all(file, 4096, NULL),
		    "gpuobs name paths 1\nab01 64 152 1 2 8 96 12\n");
	assert_true(path_file_find(&key, &found) && paths_are_equal(&found, &stored));

	assert_true(!chmod(file, 0666) && !path_file_find(&key, &found) && !chmod(file, 0644));
	assert_true(!chmod(folder, 0777) && !path_file_find(&key, &found) && !chmod(folder, 0700));
	assert_true(!chown(file, 1, 1) && !path_file_find(&key, &found) && !chown(file, 0, 0));
	assert_true(!rename(file, other) && !symlink(other, file) && !path_file_find(&key, &found));
	path_file_store(&key, NULL);
	assert_text(file_read_all(file, 4096, NULL), "gpuobs name paths 1\n");
	assert_true(!rename(other, file) && path_file_find(&key, &found));

	const char *const endings[] = { "8 96 1",    "\n",     "4 0\n",	    "8 8 8 8 0\n",
					"8 8 8 4\n", "8 -1\n", "99999 0\n", "8 0 x\n" };
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
		AUTO_FREE char *text =
			must_format("gpuobs name paths 1\nab01 64 152 1 2 %s", endings[i]);
		write_file(file, text);
		assert_false(path_file_find(&key, &found));
	}
	assert_true(!unlink(file) && !mkfifo(file, 0600) && !path_file_find(&key, &found));
	assert_true(!unlink(file) && !rmdir(folder));
}

RUN_TESTS(cmocka_unit_test(clones_keep_their_name_though_their_neighbours_differ),
	  cmocka_unit_test(two_texts_are_ambiguous_until_one_fails),
	  cmocka_unit_test(a_text_that_never_varies_gives_way_to_a_further_one),
	  cmocka_unit_test(the_next_handle_in_an_array_is_not_this_one),
	  cmocka_unit_test(a_short_string_is_reached_by_its_pointer),
	  cmocka_unit_test(one_handle_is_not_guessed_past_what_may_be_its_name),
	  cmocka_unit_test(a_hole_that_may_hold_the_name_keeps_a_decoy_from_winning),
	  cmocka_unit_test(labels_of_modules_do_not_win_over_mangled_names_and_are_not_kept),
	  cmocka_unit_test(numbers_files_and_architectures_are_no_names),
	  cmocka_unit_test(a_pointer_that_starts_like_a_word_is_no_rival),
	  cmocka_unit_test(a_name_is_no_pointer_unless_memory_is_known_to_be_there),
	  cmocka_unit_test(letters_are_a_size_if_they_lead_to_the_next),
	  cmocka_unit_test(a_known_name_picks_its_path_or_rules_one_out),
	  cmocka_unit_test(a_module_that_is_named_after_its_kernel_proves_nothing),
	  cmocka_unit_test(a_remembered_path_never_overrules_a_guess),
	  cmocka_unit_test(a_name_from_the_stack_teaches_a_path_and_another_refutes_it),
	  cmocka_unit_test(the_file_of_paths_is_not_trusted))
