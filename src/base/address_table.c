/* A hash table by address, with linear probing. See base_address_table.h. */
#include "lwpstack/base_address_table.h"

#define MIN_CAPACITY 32

struct address_slot {
    remote_addr address;
    const void *value; /* NULL in an empty slot */
};

/* The slot that has `address`, or else the empty one where it belongs. */
static struct address_slot *slot_for(const struct address_table *table, remote_addr address)
{
    /* Objects are aligned, so a multiplication spreads their addresses over all the slots. */
    size_t index = (address * UINT64_C(0x9e3779b97f4a7c15)) >> 32;
    for (;; index++) {
        struct address_slot *slot = &table->slots[index & (table->capacity - 1)];
        if (!slot->value || slot->address == address)
            return slot;
    }
}

const void *address_table_find(const struct address_table *table, remote_addr address)
{
    return table->capacity ? slot_for(table, address)->value : NULL;
}

static void grow(struct address_table *table, struct arena *arena)
{
    struct address_table old = *table;
    table->capacity = max_u64(2 * old.capacity, MIN_CAPACITY);
    table->slots = arena_alloc(arena, table->capacity * sizeof(*table->slots));
    for (size_t i = 0; i < old.capacity; i++) {
        if (old.slots[i].value)
            *slot_for(table, old.slots[i].address) = old.slots[i];
    }
}

void address_table_add(struct address_table *table, remote_addr address, const void *value,
                       struct arena *arena)
{
    if (2 * table->count >= table->capacity)
        grow(table, arena);
    *slot_for(table, address) = (struct address_slot){address, value};
    table->count++;
}
