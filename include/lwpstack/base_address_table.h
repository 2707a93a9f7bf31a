/* A hash table whose keys are addresses in the target. All of its memory is in an arena, so it is
 * emptied by setting it to zero, which is safe even after that arena has been cleared. */
#ifndef LWPSTACK_BASE_ADDRESS_TABLE_H
#define LWPSTACK_BASE_ADDRESS_TABLE_H

#include "lwpstack/base.h"

struct address_table {
    struct address_slot *slots;
    size_t count, capacity; /* the capacity is 0 or a power of two */
};

/* Returns NULL if the table does not have `address`. */
const void *address_table_find(const struct address_table *table, remote_addr address);
/* The table must not have `address` yet, and `value` must not be NULL. */
void address_table_add(struct address_table *table, remote_addr address, const void *value,
                       struct arena *arena);

#endif
