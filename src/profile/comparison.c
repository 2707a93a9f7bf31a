/* Compares the rates of two runs, for each line of own code, each function and each stack. */
#include <stdlib.h>

#include "frame_matching.h"
#include "rates.h"

struct compared_run {
    const struct profile *profile;
    struct batches batches;
    const struct stack **rows; /* each row's stack in the joint tree */
    /* For each stack ID of the joint tree, the run's time without and with the callees. */
    struct batched_time *self, *total;
};

static size_t id_of(const struct stack *stack)
{
    return stack ? stack->id : 0;
}

static void add_up(struct compared_run *run, const struct stack_table *table, bool of_tasks,
                   struct arena *arena)
{
    size_t size = (table->stacks.count + 1) * sizeof(struct batched_time);
    run->self = arena_alloc(arena, size);
    run->total = arena_alloc(arena, size);
    for (size_t i = 0; i < run->profile->rows.count; i++) {
        if (run->rows[i] && (run->profile->rows.items[i]->thread->task_kind != 0) == of_tasks)
            batched_time_add(&run->self[run->rows[i]->id], &run->batches.rows[i]);
    }
    for (size_t id = table->stacks.count; id > 0; id--) {
        batched_time_add(&run->total[id], &run->self[id]);
        batched_time_add(&run->total[id_of(table->stacks.items[id - 1]->caller)], &run->total[id]);
    }
}

/* Builds the new run's tree, adds the old run's stacks to it, and sets the `rows` of both. Only
 * the `table` and the `certainty` of the result cover both. */
static struct call_tree join_trees(struct compared_run *runs,
                                   const struct call_tree_options *options, struct arena *arena)
{
    struct call_tree old CLEANUP(call_tree_clear) = call_tree_build(runs[0].profile, options);
    struct call_tree tree = call_tree_build(runs[1].profile, options);
    size_t own_count = tree.table.stacks.count;
    const struct frame **frames =
        frames_match(&(struct matching_side){runs[0].profile, &old},
                     &(struct matching_side){runs[1].profile, &tree}, arena);
    const struct stack **stacks =
        arena_alloc(arena, (old.table.stacks.count + 1) * sizeof(struct stack *));
    FOR_EACH (stack, &old.table.stacks)
        stacks[(*stack)->id] = stack_table_push(&tree.table, stacks[id_of((*stack)->caller)],
                                                frames[stack_table_frame_id((*stack)->frame)]);
    uint8_t *certainty = arena_alloc(&tree.table.arena, tree.table.stacks.count + 1);
    for (size_t id = 1; id <= own_count; id++)
        certainty[id] = tree.certainty[id];
    for (size_t id = 1; id <= old.table.stacks.count; id++)
        certainty[stacks[id]->id] |= old.certainty[id];
    tree.certainty = certainty;
    runs[0].rows = arena_alloc(arena, runs[0].profile->rows.count * sizeof(struct stack *));
    for (size_t i = 0; i < runs[0].profile->rows.count; i++)
        runs[0].rows[i] = stacks[id_of(old.rows[i])];
    runs[1].rows = tree.rows;
    return tree;
}

static struct change change_of(const struct compared_run *runs, const struct frame *frame,
                               const struct batched_time *before, const struct batched_time *after)
{
    return change_between(frame, rate_of(&runs[0].batches, before, runs[0].profile->weight),
                          rate_of(&runs[1].batches, after, runs[1].profile->weight));
}

static int compare_changes(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    double excess = change_size(b) - change_size(a);
    return (excess > 0) - (excess < 0)
               ?: compare_u64(stack_table_frame_id(a->frame), stack_table_frame_id(b->frame));
}

static change_list find_line_changes(struct comparison *comparison, struct compared_run *runs,
                                     bool of_tasks, struct arena *scratch)
{
    change_list changes = {0};
    for (size_t i = 0; i < 2; i++)
        add_up(&runs[i], &comparison->lines.table, of_tasks, scratch);
    FOR_EACH (item, &comparison->lines.table.stacks) {
        const struct stack *line = *item;
        struct change change =
            change_of(runs, line->frame, &runs[0].self[line->id], &runs[1].self[line->id]);
        if (!of_tasks && change.noise > comparison->largest_noise)
            comparison->largest_noise = change.noise;
        if (change_is_real(&change))
            *LIST_PUSH(&comparison->arena, &changes) = change;
    }
    LIST_SORT(&changes, compare_changes);
    return changes;
}

static void compare_lines(struct comparison *comparison, struct compared_run *runs,
                          const struct view *view)
{
    SCOPED_ARENA(scratch);
    comparison->lines =
        join_trees(runs, &(struct call_tree_options){.view = *view, .own_lines = true}, &scratch);
    comparison->line_changes = find_line_changes(comparison, runs, false, &scratch);
    if (runs[0].profile->task_time && runs[1].profile->task_time)
        comparison->await_changes = find_line_changes(comparison, runs, true, &scratch);
}

struct function_times {
    struct batched_time own, total;
    size_t counted_for; /* the last stack that added to `total`, as a function can recur */
};

static struct function_times *add_up_functions(const struct compared_run *run,
                                               const struct stack_table *table, struct arena *arena)
{
    struct function_times *functions =
        arena_alloc(arena, (table->frames.count + 1) * sizeof(*functions));
    FOR_EACH (leaf, &table->stacks) {
        const struct batched_time *time = &run->self[(*leaf)->id];
        bool is_innermost = true;
        for (const struct stack *stack = *leaf; stack; stack = stack->caller) {
            struct function_times *function = &functions[stack_table_frame_id(stack->frame)];
            if (stack->frame->plumbing || function->counted_for == (*leaf)->id)
                continue;
            function->counted_for = (*leaf)->id;
            batched_time_add(&function->total, time);
            if (is_innermost)
                batched_time_add(&function->own, time);
            is_innermost = false;
        }
    }
    return functions;
}

/* A function whose own time has changed comes before the callers that only inherit the change. */
static int compare_function_changes(const void *left, const void *right)
{
    const struct function_change *a = left, *b = right;
    double excess = change_size(&b->total) + change_size(&b->own) - change_size(&a->total) -
                    change_size(&a->own);
    return (excess > 0) - (excess < 0) ?: compare_changes(&a->total, &b->total);
}

static void compare_functions(struct comparison *comparison, struct compared_run *runs,
                              const struct view *view)
{
    SCOPED_ARENA(scratch);
    comparison->functions = join_trees(
        runs, &(struct call_tree_options){.view = *view, .without_tasks = true}, &scratch);
    const struct stack_table *table = &comparison->functions.table;
    for (size_t i = 0; i < 2; i++)
        add_up(&runs[i], table, false, &scratch);
    comparison->stacks =
        arena_alloc(&comparison->arena, (table->stacks.count + 1) * sizeof(struct change));
    for (size_t id = 0; id <= table->stacks.count; id++)
        comparison->stacks[id] = change_of(runs, id ? table->stacks.items[id - 1]->frame : NULL,
                                           &runs[0].total[id], &runs[1].total[id]);
    const struct function_times *before = add_up_functions(&runs[0], table, &scratch);
    const struct function_times *after = add_up_functions(&runs[1], table, &scratch);
    FOR_EACH (frame, &table->frames) {
        size_t id = stack_table_frame_id(*frame);
        struct function_change change = {
            .total = change_of(runs, *frame, &before[id].total, &after[id].total),
            .own = change_of(runs, *frame, &before[id].own, &after[id].own)};
        if (change_is_real(&change.total) || change_is_real(&change.own))
            *LIST_PUSH(&comparison->arena, &comparison->function_changes) = change;
    }
    LIST_SORT(&comparison->function_changes, compare_function_changes);
}

struct comparison comparison_build(const struct profile *before, const struct profile *after,
                                   const struct view *view)
{
    SCOPED_ARENA(scratch);
    struct comparison comparison = {0};
    struct compared_run runs[] = {{.profile = before, .batches = batches_of(before, &scratch)},
                                  {.profile = after, .batches = batches_of(after, &scratch)}};
    compare_lines(&comparison, runs, view);
    compare_functions(&comparison, runs, view);
    return comparison;
}

void comparison_clear(struct comparison *comparison)
{
    call_tree_clear(&comparison->lines);
    call_tree_clear(&comparison->functions);
    arena_clear(&comparison->arena);
}
