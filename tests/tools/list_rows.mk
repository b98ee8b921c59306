test-programs: $(T)/list_rows

$(T)/list_rows: tests/tools/list_rows.c $(PRODUCT_OBJECTS)
	$(call compile,$(CC) $(USER_FLAGS) $(CFLAGS) $(LDFLAGS),$(USER_LIBS))

tidy/tests/tools/list_rows.c: TIDY_FLAGS = $(USER_FLAGS)
