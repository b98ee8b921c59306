#include "unwind/rule_table.h"

#include "base/vector.h"

enum { MAX_RULES_PER_PROCESS = RULE_WAYS << RULE_BUCKET_BITS };

static volatile struct rule_entry *find_entry(const struct rule_table *table, uint64_t key)
{
	volatile struct rule_entry *ways = table->buckets[RULE_BUCKET(key)].ways;
	for (int way = 0; way < RULE_WAYS; way++) {
		if ((ways[way].key_xor_rule ^ ways[way].rule) == key)
			return &ways[way];
	}
	return NULL;
}

static void remove_key(const struct rule_table *table, uint64_t key)
{
	volatile struct rule_entry *entry = find_entry(table, key);
	if (entry)
		entry->key_xor_rule = entry->rule = 0;
}

void rule_table_clear(struct rule_table *table)
{
	hashmap_for_each(entry, &table->published)
		remove_key(table, entry->key);
	hashmap_deinit(&table->published);
}

/* A free way, or else each in turn. What is pushed out comes back with the next copy. */
static volatile struct rule_entry *choose_entry(const struct rule_table *table, uint64_t key)
{
	static unsigned int turn;
	volatile struct rule_entry *ways = table->buckets[RULE_BUCKET(key)].ways;
	for (int way = 0; way < RULE_WAYS; way++) {
		if (!ways[way].rule)
			return &ways[way];
	}
	return &ways[turn++ % RULE_WAYS];
}

void rule_table_put(struct rule_table *table, uint64_t salt, uint64_t return_address,
		    union frame_rule rule)
{
	uint64_t key = RULE_KEY(salt, return_address);
	volatile struct rule_entry *entry = find_entry(table, key);
	if (entry && entry->rule == rule.word)
		return;
	if (table->published.count >= MAX_RULES_PER_PROCESS)
		rule_table_clear(table);
	if (!entry)
		entry = choose_entry(table, key);
	entry->rule = rule.word;
	entry->key_xor_rule = key ^ rule.word;
	hashmap_put_number(&table->published, key, MAX(return_address & ~INTERRUPTED_BIT, 1));
}

void rule_table_remove_range(struct rule_table *table, uint64_t start, uint64_t end)
{
	VECTOR(uint64_t) keys = { 0 };
	hashmap_for_each(entry, &table->published) {
		if (start <= entry->number && entry->number <= end)
			vector_push(&keys, entry->key);
	}
	vector_for_each(key, &keys) {
		remove_key(table, *key);
		hashmap_remove(&table->published, *key);
	}
	vector_deinit(&keys);
}
