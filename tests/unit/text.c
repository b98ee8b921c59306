#include "unit.h"

#include "base/text.h"
#include "base/units.h"

static void invalid_utf8_is_escaped(void **state)
{
	assert_text(text_valid_utf8("a\n\xc3\xa4\xf0\x9f\x9a\x80"), "a\n\xc3\xa4\xf0\x9f\x9a\x80");
	assert_text(text_valid_utf8("\xc0\xaf"), "\\xc0\\xaf");			  /* overlong */
	assert_text(text_valid_utf8("\xed\xa0\x80"), "\\xed\\xa0\\x80");	  /* surrogate */
	assert_text(text_valid_utf8("\xf4\x90\x80\x80"), "\\xf4\\x90\\x80\\x80"); /* too high */
	assert_text(text_valid_utf8("\xe2\x82"), "\\xe2\\x82");			  /* cut */
}

static void printable_text_cannot_steer_a_terminal(void **state)
{
	assert_text(text_printable("a\r\n\x1b\x7f", 99), "a\\x0d\\x0a\\x1b\\x7f");
	assert_text(text_printable("\xc2\x9b", 99), "\\xc2\\x9b");
	assert_text(text_printable("\xe2\x80\xa8", 99), "\\xe2\\x80\\xa8");
	assert_text(text_printable("\xe2\x80\x8f", 99), "\\xe2\\x80\\x8f");
	assert_text(text_printable("\xc3\xa4\xc3\xa4\xc3\xa4", 2), "\xc3\xa4\xc3\xa4...");
	assert_text(text_printable("abc", 3), "abc");
}

static uint64_t parsed(struct error *(*parse)(const char *, uint64_t *), const char *text)
{
	uint64_t value = 0;
	struct error *err = parse(text, &value);
	assert_true(!err == !!value);
	error_destroy(err);
	return value;
}

static void durations(void **state)
{
	assert_int_equal(parsed(units_parse_duration, "30"), 30000000000);
	assert_int_equal(parsed(units_parse_duration, "1.5m"), 90000000000);
	assert_int_equal(parsed(units_parse_duration, ".1 s"), 100000000);
	assert_int_equal(parsed(units_parse_duration, "250MS"), 250000000);
	assert_int_equal(parsed(units_parse_duration, "2h"), 7200000000000);
	const char *const bad[] = { "",	    "s",   "0",	  "-1",	   "1e3",
				    "0x10", "inf", "1,5", "1.2.3", "9999999d" };
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(parsed(units_parse_duration, bad[i]), 0);
}

static void sizes(void **state)
{
	assert_int_equal(parsed(units_parse_size, "4096"), 4096);
	assert_int_equal(parsed(units_parse_size, "512M"), 512 << 20);
	assert_int_equal(parsed(units_parse_size, "1GiB"), 1 << 30);
	assert_int_equal(parsed(units_parse_size, "1.5kb"), 1536);
	assert_int_equal(parsed(units_parse_size, "5s"), 0);
}

static void amounts_for_people(void **state)
{
	assert_string_equal(units_count(999).text, "999");
	assert_string_equal(units_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
	assert_string_equal(units_duration(999).text, "999 ns");
	assert_string_equal(units_duration(7200000000000).text, "7200.0 s");
	assert_string_equal(units_size(1536).text, "1.5 KiB");
}

RUN_TESTS(cmocka_unit_test(invalid_utf8_is_escaped),
	  cmocka_unit_test(printable_text_cannot_steer_a_terminal), cmocka_unit_test(durations),
	  cmocka_unit_test(sizes), cmocka_unit_test(amounts_for_people))
