/* Compares each rank or process of a profile with the median of its peers, line by line. */
#include <stdlib.h>
#include <string.h>

#include "rates.h"

/* Only the lines with the most time are compared. */
#define MAX_LINES 300
/* Stands for the time in collectives among the lines. */
#define COLLECTIVES MAX_LINES

struct peer_times {
    const struct profile_thread *thread; /* its first */
    int64_t lifetime;                    /* the time in which it had a thread */
    int64_t end;                         /* the profile's weight at the end of that, so far */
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

static int compare_peers(const struct profile_thread *a, const struct profile_thread *b,
                         enum grouping by)
{
    return by == BY_RANK ? compare_by_rank(a, b) : compare_by_process(a, b);
}

static int compare_rows(const void *left, const void *right, void *by)
{
    const struct profile_thread *a = (*(struct profile_row *const *)left)->thread;
    const struct profile_thread *b = (*(struct profile_row *const *)right)->thread;
    return compare_peers(a, b, *(enum grouping *)by)
               ?: compare_u64((uint64_t)a->first_weight, (uint64_t)b->first_weight);
}

/* The threads must come in order of their start. */
static void extend_lifetime(struct peer_times *times, const struct profile_thread *thread)
{
    int64_t end = thread->first_weight + thread->times[MODE_WALL];
    times->lifetime += max_i64(end - max_i64(times->end, thread->first_weight), 0);
    times->end = max_i64(times->end, end);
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
        if (!peer || compare_peers(times->thread, row->thread, by)) {
            peer = LIST_PUSH(&peers->arena, &peers->all);
            peer->label = profile_process_label(builder->profile, row->thread, by, &peers->arena);
            times = arena_alloc(builder->scratch, sizeof(*times));
            times->thread = row->thread;
            *LIST_PUSH(builder->scratch, &builder->times) = times;
        }
        extend_lifetime(times, row->thread);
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

static int compare_with_times(const void *thread, const void *times)
{
    return compare_by_process(thread, (*(struct peer_times *const *)times)->thread);
}

static void find_parents(struct peer_builder *builder)
{
    for (size_t i = 0; i < builder->times.count; i++) {
        const struct profile_thread *thread = builder->times.items[i]->thread;
        struct profile_thread parent = {.host = thread->host, .pid = thread->ppid};
        if (bsearch(&parent, builder->times.items, builder->times.count,
                    sizeof(struct peer_times *), compare_with_times))
            builder->peers->all.items[i].parent = thread->ppid;
    }
}

struct peer_rate {
    struct peer *peer;
    const struct peer_times *times;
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

static void compare_line(struct peer_builder *builder, size_t line, struct peer_rate *sorted,
                         size_t count)
{
    struct peers *peers = builder->peers;
    for (size_t i = 0; i < count; i++) {
        const struct peer_times *times = sorted[i].times;
        sorted[i].rate = rate_of(&builder->batches, &times->lines[line], times->lifetime);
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
    const struct change *x = a->differences.items, *y = b->differences.items;
    double excess = (y->after - y->before) - (x->after - x->before);
    return compare_u64(b->is_straggler, a->is_straggler) ?: (excess > 0) - (excess < 0)
               ?: compare_u64((uintptr_t)a, (uintptr_t)b);
}

static void compare_siblings(struct peer_builder *builder, struct peer_rate *siblings, size_t count)
{
    struct peers *peers = builder->peers;
    peers->has_siblings = true;
    for (size_t line = 0; line < builder->lines.count; line++)
        compare_line(builder, line, siblings, count);
    compare_line(builder, COLLECTIVES, siblings, count);
    size_t first = peers->outliers.count;
    for (size_t i = 0; i < count; i++) {
        struct peer *peer = siblings[i].peer;
        LIST_SORT(&peer->differences, compare_differences);
        peer->is_straggler = peer->differences.count && change_is_real(&peer->collectives) &&
                             peer->collectives.after < peer->collectives.before / 2;
        if (peer->differences.count)
            *LIST_PUSH(&peers->arena, &peers->outliers) = peer;
    }
    /* Of two peers, each differs from the other in the same way. */
    if (count == 2 && peers->outliers.count == first + 2) {
        qsort(&peers->outliers.items[first], 2, sizeof(struct peer *), compare_outliers);
        peers->outliers.count--;
    }
}

static int compare_parents(const void *left, const void *right)
{
    return compare_u64((uint64_t)((const struct peer_rate *)left)->peer->parent,
                       (uint64_t)((const struct peer_rate *)right)->peer->parent);
}

static void find_outliers(struct peer_builder *builder)
{
    LIST(struct peer_rate) all = {0};
    for (size_t i = 0; i < builder->times.count; i++)
        *LIST_PUSH(builder->scratch, &all) = (struct peer_rate){
            .peer = &builder->peers->all.items[i], .times = builder->times.items[i]};
    LIST_SORT(&all, compare_parents);
    for (size_t first = 0, end = 0; first < all.count; first = end) {
        while (end < all.count && !compare_parents(&all.items[first], &all.items[end]))
            end++;
        if (end - first > 1)
            compare_siblings(builder, &all.items[first], end - first);
    }
    LIST_SORT(&builder->peers->outliers, compare_outliers);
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
    if (by == BY_PROCESS)
        find_parents(&builder);
    find_outliers(&builder);
    return peers;
}

void peers_clear(struct peers *peers)
{
    call_tree_clear(&peers->lines);
    arena_clear(&peers->arena);
}
