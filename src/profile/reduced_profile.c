/* Makes a profile of bounded size from one of any size. See struct reduced_profile. */
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

#include "accounting.h"
#include "lwpstack/profile_costs.h"

#define MAX_STACKS 40000
#define MIN_STACKS 2500
#define MAX_ROWS 60000
#define MAX_CELLS 750000
#define MAX_GROUPS 1024
/* Detail is given up rather than have fewer buckets than this. */
#define WANTED_BUCKETS 70

struct reduced_key {
    size_t thread;
    const struct stack *stack;
    const struct frame *own, *foreign;
    enum time_kind kind;
    bool is_idle, is_runnable, holds_gil, in_gc, native_truncated, python_truncated, rare;
};

struct reduced_row {
    struct reduced_key key;
    const struct profile_row *first; /* one of the original rows */
    size_t index;
    UT_hash_handle hh;
};

struct reducer {
    const struct profile *from;
    struct reduced_profile *reduced;
    struct arena *arena;
    struct stack_table coarse;
    const struct stack **stacks;     /* by the position of a row in `all_rows` */
    int64_t *stack_times;            /* by the ID of a coarse stack, with its callees */
    LIST(struct reduced_cell) cells; /* in order of time */

    /* The present attempt. */
    struct arena attempt;
    struct reduced_row *index;
    LIST(struct reduced_row *) rows;
    uint32_t *row_numbers; /* by the position of a row in `all_rows` */
};

static int compare_threads(const void *left, const void *right)
{
    const struct profile_thread *a = *(struct profile_thread *const *)left;
    const struct profile_thread *b = *(struct profile_thread *const *)right;
    return compare_u64(b->role.has_rank, a->role.has_rank)
               ?: compare_u64((uint64_t)a->role.rank, (uint64_t)b->role.rank)
               ?: strcmp(a->host, b->host) ?: compare_u64((uint64_t)a->pid, (uint64_t)b->pid);
}

static void find_groups(const struct profile *profile, struct reduced_profile *reduced)
{
    struct arena *arena = &reduced->profile.arena;
    LIST(struct profile_thread *) threads = {0};
    FOR_EACH (thread, &profile->threads)
        *LIST_PUSH(arena, &threads) = *thread;
    LIST_SORT(&threads, compare_threads);
    enum grouping by = threads.count && threads.items[0]->role.has_rank ? BY_RANK : BY_PROCESS;
    reduced->thread_groups = arena_alloc(arena, threads.count * sizeof(size_t));
    text_list *groups = &reduced->groups;
    FOR_EACH (thread, &threads) {
        const char *label = profile_process_label(profile, *thread, by, arena) ?: "no rank";
        if (groups->count >= MAX_GROUPS)
            label = text_equal(label, groups->items[MAX_GROUPS - 1]) ? label : "all others";
        if (!groups->count || !text_equal(label, groups->items[groups->count - 1]))
            *LIST_PUSH(arena, groups) = label;
        reduced->thread_groups[(*thread)->index] = groups->count - 1;
    }
}

static const struct frame *coarse_frame(struct stack_copier *copier, const struct frame *frame)
{
    return frame ? copier->frames.items[stack_table_frame_id(frame)] : NULL;
}

static void make_coarse(struct reducer *reducer, struct stack_copier *copier)
{
    const profile_row_list *rows = &reducer->from->all_rows;
    reducer->stacks = arena_alloc(reducer->arena, rows->count * sizeof(struct stack *));
    for (size_t i = 0; i < rows->count; i++)
        reducer->stacks[i] = stack_copy(copier, rows->items[i]->stack);
    size_t count = reducer->coarse.stacks.count + 1;
    int64_t *times = arena_alloc(reducer->arena, count * sizeof(*times));
    for (size_t i = 0; i < rows->count; i++) {
        const struct profile_row *row = rows->items[i];
        times[reducer->stacks[i] ? reducer->stacks[i]->id : 0] +=
            row->times[MODE_WALL] + row->times[MODE_CPU];
    }
    for (size_t id = count - 1; id > 0; id--) {
        const struct stack *caller = reducer->coarse.stacks.items[id - 1]->caller;
        times[caller ? caller->id : 0] += times[id];
    }
    reducer->stack_times = times;
}

static int compare_cells(const void *left, const void *right)
{
    const struct reduced_cell *a = left, *b = right;
    return compare_u64(a->bucket, b->bucket) ?: compare_u64(a->row, b->row);
}

/* A profile without a timeline gets a single bucket. */
static void list_cells(struct reducer *reducer)
{
    const struct profile *from = reducer->from;
    size_t count = from->timeline ? from->timeline->cell_count : from->all_rows.count;
    reducer->cells.items = arena_reserve(reducer->arena, count * sizeof(struct reduced_cell));
    for (size_t i = 0; i < count; i++) {
        struct timeline_cell cell = from->timeline
                                        ? from->timeline->cells[i]
                                        : (struct timeline_cell){.row = from->all_rows.items[i]};
        if (!from->timeline) {
            cell.wall = (float)cell.row->times[MODE_WALL];
            cell.cpu = (float)cell.row->times[MODE_CPU];
        }
        if (cell.row->thread->is_selected)
            reducer->cells.items[reducer->cells.count++] = (struct reduced_cell){
                (uint32_t)cell.row->position, cell.bucket, cell.wall, cell.cpu};
    }
    LIST_SORT(&reducer->cells, compare_cells);
}

static struct reduced_key key_of(const struct reducer *reducer, struct stack_copier *copier,
                                 const struct profile_row *row, const bool *kept)
{
    struct reduced_key key;
    memset(&key, 0, sizeof(key));
    key.thread = row->thread->index;
    if (reducer->reduced->merges_threads)
        key.thread = reducer->reduced->thread_groups[key.thread];
    for (key.stack = reducer->stacks[row->position]; key.stack && !kept[key.stack->id];) {
        key.stack = key.stack->caller;
        key.rare = true;
    }
    key.own = coarse_frame(copier, row->own_frame);
    key.foreign = key.own ?: coarse_frame(copier, row->foreign_frame);
    key.kind = row->kind;
    key.is_idle = row->is_idle;
    key.is_runnable = row->flags.state == 'R';
    key.holds_gil = row->flags.holds_gil;
    key.in_gc = row->flags.in_gc;
    key.native_truncated = row->flags.native_truncated;
    key.python_truncated = row->flags.python_truncated;
    return key;
}

static void merge_rows(struct reducer *reducer, struct stack_copier *copier, size_t stack_limit)
{
    HASH_CLEAR(hh, reducer->index);
    arena_clear(&reducer->attempt);
    reducer->rows = (typeof(reducer->rows)){0};
    const profile_row_list *rows = &reducer->from->all_rows;
    const bool *kept = choose_largest(reducer->stack_times, reducer->coarse.stacks.count + 1,
                                      stack_limit, &reducer->attempt);
    reducer->row_numbers = arena_reserve(&reducer->attempt, rows->count * sizeof(uint32_t));
    FOR_EACH (row, rows) {
        struct reduced_key key = key_of(reducer, copier, *row, kept);
        struct reduced_row *merged;
        HASH_FIND(hh, reducer->index, &key, sizeof(key), merged);
        if (!merged) {
            merged = arena_alloc(&reducer->attempt, sizeof(*merged));
            memcpy(&merged->key, &key, sizeof(key));
            merged->first = *row;
            merged->index = reducer->rows.count;
            HASH_ADD(hh, reducer->index, key, sizeof(key), merged);
            *LIST_PUSH(&reducer->attempt, &reducer->rows) = merged;
        }
        reducer->row_numbers[(*row)->position] = (uint32_t)merged->index;
    }
}

static size_t count_cells(const struct reducer *reducer, unsigned shift)
{
    SCOPED_ARENA(scratch);
    uint32_t *seen_in = arena_alloc(&scratch, reducer->rows.count * sizeof(*seen_in));
    size_t count = 0;
    FOR_EACH (cell, &reducer->cells) {
        uint32_t *seen = &seen_in[reducer->row_numbers[cell->row]],
                 mark = (cell->bucket >> shift) + 1;
        count += *seen != mark;
        *seen = mark;
    }
    return count;
}

/* Sets the least shift at which the cells fit, and returns false if that leaves too few buckets. */
static bool choose_shift(struct reducer *reducer)
{
    size_t buckets = reducer->from->timeline ? reducer->from->timeline->bucket_count : 1;
    unsigned *shift = &reducer->reduced->shift;
    for (*shift = 0; buckets >> *shift && count_cells(reducer, *shift) > MAX_CELLS;)
        ++*shift;
    return !*shift || buckets >> *shift >= WANTED_BUCKETS;
}

static const struct frame *copy_frame(struct profile *to, const struct frame *frame)
{
    return frame ? stack_table_intern_frame(&to->stacks, frame) : NULL;
}

static void add_rows(const struct reducer *reducer)
{
    struct profile *to = &reducer->reduced->profile;
    struct stack_copier copier CLEANUP(stack_copier_clear) = {.to = &to->stacks};
    FOR_EACH (item, &reducer->rows) {
        const struct reduced_key *key = &(*item)->key;
        const struct profile_row *first = (*item)->first;
        struct profile_thread *thread = arena_alloc(&to->arena, sizeof(*thread));
        *thread =
            (struct profile_thread){.index = key->thread, .task_kind = first->thread->task_kind};
        struct profile_row *row = arena_reserve(&to->arena, sizeof(*row));
        *row = (struct profile_row){.thread = thread,
                                    .stack = stack_copy(&copier, key->stack),
                                    .flags = first->flags,
                                    .index = to->rows.count,
                                    .kind = key->kind,
                                    .is_idle = key->is_idle,
                                    .own_frame = copy_frame(to, key->own),
                                    .foreign_frame = copy_frame(to, key->foreign)};
        if (key->rare)
            row->stack = stack_table_note(&to->stacks, row->stack, "[rare calls]");
        *LIST_PUSH(&to->arena, &to->rows) = row;
    }
    to->has_own_code = reducer->from->has_own_code;
}

static void add_cells(struct reducer *reducer)
{
    struct reduced_profile *reduced = reducer->reduced;
    FOR_EACH (cell, &reducer->cells) {
        cell->row = reducer->row_numbers[cell->row];
        cell->bucket >>= reduced->shift;
    }
    LIST_SORT(&reducer->cells, compare_cells);
    struct reduced_cell *last = NULL;
    FOR_EACH (cell, &reducer->cells) {
        if (!last || compare_cells(last, cell)) {
            last = LIST_PUSH(&reduced->profile.arena, &reduced->cells);
            *last = *cell;
        } else {
            last->wall += cell->wall;
            last->cpu += cell->cpu;
        }
    }
}

struct reduced_profile reduced_profile_build(const struct profile *profile)
{
    SCOPED_ARENA(arena);
    struct reduced_profile reduced = {0};
    struct reducer reducer = {.from = profile, .reduced = &reduced, .arena = &arena};
    struct stack_copier copier CLEANUP(stack_copier_clear) = {.to = &reducer.coarse,
                                                              .coarse = true};
    find_groups(profile, &reduced);
    make_coarse(&reducer, &copier);
    list_cells(&reducer);
    for (size_t limit = MAX_STACKS;; reduced.merges_threads = true) {
        merge_rows(&reducer, &copier, limit);
        bool fits = choose_shift(&reducer) && reducer.rows.count <= MAX_ROWS;
        if (fits || limit <= MIN_STACKS)
            break;
        limit /= reduced.merges_threads ? 2 : 1;
    }
    add_rows(&reducer);
    add_cells(&reducer);
    HASH_CLEAR(hh, reducer.index);
    arena_clear(&reducer.attempt);
    stack_table_clear(&reducer.coarse);
    return reduced;
}

void reduced_profile_clear(struct reduced_profile *reduced)
{
    profile_clear(&reduced->profile);
}
