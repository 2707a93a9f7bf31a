/* Adds a profile's time up by line of own code, and by what it was spent on. */
#include <stdlib.h>

#include "lwpstack/profile_costs.h"

static int compare_costs(const void *left, const void *right)
{
    const struct line_cost *a = left, *b = right;
    return compare_u64(a->frame->kind == FRAME_NOTE, b->frame->kind == FRAME_NOTE) ?: compare_u64((uint64_t)b->total, (uint64_t)a->total)
               ?: compare_u64(stack_table_frame_id(a->frame), stack_table_frame_id(b->frame));
}

static void add_row(struct line_cost *cost, const struct profile_row *row)
{
    cost->total += row->time;
    cost->times[row->kind] += row->time;
}

struct line_costs line_costs_build(const struct profile *profile, const struct view *view)
{
    struct line_costs costs = {
        .tree = call_tree_build(
            profile,
            &(struct call_tree_options){.view = *view, .own_lines = true, .without_tasks = true})};
    struct stack_table *table = &costs.tree.table;
    costs.lines.capacity = table->stacks.count;
    costs.lines.items = arena_alloc(&table->arena, table->stacks.count * sizeof *costs.lines.items);
    FOR_EACH (stack, &table->stacks)
        costs.lines.items[costs.lines.count++].frame = (*stack)->frame;
    FOR_EACH (row, &profile->rows) {
        const struct stack *line = costs.tree.rows[(*row)->index];
        if (!line)
            continue;
        add_row(&costs.lines.items[line->id - 1], *row);
        add_row(&costs.sum, *row);
    }
    LIST_SORT(&costs.lines, compare_costs);
    return costs;
}

void line_costs_clear(struct line_costs *costs)
{
    call_tree_clear(&costs->tree);
}
