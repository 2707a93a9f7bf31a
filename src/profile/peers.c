/* Compares each rank or process of a profile with the median of its peers, line by line. */
#include <stdlib.h>
#include <string.h>

#include "rates.h"

/* Only the lines with the most time are compared. */
#define MAX_LINES 300
/* Stands for the time in collectives among the lines. */
#define COLLECTIVES MAX_LINES

struct peer_times {
    int64_t lifetime; /* that of its longest-lived thread */
    struct batched_time lines[MAX_LINES + 1];
};

struct ranked_line {
    const struct stack *stack;
    int64_t time;
};

struct peer_builder {
    const struct profile *profile;
    struct peers *peers;
    struct arena *scratch;
    struct batches batches;
    LIST(struct peer_times *) times; /* in the order of the peers */
    LIST(struct ranked_line) lines;
};

static int compare_by_rank(const struct profile_thread *a, const struct profile_thread *b)
{
    return compare_u64((uint64_t)a->role.rank, (uint64_t)b->role.rank);
}

static int compare_by_process(const struct profile_thread *a, const struct profile_thread *b)
{
    return strcmp(a->host, b->host) ?: compare_u64((uint64_t)a->pid, (uint64_t)b->pid);
}

static int compare_rows(const void *left, const void *right, void *by)
{
    const struct profile_thread *a = (*(struct profile_row *const *)left)->thread;
    const struct profile_thread *b = (*(struct profile_row *const *)right)->thread;
    return *(enum grouping *)by == BY_RANK ? compare_by_rank(a, b) : compare_by_process(a, b);
}

static int compare_lines(const void *left, const void *right)
{
    const struct ranked_line *a = left, *b = right;
    return compare_u64((uint64_t)b->time, (uint64_t)a->time)
               ?: compare_u64(a->stack->id, b->stack->id);
}

/* Returns, for each stack ID of the tree of lines, its index among the compared ones. */
static const size_t *choose_lines(struct peer_builder *builder)
{
    const struct call_tree *tree = &builder->peers->lines;
    size_t *indexes =
        arena_alloc(builder->scratch, (tree->table.stacks.count + 1) * sizeof(size_t));
    FOR_EACH (stack, &tree->table.stacks)
        *LIST_PUSH(builder->scratch, &builder->lines) =
            (struct ranked_line){*stack, tree->total[(*stack)->id]};
    LIST_SORT(&builder->lines, compare_lines);
    FOR_EACH (line, &builder->lines)
        indexes[line->stack->id] = (size_t)(line - builder->lines.items);
    builder->lines.count = min_u64(builder->lines.count, MAX_LINES);
    return indexes;
}

static void add_rows(struct peer_builder *builder, enum grouping by)
{
    struct peers *peers = builder->peers;
    const size_t *indexes = choose_lines(builder);
    profile_row_list rows = {0};
    FOR_EACH (row, &builder->profile->all_rows) {
        if (!(*row)->thread->task_kind && (by != BY_RANK || (*row)->thread->role.has_rank))
            *LIST_PUSH(builder->scratch, &rows) = *row;
    }
    if (rows.count)
        qsort_r(rows.items, rows.count, sizeof(struct profile_row *), compare_rows, &by);
    struct peer *peer = NULL;
    struct peer_times *times = NULL;
    FOR_EACH (item, &rows) {
        const struct profile_row *row = *item;
        if (!peer || compare_rows(item - 1, item, &by)) {
            peer = LIST_PUSH(&peers->arena, &peers->all);
            peer->label = profile_process_label(builder->profile, row->thread, by, &peers->arena);
            times = arena_alloc(builder->scratch, sizeof(*times));
            *LIST_PUSH(builder->scratch, &builder->times) = times;
        }
        times->lifetime = max_i64(times->lifetime, row->thread->times[MODE_WALL]);
        if (!row->time)
            continue;
        size_t line = indexes[peers->lines.rows[row->index]->id];
        peer->rates[row->kind] += (double)row->time;
        if (line < MAX_LINES)
            batched_time_add(&times->lines[line], &builder->batches.rows[row->index]);
        if (row->kind == TIME_RANKS)
            batched_time_add(&times->lines[COLLECTIVES], &builder->batches.rows[row->index]);
    }
    for (size_t i = 0; i < builder->times.count; i++) {
        for (size_t kind = 0; kind < TIME_KINDS; kind++)
            peers->all.items[i].rates[kind] /=
                (double)max_i64(builder->times.items[i]->lifetime, 1);
    }
}

struct peer_rate {
    struct peer *peer;
    struct rate rate;
};

static int compare_rates(const void *left, const void *right)
{
    double excess =
        ((const struct peer_rate *)left)->rate.mean - ((const struct peer_rate *)right)->rate.mean;
    return (excess > 0) - (excess < 0);
}

/* Returns the position of the median of the others. Of two in the middle, it is the nearer one, so
 * that one outlier among three does not make the other two stand out. */
static size_t median_of_others(size_t position, size_t count)
{
    size_t middle = count / 2;
    if (count % 2 == 0)
        return position < middle ? middle : middle - 1;
    return position == middle ? position : middle;
}

static void compare_line(struct peer_builder *builder, size_t line, struct peer_rate *sorted)
{
    struct peers *peers = builder->peers;
    size_t count = builder->times.count;
    for (size_t i = 0; i < count; i++) {
        const struct peer_times *times = builder->times.items[i];
        sorted[i] = (struct peer_rate){
            &peers->all.items[i], rate_of(&builder->batches, &times->lines[line], times->lifetime)};
    }
    qsort(sorted, count, sizeof(*sorted), compare_rates);
    for (size_t i = 0; i < count; i++) {
        const struct frame *frame =
            line == COLLECTIVES ? NULL : builder->lines.items[line].stack->frame;
        struct change change =
            change_between(frame, sorted[median_of_others(i, count)].rate, sorted[i].rate);
        if (!frame)
            sorted[i].peer->collectives = change;
        else if (change_is_real(&change))
            *LIST_PUSH(&peers->arena, &sorted[i].peer->differences) = change;
    }
}

static int compare_differences(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    bool a_is_excess = a->after > a->before, b_is_excess = b->after > b->before;
    double excess = change_size(b) - change_size(a);
    return compare_u64(b_is_excess, a_is_excess) ?: (excess > 0) - (excess < 0);
}

static int compare_outliers(const void *left, const void *right)
{
    const struct peer *a = *(const struct peer *const *)left,
                      *b = *(const struct peer *const *)right;
    double excess = change_size(b->differences.items) - change_size(a->differences.items);
    return compare_u64(b->is_straggler, a->is_straggler) ?: (excess > 0) - (excess < 0)
               ?: compare_u64((uintptr_t)a, (uintptr_t)b);
}

static void find_outliers(struct peers *peers)
{
    FOR_EACH (peer, &peers->all) {
        LIST_SORT(&peer->differences, compare_differences);
        peer->is_straggler = peer->differences.count && change_is_real(&peer->collectives) &&
                             peer->collectives.after < peer->collectives.before / 2;
        if (peer->differences.count)
            *LIST_PUSH(&peers->arena, &peers->outliers) = peer;
    }
    LIST_SORT(&peers->outliers, compare_outliers);
    /* Of two peers, each differs from the other in the same way. */
    if (peers->all.count == 2)
        peers->outliers.count = min_u64(peers->outliers.count, 1);
}

struct peers peers_build(const struct profile *profile, enum grouping by, const struct view *view)
{
    SCOPED_ARENA(scratch);
    struct peers peers = {
        .lines = call_tree_build(
            profile,
            &(struct call_tree_options){.view = *view, .own_lines = true, .without_tasks = true})};
    struct peer_builder builder = {.profile = profile,
                                   .peers = &peers,
                                   .scratch = &scratch,
                                   .batches = batches_of(profile, &scratch)};
    add_rows(&builder, by);
    if (builder.times.count < 2)
        return peers;
    struct peer_rate *sorted = arena_reserve(&scratch, builder.times.count * sizeof(*sorted));
    for (size_t line = 0; line < builder.lines.count; line++)
        compare_line(&builder, line, sorted);
    compare_line(&builder, COLLECTIVES, sorted);
    find_outliers(&peers);
    return peers;
}

void peers_clear(struct peers *peers)
{
    call_tree_clear(&peers->lines);
    arena_clear(&peers->arena);
}
