/* A hash table of pointers with linear probing, and the hash function for its keys. */
#include <stdlib.h>
#include <string.h>

#include "lwpstack/base.h"

#define MIN_CAPACITY 32

struct hash_slot {
    uint64_t hash;
    void *item; /* NULL in an empty slot */
};

uint64_t hash_bytes(const void *bytes, size_t size)
{
    uint64_t hash = size, word;
    for (; size >= sizeof(word); size -= sizeof(word)) {
        memcpy(&word, bytes, sizeof(word));
        bytes = (const char *)bytes + sizeof(word);
        hash = hash_mix(hash, word);
    }
    for (word = 0; size--;)
        word = word << 8 | ((const uint8_t *)bytes)[size];
    return hash_mix(hash, word);
}

void *hash_index_next(const struct hash_index *index, uint64_t hash, size_t *probes)
{
    while (index->capacity) {
        const struct hash_slot *slot = &index->slots[(hash + (*probes)++) & (index->capacity - 1)];
        if (!slot->item || slot->hash == hash)
            return slot->item;
    }
    return NULL;
}

static void put(struct hash_index *index, struct hash_slot slot)
{
    uint64_t at = slot.hash;
    while (index->slots[at & (index->capacity - 1)].item)
        at++;
    index->slots[at & (index->capacity - 1)] = slot;
}

void hash_index_add(struct hash_index *index, uint64_t hash, void *item)
{
    if (4 * index->count >= 3 * index->capacity) {
        struct hash_index old = *index;
        index->capacity = max_u64(2 * old.capacity, MIN_CAPACITY);
        /* The pages of calloc would each fault twice, when they are read and when written. */
        size_t size = index->capacity * sizeof(*index->slots);
        index->slots = memset(check_allocation(malloc(size)), 0, size);
        for (size_t i = 0; i < old.capacity; i++) {
            if (old.slots[i].item)
                put(index, old.slots[i]);
        }
        free(old.slots);
    }
    put(index, (struct hash_slot){hash, item});
    index->count++;
}

void hash_index_clear(struct hash_index *index)
{
    free(index->slots);
    *index = (struct hash_index){0};
}
