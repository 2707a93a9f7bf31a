/* See definition_table.h. */
#include "definition_table.h"

/* Returns one more than the index of the ID's value, or 0. */
static size_t position_of(const struct definition_table *table, int64_t id)
{
    if (id > 0 && (uint64_t)id <= table->in_order)
        return (size_t)id;
    return (uintptr_t)address_table_find(&table->positions, (uint64_t)id);
}

void *definition_table_find(const struct definition_table *table, int64_t id)
{
    size_t position = position_of(table, id);
    return position ? table->values.items[position - 1] : NULL;
}

void definition_table_set(struct definition_table *table, int64_t id, const void *value)
{
    size_t position = position_of(table, id);
    if (position) {
        table->values.items[position - 1] = (void *)value;
        return;
    }
    *LIST_PUSH(&table->arena, &table->values) = (void *)value;
    position = table->values.count;
    if ((uint64_t)id == position && table->in_order + 1 == position)
        table->in_order++;
    else
        address_table_add(&table->positions, (uint64_t)id, (void *)position, &table->arena);
}

void definition_table_clear(struct definition_table *table)
{
    arena_clear(&table->arena);
    *table = (struct definition_table){0};
}
