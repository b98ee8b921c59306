/* A hash map from 64-bit keys to non-NULL pointers or non-zero numbers. A zeroed one is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct hashmap_entry {
	uint64_t key;
	union {
		void *value;
		uint64_t number;
	};
};

struct hashmap {
	struct hashmap_entry *entries;
	size_t count, capacity;
};

void hashmap_deinit(struct hashmap *map);
/* The same, and frees each value. */
void hashmap_free_all(struct hashmap *map);
void *hashmap_get(const struct hashmap *map, uint64_t key);
/* Both return the value that the key had, or NULL. */
void *hashmap_put(struct hashmap *map, uint64_t key, void *value);
void *hashmap_remove(struct hashmap *map, uint64_t key);

/* 0 stands for no entry. */
uint64_t hashmap_get_number(const struct hashmap *map, uint64_t key);
void hashmap_put_number(struct hashmap *map, uint64_t key, uint64_t number);

/* The map must not change inside the loop. */
#define hashmap_for_each(entry, map)                                                               \
	for (struct hashmap_entry *entry = hashmap_next(map, NULL); entry;                         \
	     (entry) = hashmap_next(map, entry))
struct hashmap_entry *hashmap_next(const struct hashmap *map, struct hashmap_entry *previous);

/* Wide enough that gpuobs takes equal hashes for equal contents. */
uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed);
uint64_t hash_string(const char *text, uint64_t seed);
