#include "thread_page.h"

#include <stdlib.h>
#include <string.h>

#include "job_status.h"

/* From this width on, the stack is beside the list and not below it. */
#define SIDE_BY_SIDE 160
#define LEAST_HEIGHT_FOR_BOTH 8
#define LEAST_HEIGHT_TO_FOLD 5

typedef LIST(const struct thread_stats *) activity_refs;

static int compare_pointers(const void *a, const void *b)
{
    return compare_u64((uintptr_t)a, (uintptr_t)b);
}

static int by_birth(const void *left, const void *right)
{
    return compare_pointers(*(void *const *)left, *(void *const *)right);
}

static int by_stack(const void *left, const void *right)
{
    const struct thread_track *a = &(*(const struct thread_stats *const *)left)->track;
    const struct thread_track *b = &(*(const struct thread_stats *const *)right)->track;
    return compare_u64(a->program->id, b->program->id)
               ?: compare_pointers(a->sample.stack, b->sample.stack) ?: by_birth(left, right);
}

static bool stack_matches(const struct stack *stack, const struct view *view, const char *filter)
{
    for (; stack; stack = stack->caller) {
        const struct frame *frame = stack->frame;
        if (view_shows(view, frame) && filter_matches_frame(filter, frame, view))
            return true;
    }
    return false;
}

static bool track_matches(const struct thread_track *track, const char *filter)
{
    char *end;
    long id = strtol(filter, &end, 10);
    return (!*end && (id == track->tid || id == track->program->process.pid)) ||
           filter_matches(filter, track->name) || filter_matches(filter, track->syscall) ||
           (track->wait && (filter_matches(filter, wait_kind_name(track->wait->kind)) ||
                            filter_matches(filter, track->wait->object)));
}

/* Those with the same stack come together, so that what follows from a stack is done once. */
static activity_refs choose_threads(const struct thread_table *thread_table,
                                    const struct view *view, const char *filter,
                                    struct arena *arena)
{
    activity_refs all = {0}, chosen = {0};
    FOR_EACH (thread, &thread_table->threads)
        *LIST_PUSH(arena, &all) = thread;
    LIST_SORT(&all, by_stack);
    const struct stack *known = NULL;
    bool matches = false;
    FOR_EACH (thread, &all) {
        const struct thread_track *track = &(*thread)->track;
        if (*filter && track->sample.stack != known)
            matches = stack_matches(known = track->sample.stack, view, filter);
        if (!*filter || matches || track_matches(track, filter))
            *LIST_PUSH(arena, &chosen) = *thread;
    }
    return chosen;
}

/* Only one of the threads with the very same sample is put through the dump's grouping. */
static void add_groups(struct thread_page *list, const struct thread_stats **threads, size_t count,
                       const struct view *view)
{
    SCOPED_ARENA(scratch);
    thread_list samples = {0};
    size_t *starts = arena_reserve(&scratch, (count + 1) * sizeof(*starts));
    for (size_t i = 0; i < count; i++) {
        if (i && sample_equal(&threads[i]->track.sample, &threads[i - 1]->track.sample))
            continue;
        starts[samples.count] = i;
        *LIST_PUSH(&scratch, &samples) = track_thread(&threads[i]->track, &scratch);
    }
    starts[samples.count] = count;
    thread_ref_list members = {0};
    thread_refs_add(&members, NULL, &samples, &scratch);
    thread_group_list groups = group_threads(&members, view, true, &scratch);
    FOR_EACH (group, &groups) {
        struct thread_row *row = LIST_PUSH(&list->arena, &list->rows);
        FOR_EACH (member, &group->members) {
            const size_t *start = &starts[member->thread - samples.items];
            for (size_t i = start[0]; i < start[1]; i++)
                *LIST_PUSH(&list->arena, &row->members) = threads[i];
        }
        LIST_SORT(&row->members, by_birth);
    }
}

static void add_rows(struct thread_page *list, const activity_refs *threads,
                     const struct format_options *options)
{
    for (size_t first = 0, end; first < threads->count; first = end) {
        const struct thread_stats **thread = &threads->items[first];
        for (end = first + 1; options->group && end < threads->count &&
                              threads->items[end]->track.program == (*thread)->track.program;)
            end++;
        if (options->group)
            add_groups(list, thread, end - first, &options->view);
        else
            *LIST_PUSH(&list->arena, &list->rows) = (struct thread_row){.members = {thread, 1, 1}};
    }
}

static void sum_up(struct thread_page *list, struct thread_row *row, const struct view *view)
{
    const struct thread_track *first = &row->members.items[0]->track;
    size_t shared = strlen(first->name);
    const struct wait *wait = first->wait;
    const char *words = wait ? wait_text_brief(wait, &list->arena) : NULL;
    bool names_differ = false, same_kind = true, same_words = true;
    *row = (struct thread_row){row->members, row->members.items[0], first->name, first->syscall,
                               .cpu = -1};
    FOR_EACH (member, &row->members) {
        const struct thread_stats *thread = *member;
        names_differ |= thread->track.name != first->name;
        while (shared && strncmp(first->name, thread->track.name, shared) != 0)
            shared = text_whole_length(first->name, shared - 1);
        if (!text_equal(thread->track.syscall, first->syscall))
            row->call = "various";
        same_kind &= wait && thread->track.wait && thread->track.wait->kind == wait->kind;
        same_words = same_words && same_kind &&
                     text_equal(wait_text_brief(thread->track.wait, &list->arena), words);
        if (thread->cpu >= 0)
            row->cpu = thread->cpu + (row->cpu < 0 ? 0 : row->cpu);
        row->gil += thread->gil;
        int64_t since = telling_since(thread, view);
        row->since = since > row->since ? since : row->since;
    }
    if (same_kind)
        row->wait = same_words
                        ? words
                        : wait_text_brief(&(struct wait){.kind = wait->kind, .syscall = row->call},
                                          &list->arena);
    if (names_differ)
        row->name = arena_printf(&list->arena, "%.*s*", (int)shared, first->name);
}

static uint64_t percent(double share)
{
    return share < 0 ? 0 : (uint64_t)(share * 100 + 0.5);
}

static int compare_by(enum thread_order order, const struct thread_row *a,
                      const struct thread_row *b)
{
    switch (order) {
    case THREADS_BY_CPU:
        return compare_u64(percent(b->cpu), percent(a->cpu))
                   ?: compare_u64(percent(b->gil), percent(a->gil))
                   ?: compare_u64(a->members.count, b->members.count);
    case THREADS_BY_GIL:
        return compare_u64(percent(b->gil), percent(a->gil));
    case THREADS_BY_STAY:
        return compare_u64((uint64_t)a->since, (uint64_t)b->since);
    case THREADS_BY_NAME:
        return strverscmp(a->name, b->name);
    default:
        return compare_u64((uint64_t)a->face->track.tid, (uint64_t)b->face->track.tid);
    }
}

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct sorting *sorting = context;
    const struct thread_row *a = left, *b = right;
    return (compare_by(sorting->order, a, b) ?: compare_pointers(a->face, b->face)) *
           (sorting->reversed ? -1 : 1);
}

static void fit(struct thread_page *list)
{
    /* The innermost frames and the most telling one both show, until the user scrolls. */
    size_t height = (size_t)list->pane.height;
    bool below = list->telling_line >= height && list->telling_line < list->stack.count;
    list->fold_at = height / 2;
    list->folded = below && height >= LEAST_HEIGHT_TO_FOLD && !list->expanded && !list->scrolled
                       ? list->telling_line + 1 - height
                       : 0;
    list->top = scroll_to(list->top, list->at, list->rows.count, list->area.height);
    list->stack_top = scroll_within(list->stack_top, 0, list->stack.count, list->pane.height);
}

size_t thread_page_depth(const struct thread_page *list, const struct frame *frame)
{
    return list->thread.frames.count - (size_t)(frame - list->thread.frames.items);
}

static void select_row(struct thread_page *list, size_t at, const struct view *view)
{
    arena_reuse(&list->stack_arena);
    list->at = step_within(at, 0, list->rows.count);
    list->stack = (stack_line_list){0};
    if (list->rows.count) {
        const struct thread_track *track = &list->rows.items[list->at].face->track;
        list->scrolled &= track->id == list->selected;
        list->stack_top = list->scrolled ? list->stack_top : 0;
        list->selected = track->id;
        list->thread = track_thread(track, &list->stack_arena);
        list->stack = stack_lines_of_thread(&list->thread, view, &list->stack_arena);
        const struct stack *telling = telling_frame(track->sample.stack, view);
        list->telling_line = 0;
        FOR_EACH (line, &list->stack) {
            if (telling && line->frame && thread_page_depth(list, line->frame) == telling->depth)
                list->telling_line = (size_t)(line - list->stack.items);
        }
    }
    fit(list);
}

void thread_page_fill(struct thread_page *list, const struct thread_table *thread_table,
                      const struct format_options *options, const char *filter)
{
    arena_reuse(&list->arena);
    list->rows = (typeof(list->rows)){0};
    activity_refs threads = choose_threads(thread_table, &options->view, filter, &list->arena);
    add_rows(list, &threads, options);
    FOR_EACH (row, &list->rows)
        sum_up(list, row, &options->view);
    if (list->rows.count)
        qsort_r(list->rows.items, list->rows.count, sizeof(struct thread_row), compare_rows,
                &list->sorting);

    list->most_rows = max_u64(list->most_rows, list->rows.count);
    size_t at = list->chosen ? list->at : 0;
    FOR_EACH (row, &list->rows) {
        FOR_EACH (member, &row->members) {
            if (list->chosen && (*member)->track.id == list->selected) {
                row->face = *member;
                at = (size_t)(row - list->rows.items);
            }
        }
    }
    select_row(list, at, &options->view);
}

void thread_page_place(struct thread_page *list, struct rect page)
{
    struct rect area = page, pane = page;
    if (list->expanded) {
        area.height = 0;
    } else if (page.width >= SIDE_BY_SIDE) {
        area.width = page.width * 11 / 20;
        pane.x += area.width + 1;
        pane.width -= area.width + 1;
    } else if (page.height >= LEAST_HEIGHT_FOR_BOTH) {
        /* The heading and a blank line. */
        area.height = (int)min_i64(page.height * 2 / 5, (int64_t)list->most_rows + 2);
        pane.y += area.height;
        pane.height -= area.height;
    } else {
        pane.height = 0;
    }
    list->area = rect_under_heading(area);
    list->pane = rect_under_heading(pane);
    fit(list);
}

static void scroll_stack(struct thread_page *list, long distance)
{
    list->chosen = list->scrolled = true;
    list->stack_top =
        scroll_within(list->stack_top, distance, list->stack.count, list->pane.height);
}

bool thread_page_press(struct thread_page *list, const struct press *press, const struct view *view)
{
    int code = press->code;
    bool on_stack = list->expanded || ((code == PRESS_WHEEL_UP || code == PRESS_WHEEL_DOWN) &&
                                       rect_holds(&list->pane, press->x, press->y));
    long distance = press_distance(code, on_stack ? list->pane.height : list->area.height);
    size_t clicked = list->top + (size_t)(press->y - list->area.y);
    if (code == 'J' || code == 'K') {
        scroll_stack(list, code == 'J' ? 1 : -1);
    } else if (distance && on_stack) {
        scroll_stack(list, distance);
    } else if (distance) {
        list->chosen = true;
        select_row(list, step_within(list->at, distance, list->rows.count), view);
    } else if (code == PRESS_CLICK && rect_holds(&list->area, press->x, press->y) &&
               clicked < list->rows.count) {
        list->chosen = true;
        select_row(list, clicked, view);
    } else if (code == PRESS_ENTER || code == PRESS_RIGHT || code == PRESS_LEFT) {
        list->expanded =
            list->rows.count && code != PRESS_LEFT && (code == PRESS_RIGHT || !list->expanded);
        list->chosen |= list->expanded;
    } else {
        return sorting_press(&list->sorting, code, THREAD_ORDERS);
    }
    return false;
}

void thread_page_clear(struct thread_page *list)
{
    arena_clear(&list->arena);
    arena_clear(&list->stack_arena);
}
