/* The vendors' rules for visible devices, on machines that exist only as structures. */
#include "devices/ordinals.h"
#include "unit.h"

/* A device's number is this plus its place on the bus, so that no index passes for one. */
enum { FIRST = 10, MOST = 8 };

static struct device_identity identities[2 * MOST];
static struct known_devices known;
static struct sight sight;
static struct numbering numbering;
static void (*rules)(const struct sight *, const struct known_devices *, struct numbering *);

/* NVML's minors, in the order of the bus, are rarely ascending. */
static const int minors[MOST] = { 2, 3, 0, 1, 6, 7, 4, 5 };

static void set(enum sight_variable variable, const char *value)
{
	free(sight.variables[variable].value);
	sight.variables[variable].value = value ? must_strdup(value) : NULL;
}

/* Each digit is a place on the bus. */
static void set_files(int_vector *files, const char *places)
{
	files->count = 0;
	for (; *places; places++)
		vector_push(files, minors[*places - '0']);
}

static struct device_identity *add_device(int place, int number)
{
	struct device_identity *identity = &identities[number - FIRST];
	*identity = (struct device_identity){ .name = "H100", .minor_plus_one = minors[place] + 1 };
	IDENTITY_SET(identity->bus_id, "0000:%02x:00.0", 0x18 + 0x10 * place);
	IDENTITY_SET(identity->uuid, "GPU-%xa%x-77", place / 2, place);
	vector_push(&known.all, (struct known_device){ number, identity });
	return identity;
}

static void start(__typeof__(rules) api_rules, int count)
{
	rules = api_rules;
	sight_deinit(&sight);
	sight = (struct sight){ .is_taken = true, .has_variables = true, .gpus_of_machine = count };
	known.all.count = 0;
	known.has_all_partitions = true;
	for (int place = count; place--;) {
		add_device(place, FIRST + place);
		vector_push(&sight.minors, minors[place]);
		vector_push(&sight.open_minors, minors[place]);
	}
}

/* A place or "?" for each ordinal, and "+" if there may be more. */
static char *view(void)
{
	numbering = (struct numbering){ view_unknown() };
	rules(&sight, &known, &numbering);
	char text[MAX_ORDINALS + 2] = "";
	int length = numbering.view.count;
	for (int i = 0; i < MAX_ORDINALS; i++)
		length = numbering.view.devices[i] == NO_DEVICE ? length : MAX(length, i + 1);
	for (int i = 0; i < length; i++) {
		int device = numbering.view.devices[i];
		text[i] = device == NO_DEVICE ? '?' : "0123456789abcdef"[device - FIRST];
	}
	text[length] = numbering.view.count ? '\0' : '+';
	return must_strdup(text);
}

struct example {
	const char *value, *view;
};

static void check(enum sight_variable variable, const struct example *examples)
{
	for (; examples->view; examples++) {
		set(variable, examples->value);
		AUTO_FREE char *found = view();
		if (strcmp(found, examples->view) != 0)
			fail_msg("'%s' gives %s and not %s",
				 examples->value ? examples->value : "unset", found,
				 examples->view);
	}
}
#define CHECK(variable, ...) check(variable, (struct example[]){ __VA_ARGS__, { 0 } })
#define CHECK_CUDA(...) CHECK(CUDA_VISIBLE_DEVICES, __VA_ARGS__)

static void cuda_lists(void **state)
{
	start(ordinals_of_cuda, 4);
	CHECK_CUDA({ NULL, "0123" }, { "2", "2" }, { "3,1", "31" }, { "0,2,-1,1", "02" },
		   { "1,7,2", "1" }, { " 2, 1 ,0", "210" }, { "1,", "1" }, { "1,,2", "1" },
		   { "1gpu2,2ampere", "12" }, { "2\r", "2" }, { "1;2", "1" }, { "03", "3" },
		   { "", "+" }, { "-1", "+" }, { "NoDevFiles", "+" }, { "\"1\"", "+" },
		   { "[0,1]", "+" }, { ",1", "+" }, { "1,1", "+" }, { "\xff", "+" },
		   { "99999999999999999999999", "+" }, { "1,GPU-1a2", "+" });
	CHECK_CUDA({ "GPU-1a3-77", "3" }, { "GPU-1a2,GPU-0a0", "20" }, { "GPU-1", "?" },
		   { "GPU-0a1,GPU-ff,GPU-1a2", "1" }, { "GPU-0a1,GPU-1", "1+" },
		   { "GPU-0a1,2", "1+" }, { "GPU-0a1,GPU-0a1-77", "+" });

	char longest[MAX_VARIABLE_BYTES] = "";
	for (size_t i = 0; i + 2 < sizeof(longest); i += 2)
		memcpy(longest + i, "1,", 3);
	CHECK_CUDA({ longest, "+" });
	sight.has_variables = false;
	CHECK_CUDA({ NULL, "+" });
}

static void cuda_order_of_two_models(void **state)
{
	start(ordinals_of_cuda, 3);
	IDENTITY_SET(identities[0].name, "T400");
	CHECK_CUDA({ NULL, "+" }, { "1", "?" }, { "0,1", "+" }, { "GPU-0a1,GPU-0a0", "10" });
	set(CUDA_DEVICE_ORDER, "FASTEST_FIRST");
	CHECK_CUDA({ "1", "?" });
	set(CUDA_DEVICE_ORDER, "PCI_BUS_ID");
	CHECK_CUDA({ NULL, "012" }, { "2,0", "20" });
	sight.may_use_mps = true;
	CHECK_CUDA({ NULL, "+" }, { "1", "?" }, { "GPU-1a2", "2" });
	set_files(&sight.open_minors, "2");
	CHECK_CUDA({ "0", "2" });
}

static void cuda_in_a_container(void **state)
{
	start(ordinals_of_cuda, 8);
	sight.has_own_dev = true;
	set_files(&sight.minors, "615");
	set_files(&sight.open_minors, "615");
	set(NVIDIA_VISIBLE_DEVICES, "all");
	CHECK_CUDA({ NULL, "156" }, { "2,0", "61" }, { "1,5", "5" }, { "GPU-3", "6" });
	set_files(&sight.minors, "5");
	set_files(&sight.open_minors, "");
	sight.has_variables = false;
	CHECK_CUDA({ NULL, "5" });
}

static void cuda_in_a_device_cgroup(void **state)
{
	start(ordinals_of_cuda, 8);
	set_files(&sight.open_minors, "5");
	CHECK_CUDA({ "0", "5" }, { "5", "5" }, { NULL, "5" }, { "0,1", "+" });
	set_files(&sight.open_minors, "23");
	CHECK_CUDA({ "0,1", "23" }, { "1,0", "32" }, { "3,2", "32" }, { NULL, "23" }, { "0", "2" },
		   { "3", "3" }, { "1", "?" }, { "GPU-0a0,GPU-0a1", "+" });
	assert_false(numbering.is_too_early);
	set_files(&sight.open_minors, "");
	CHECK_CUDA({ "0,1", "+" }, { NULL, "+" }, { "1", "?" });
	assert_true(numbering.is_too_early);
}

static void cuda_with_gpus_that_nvml_has_not_listed(void **state)
{
	start(ordinals_of_cuda, 4);
	vector_erase(&known.all, 3, 1);
	CHECK_CUDA({ NULL, "+" }, { "1", "?" }, { "GPU-0a0,GPU-1a2", "?2+" });
	sight.gpus_of_machine = 3;
	set_files(&sight.open_minors, "123");
	CHECK_CUDA({ "0", "1" });

	known.all.count = 0;
	CHECK_CUDA({ NULL, "+" }, { "1", "?" }, { "GPU-1a2", "?" }, { "1,-1", "?" },
		   { "0,1", "+" });
	set_files(&sight.minors, "3");
	set_files(&sight.open_minors, "3");
	CHECK_CUDA({ NULL, "?" });
}

static void add_instance(int place, int number, const char *uuid)
{
	identities[place].has_partitions = true;
	struct device_identity *identity = add_device(place, FIRST + number);
	identity->is_partition = true;
	identity->minor_plus_one = 0;
	IDENTITY_SET(identity->uuid, "%s", uuid);
	sight.mig_files += 2;
}

static void cuda_with_mig(void **state)
{
	start(ordinals_of_cuda, 2);
	add_instance(1, 8, "MIG-aa11");
	add_instance(1, 9, "MIG-aa22");
	CHECK_CUDA({ "MIG-aa22", "9" }, { "MIG-aa1", "8" }, { "MIG-aa", "?" },
		   { "MIG-aa22,MIG-aa11", "9+" }, { "MIG-GPU-0a1-77/1/0", "?" }, { NULL, "+" },
		   { "0", "+" }, { "GPU-0a1", "+" }, { "GPU-0a0", "0" });
	known.has_all_partitions = false;
	CHECK_CUDA({ "MIG-aa22", "9" }, { "MIG-aa1", "?" });

	set_files(&sight.minors, "1");
	set_files(&sight.open_minors, "1");
	sight.has_own_dev = true;
	set(NVIDIA_VISIBLE_DEVICES, "MIG-aa22");
	CHECK_CUDA({ NULL, "+" });
	sight.mig_files = 2;
	CHECK_CUDA({ NULL, "9" }, { "0", "9" });
	set(NVIDIA_VISIBLE_DEVICES, "1:0");
	CHECK_CUDA({ NULL, "?" });
}

static void a_changed_list_needs_proof_unless_the_files_agree(void **state)
{
	start(ordinals_of_cuda, 4);
	CHECK_CUDA({ "2", "2" });
	assert_false(numbering.needs_proof);
	sight.variables[CUDA_VISIBLE_DEVICES].is_changed = true;
	CHECK_CUDA({ "2", "2" });
	assert_true(numbering.needs_proof);
	set_files(&sight.open_minors, "2");
	CHECK_CUDA({ "2", "2" });
	assert_false(numbering.needs_proof);
}

/* KFD's order is not that of the bus. */
static void start_hip(const char *places)
{
	start(ordinals_of_hip, 4);
	for (int i = 0; places[i]; i++) {
		int place = places[i] - '0';
		vector_push(&sight.kfd_nodes,
			    (struct kfd_node){ 100 + i, pci_address(identities[place].bus_id),
					       minors[i], 0x0ab0000000000000 + place });
	}
}

static void hip_lists(void **state)
{
	start_hip("2031");
	CHECK(HIP_VISIBLE_DEVICES, { "1", "0" }, { "3,0", "12" }, { "0,0,1", "20" },
	      { "0,4,1", "2" }, { "0, 1", "2" }, { "1,", "0" }, { "01", "+" }, { "1x", "+" },
	      { "-1", "+" }, { "GPU-0ab0000000000003,0", "32" }, { "GPU-0ab", "2" },
	      { "GPU-0AB", "+" }, { "", "2031" }, { NULL, "2031" });
	CHECK_CUDA({ "2", "3" });
	CHECK(HIP_VISIBLE_DEVICES, { "0", "2" }, { "", "3" });
	set(CUDA_VISIBLE_DEVICES, NULL);
	CHECK(ROCR_VISIBLE_DEVICES, { "0,0,1", "2" }, { " 0 , 1", "20" }, { "0x2,01", "30" },
	      { "gpu-0AB0000000000001", "1" }, { "GPU-0ab", "+" }, { "GPU-", "+" }, { "1 2", "+" },
	      { "1,junk,2", "0" }, { "", "+" }, { "3,1,2", "103" });
	CHECK(HIP_VISIBLE_DEVICES, { "2,0", "31" }, { "3", "+" });
}

static void hip_with_some_nodes(void **state)
{
	start_hip("1100");
	CHECK(HIP_VISIBLE_DEVICES, { "3,1", "01" });
	set_files(&sight.open_minors, "12");
	CHECK(HIP_VISIBLE_DEVICES, { NULL, "10" }, { "1", "0" });
	sight.kfd_nodes.items[0] = (struct kfd_node){ 0 };
	CHECK(HIP_VISIBLE_DEVICES, { NULL, "10" });
	set_files(&sight.open_minors, "012");
	CHECK(HIP_VISIBLE_DEVICES, { NULL, "+" }, { "1", "?" });
	set_files(&sight.open_minors, "");
	CHECK(HIP_VISIBLE_DEVICES, { NULL, "+" });
	assert_true(numbering.is_too_early);
}

static void ascend_lists(void **state)
{
	start(ordinals_of_ascend, 4);
	for (int place = 0; place < 4; place++)
		identities[place].logical_id_plus_one = minors[place] + 1;
	CHECK(ASCEND_RT_VISIBLE_DEVICES, { NULL, "2301" }, { "1", "3" }, { "1,3", "31" },
	      { "1, 2,3", "3" }, { "1,3,8", "31" }, { "1,2147483647", "3" }, { "3,1", "+" },
	      { "1,1", "+" }, { "", "+" }, { "-1", "+" }, { "99999999999999999999", "+" });
	sight.is_batch_job = true;
	CHECK(ASCEND_RT_VISIBLE_DEVICES, { NULL, "+" }, { "1", "?" }, { "0,1", "+" });
	sight.is_batch_job = false;
	set_files(&sight.minors, "13");
	CHECK(ASCEND_RT_VISIBLE_DEVICES, { NULL, "31" }, { "1", "1" });
	identities[3].logical_id_plus_one = 9;
	CHECK(ASCEND_RT_VISIBLE_DEVICES, { NULL, "+" });
	set_files(&sight.minors, "0");
	CHECK(ASCEND_RT_VISIBLE_DEVICES, { NULL, "0" });
	set_files(&sight.minors, "07");
	CHECK(ASCEND_RT_VISIBLE_DEVICES, { NULL, "+" }, { "0", "?" });
}

static void level_zero_masks(void **state)
{
	start(ordinals_of_level_zero, 2);
	vector_push(&sight.open_intel_gpus, pci_address(identities[1].bus_id));
	CHECK(ZE_AFFINITY_MASK, { NULL, "1" }, { "2,3", "1" }, { "1.0", "1" });
	vector_push(&sight.open_intel_gpus, pci_address(identities[0].bus_id));
	CHECK(ZE_AFFINITY_MASK, { NULL, "+" }, { "", "+" }, { "default", "+" }, { "0,1", "+" },
	      { "1.0", "?" });
	sight.has_open_npu = true;
	CHECK(ZE_AFFINITY_MASK, { "1", "+" });
}

RUN_TESTS(cmocka_unit_test(cuda_lists), cmocka_unit_test(cuda_order_of_two_models),
	  cmocka_unit_test(cuda_in_a_container), cmocka_unit_test(cuda_in_a_device_cgroup),
	  cmocka_unit_test(cuda_with_gpus_that_nvml_has_not_listed),
	  cmocka_unit_test(cuda_with_mig),
	  cmocka_unit_test(a_changed_list_needs_proof_unless_the_files_agree),
	  cmocka_unit_test(hip_lists), cmocka_unit_test(hip_with_some_nodes),
	  cmocka_unit_test(ascend_lists), cmocka_unit_test(level_zero_masks))
