#include "formats/kineto/arguments.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

const struct foreign_arg *foreign_find(const struct foreign_args *args, const char *name)
{
	size_t size = strlen(name);
	for (size_t i = 0; i < args->count; i++) {
		if (args->items[i].name.size == size && !strcmp(args->items[i].name.text, name))
			return &args->items[i];
	}
	return NULL;
}

const char *foreign_text(const struct foreign_args *args, const char *name)
{
	const struct foreign_arg *arg = foreign_find(args, name);
	return arg && arg->kind == VALUE_TEXT ? arg->text.text : NULL;
}

bool foreign_count(const struct foreign_args *args, const char *name, uint64_t *count_out)
{
	enum { MAX_DIGITS = 19 };
	const struct foreign_arg *arg = foreign_find(args, name);
	if (arg && arg->kind == VALUE_INTEGER && arg->integer >= 0) {
		*count_out = arg->integer;
		return true;
	}
	if (!arg || arg->kind != VALUE_TEXT || !arg->text.size || arg->text.size > MAX_DIGITS ||
	    strspn(arg->text.text, "0123456789") != arg->text.size)
		return false;
	*count_out = strtoull(arg->text.text, NULL, 10);
	return true;
}

bool foreign_rank(const struct foreign_args *facts, int64_t *rank_out)
{
	const struct foreign_arg *arg = foreign_find(facts, "distributedInfo");
	json_t *info = arg && arg->kind == VALUE_JSON ? json_loads(arg->text.text, 0, NULL) : NULL;
	const json_t *rank = json_object_get(info, "rank");
	bool is_known = json_is_integer(rank) && json_integer_value(rank) >= 0;
	if (is_known)
		*rank_out = json_integer_value(rank);
	json_decref(info);
	return is_known;
}
