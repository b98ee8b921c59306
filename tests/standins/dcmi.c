/*
 * A stand-in for DCMI. The values of a chip are in the folder "CARD.CHIP", or on the 950 in "ID".
 *
 * No header is at hand, so structures are filled by the offsets of their fields.
 */
#include <stdint.h>

#include "standins/values.h"

enum {
	UNSUPPORTED = -8255,
	BAD_ARGUMENT = -8001,
	NOT_STARTED = -8005,
	MAX_NUMBERS = 256,
	GROWN_BYTES = 256
};

static pthread_t owner;
static bool is_started;

struct folder {
	char name[32];
};

static struct folder chip_at(int card, int chip)
{
	struct folder folder;
	snprintf(folder.name, sizeof(folder.name), chip < 0 ? "%d" : "%d.%d", card, chip);
	return folder;
}

static int get(struct folder folder, const char *name, unsigned long long *numbers,
	       size_t *count_out)
{
	if (!is_started)
		return NOT_STARTED;
	require(pthread_equal(owner, pthread_self()));
	const struct value *value = value_of(folder.name, name);
	size_t count = value_numbers(value, numbers, MAX_NUMBERS);
	if (count_out)
		*count_out = count;
	return value->error == NO_VALUE ? UNSUPPORTED : value->error;
}

struct place {
	int offset, size;
};

/* Puts the value's numbers in those places. A structure may have grown since its manual. */
static int fill(struct folder folder, const char *name, void *out, const struct place *places,
		bool is_structure)
{
	unsigned long long numbers[MAX_NUMBERS] = { 0 };
	int result = get(folder, name, numbers, NULL);
	if (!result && is_structure)
		memset(out, 0x55, GROWN_BYTES);
	for (size_t i = 0; !result && places[i].size; i++)
		memcpy((char *)out + places[i].offset, &numbers[i], places[i].size);
	return result;
}

#define FILL(folder, name, out, ...)                                                               \
	fill(folder, name, out, (struct place[]){ __VA_ARGS__, { 0 } }, true)

static int get_number(struct folder folder, const char *name, void *out)
{
	return fill(folder, name, out, (struct place[]){ { 0, 4 }, { 0 } }, false);
}

static int get_by_type(struct folder folder, const char *name, int type, void *out)
{
	char key[32];
	snprintf(key, sizeof(key), "%s%d", name, type);
	return get_number(folder, key, out);
}

static int start(const char *name)
{
	int result = value_of(".", name)->error;
	owner = pthread_self();
	is_started = !result;
	return result == NO_VALUE ? UNSUPPORTED : result;
}

static int list(int *count_out, int *ids, int capacity)
{
	unsigned long long numbers[MAX_NUMBERS];
	size_t count = 0;
	int result = get((struct folder){ "." }, "ids", numbers, &count);
	if (capacity < (int)count)
		return BAD_ARGUMENT;
	*count_out = (int)count;
	for (size_t i = 0; i < count; i++)
		ids[i] = (int)numbers[i];
	return result;
}

static int get_chip_info(struct folder folder, char *info)
{
	memset(info, 0, 132);
	snprintf(info, 32, "Ascend");
	snprintf(info + 32, 32, "%.31s", value_of(folder.name, "name")->text);
	return 0;
}

static int get_pci(struct folder folder, void *info)
{
	return FILL(folder, "pci", info, { 0, 4 }, { 16, 4 }, { 20, 4 }, { 24, 4 }, { 28, 4 });
}

static int get_hbm(struct folder folder, void *info)
{
	return FILL(folder, "hbm", info, { 0, 8 }, { 8, 4 }, { 16, 8 }, { 24, 4 }, { 28, 4 });
}

/* As the real one does where the firmware lacks it. */
static int get_loads(struct folder folder, void *info)
{
	memset(info, 0, 48);
	return 0;
}

/* The value lists a pid and its bytes for each process. It takes no capacity. */
static int get_processes(struct folder folder, char *infos, int *count_out)
{
	unsigned long long numbers[MAX_NUMBERS];
	size_t count = 0;
	int result = get(folder, "processes", numbers, &count);
	*count_out = (int)count / 2;
	for (size_t i = 0; i < count; i++)
		memcpy(infos + i * 8, &numbers[i], i % 2 ? 8 : 4);
	return result;
}

int dcmi_init(void)
{
	return start("init");
}
int dcmiv2_init(void)
{
	return start("init_v2");
}
int dcmi_get_card_list(int *count, int *ids, int capacity)
{
	return list(count, ids, capacity);
}
int dcmiv2_get_device_list(int *ids, int *count, int capacity)
{
	return list(count, ids, capacity);
}

int dcmi_get_device_id_in_card(int card, int *npu_count, int *mcu_id, int *cpu_id)
{
	int result = get_number(chip_at(card, -1), "npus", npu_count);
	*mcu_id = *npu_count;
	*cpu_id = -1;
	return result;
}

int dcmi_get_device_num_in_card(int card, int *count)
{
	return get_number(chip_at(card, -1), "chips", count);
}
int dcmi_get_device_type(int card, int chip, int *type)
{
	return get_number(chip_at(card, chip), "type", type);
}
int dcmi_get_device_logic_id(int *logical_id, int card, int chip)
{
	return get_number(chip_at(card, chip), "logical_id", logical_id);
}
int dcmi_get_device_phyid_from_logicid(unsigned int logical_id, unsigned int *physical_id)
{
	return get_by_type((struct folder){ "." }, "physical_id", (int)logical_id, physical_id);
}
int dcmiv2_get_chip_phy_id_by_dev_id(int id, unsigned int *physical_id)
{
	return get_number(chip_at(id, -1), "physical_id", physical_id);
}
int dcmi_mcu_get_power_info(int card, int *power)
{
	return get_number(chip_at(card, -1), "power", power);
}

int dcmi_get_device_memory_info_v3(int card, int chip, void *info)
{
	return FILL(chip_at(card, chip), "ddr_v3", info, { 0, 8 }, { 8, 8 }, { 16, 4 });
}

int dcmi_get_device_memory_info_v2(int card, int chip, void *info)
{
	return FILL(chip_at(card, chip), "ddr_v2", info, { 0, 8 }, { 8, 4 }, { 12, 4 });
}

#define UNWRAP(...) __VA_ARGS__
#define BOTH(by_card, by_id, parameters, function, ...)                                            \
	int dcmi_get_device_##by_card(int card, int chip, UNWRAP parameters)                       \
	{                                                                                          \
		return function(chip_at(card, chip), __VA_ARGS__);                                 \
	}                                                                                          \
	int dcmiv2_get_device_##by_id(int id, UNWRAP parameters)                                   \
	{                                                                                          \
		return function(chip_at(id, -1), __VA_ARGS__);                                     \
	}

BOTH(chip_info, chip_info, (char *info), get_chip_info, info)
BOTH(pcie_info_v2, pcie_info, (void *info), get_pci, info)
BOTH(hbm_info, hbm_info, (void *info), get_hbm, info)
BOTH(multi_utilization_rate, multi_utilization_rate, (void *info), get_loads, info)
BOTH(utilization_rate, utilization_rate, (int type, uint32_t *out), get_by_type, "load", type, out)
BOTH(frequency, frequency, (int type, uint32_t *out), get_by_type, "frequency", type, out)
BOTH(power_info, power_info, (int *out), get_number, "power", out)
BOTH(temperature, temperature, (int *out), get_number, "temperature", out)
BOTH(health, health, (uint32_t * out), get_number, "health", out)
BOTH(resource_info, proc_mem_info, (char *infos, int *count), get_processes, infos, count)
