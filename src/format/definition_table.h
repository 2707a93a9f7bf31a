/* Maps the IDs of one kind in a recording to what they stand for. lwpstack numbers them from 1, and
 * those are found by their position. A damaged file, or another program's, can have any. */
#ifndef LWPSTACK_FORMAT_DEFINITION_TABLE_H
#define LWPSTACK_FORMAT_DEFINITION_TABLE_H

#include "lwpstack/base_address_table.h"

/* A zeroed table is empty. */
struct definition_table {
    struct arena arena;
    LIST(void *) values;            /* in the order of their first definitions */
    size_t in_order;                /* so many of the first values have the IDs from 1 */
    struct address_table positions; /* of the other values, plus one, by ID */
};

/* Returns NULL for an ID that is not defined. */
void *definition_table_find(const struct definition_table *table, int64_t id);
/* Defines the ID, or defines it anew. `value` must not be NULL. */
void definition_table_set(struct definition_table *table, int64_t id, const void *value);
void definition_table_clear(struct definition_table *table);

#endif
