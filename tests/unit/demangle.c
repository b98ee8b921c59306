#include "unit.h"

#include <stdio.h>

#include "base/vector.h"
#include "symbols/demangle.h"

static void short_names_lose_templates_and_parameters(void **state)
{
	assert_text(demangle("_ZN2ns5scaleIfEEvPT_"), "void ns::scale<float>(float*)");
	assert_text(demangle_short("_ZN2ns5scaleIfEEvPT_"), "ns::scale");
	assert_text(demangle_short("_ZN2at12_GLOBAL__N_14fillINS_3vecIiEEEEvv"), "at::fill");
	assert_text(demangle_short("_ZN3boxIiE3runEv"), "box::run");
	/* kernel<(1)>(2)> */
	assert_text(demangle_short("_Z6kernelIXgtLi1ELi2EEEvv"), "kernel");
}

static void other_names_stay(void **state)
{
	/* As a type, "i" would demangle to "int". */
	const char *const names[] = { "i", "triton_poi_fused_0", "a<b>(c)", "_Z", "_Z99cut" };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		assert_text(demangle(names[i]), names[i]);
		assert_text(demangle_short(names[i]), names[i]);
	}
}

static char *repeated(const char *head, const char *piece, size_t count, const char *tail)
{
	byte_vector text = { 0 };
	vector_append(&text, head, strlen(head));
	while (count--)
		vector_append(&text, piece, strlen(piece));
	vector_append(&text, tail, strlen(tail) + 1);
	return text.items;
}

static void long_template_names_demangle(void **state)
{
	AUTO_FREE char *symbol = repeated("_Z4gemmI", "Li128E", 500, "Evv");
	assert_text(demangle_short(symbol), "gemm");
}

static void hostile_names_stay_mangled(void **state)
{
	AUTO_FREE char *deep = repeated("_Z1f", "P", 16000, "i");
	assert_text(demangle(deep), deep);

	/* Each parameter is a pair of the one before, so the name doubles thirty times. */
	char bomb[512] = "_Z1f1pIiiE";
	for (const char *digit = "0123456789ABCDEFGHIJKLMNOPQRST"; *digit; digit++)
		snprintf(bomb + strlen(bomb), 16, "S_IS%c_S%c_E", *digit, *digit);
	assert_text(demangle(bomb), bomb);
	assert_text(demangle("_Z1f1pIiiES_IS0_S0_E"),
		    "f(p<int, int>, p<p<int, int>, p<int, int> >)");
}

RUN_TESTS(cmocka_unit_test(short_names_lose_templates_and_parameters),
	  cmocka_unit_test(other_names_stay), cmocka_unit_test(long_template_names_demangle),
	  cmocka_unit_test(hostile_names_stay_mangled))
