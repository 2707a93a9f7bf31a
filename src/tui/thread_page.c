/* Filters, groups and sorts the threads into rows, lays out the Threads page, and handles its keys.
 * See thread_page.h. */
#include "thread_page.h"

#include <stdlib.h>
#include <string.h>

#include "job_status.h"

/* From this width on, the stack pane is beside the list and not below it. */
#define MIN_WIDTH_SIDE_BY_SIDE 160
/* The same once a thread has waited on a socket, whose address needs the room. */
#define MIN_WIDTH_WITH_SOCKETS 240
#define MIN_HEIGHT_FOR_BOTH 8
#define MIN_HEIGHT_TO_FOLD 5

typedef LIST(const struct thread_stats *) thread_stats_refs;

static int compare_pointers(const void *a, const void *b)
{
    return compare_u64((uintptr_t)a, (uintptr_t)b);
}

static int compare_table_order(const void *left, const void *right)
{
    return compare_pointers(*(void *const *)left, *(void *const *)right);
}

static int compare_program_and_stack(const void *left, const void *right)
{
    const struct thread_track *a = &(*(const struct thread_stats *const *)left)->track;
    const struct thread_track *b = &(*(const struct thread_stats *const *)right)->track;
    return compare_u64(a->program->id, b->program->id)
               ?: compare_pointers(a->sample.stack, b->sample.stack) ?: compare_table_order(left, right);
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

/* Returns the threads that match `filter`, sorted by program and stack. Threads with the same stack
 * are then adjacent, so the work for a stack is done only once. */
static thread_stats_refs filter_threads(const struct thread_table *table, const struct view *view,
                                        const char *filter, struct arena *arena)
{
    thread_stats_refs all = {0}, chosen = {0};
    FOR_EACH (thread, &table->threads)
        *LIST_PUSH(arena, &all) = thread;
    LIST_SORT(&all, compare_program_and_stack);
    const struct stack *last_stack = NULL;
    bool matches = false;
    FOR_EACH (thread, &all) {
        const struct thread_track *track = &(*thread)->track;
        if (*filter && track->sample.stack != last_stack) {
            last_stack = track->sample.stack;
            matches = stack_matches(last_stack, view, filter);
        }
        if (!*filter || matches || track_matches(track, filter))
            *LIST_PUSH(arena, &chosen) = *thread;
    }
    return chosen;
}

/* Adds a row for each group of `threads`, grouped as in a dump. To save time, only the first of
 * each run of threads with equal samples is passed to thread_groups_build. */
static void add_groups(struct thread_page *page, const struct thread_stats **threads, size_t count,
                       const struct view *view)
{
    SCOPED_ARENA(scratch);
    thread_list samples = {0};
    size_t *starts = arena_reserve(&scratch, (count + 1) * sizeof(*starts));
    for (size_t i = 0; i < count; i++) {
        if (i && sample_equal(&threads[i]->track.sample, &threads[i - 1]->track.sample))
            continue;
        starts[samples.count] = i;
        *LIST_PUSH(&scratch, &samples) = track_to_thread(&threads[i]->track, &scratch);
    }
    starts[samples.count] = count;
    thread_ref_list members = {0};
    thread_refs_add(&members, NULL, &samples, &scratch);
    thread_group_list groups = thread_groups_build(&members, view, true, &scratch);
    FOR_EACH (group, &groups) {
        struct thread_row *row = LIST_PUSH(&page->arena, &page->rows);
        FOR_EACH (member, &group->members) {
            const size_t *start = &starts[member->thread - samples.items];
            for (size_t i = start[0]; i < start[1]; i++)
                *LIST_PUSH(&page->arena, &row->members) = threads[i];
        }
        LIST_SORT(&row->members, compare_table_order);
    }
}

static void add_rows(struct thread_page *page, const thread_stats_refs *threads,
                     const struct format_options *options)
{
    if (!options->group) {
        FOR_EACH (thread, threads)
            *LIST_PUSH(&page->arena, &page->rows) =
                (struct thread_row){.members = {.items = thread, .count = 1, .capacity = 1}};
        return;
    }
    for (size_t first = 0, end; first < threads->count; first = end) {
        const struct program *program = threads->items[first]->track.program;
        end = first + 1;
        while (end < threads->count && threads->items[end]->track.program == program)
            end++;
        add_groups(page, &threads->items[first], end - first, &options->view);
    }
}

static void summarize_row(struct thread_page *page, struct thread_row *row, const struct view *view)
{
    const struct thread_track *first = &row->members.items[0]->track;
    size_t prefix_length = strlen(first->name);
    const struct wait *wait = first->wait;
    const char *brief = wait ? wait_text_brief(wait, &page->arena) : NULL;
    bool names_differ = false, same_kind = true, same_brief = true;
    *row = (struct thread_row){
        .members = row->members,
        .representative = row->members.items[0],
        .name = first->name,
        .syscall = first->syscall,
        .cpu = -1,
    };
    FOR_EACH (member, &row->members) {
        const struct thread_stats *thread = *member;
        names_differ |= thread->track.name != first->name;
        while (prefix_length && strncmp(first->name, thread->track.name, prefix_length) != 0)
            prefix_length = text_char_boundary(first->name, prefix_length - 1);
        if (!text_equal(thread->track.syscall, first->syscall))
            row->syscall = "various";
        same_kind &= wait && thread->track.wait && thread->track.wait->kind == wait->kind;
        same_brief = same_brief && same_kind &&
                     text_equal(wait_text_brief(thread->track.wait, &page->arena), brief);
        if (thread->cpu >= 0)
            row->cpu = thread->cpu + (row->cpu < 0 ? 0 : row->cpu);
        row->gil += thread->gil;
        int64_t since = job_status_last_move(thread, view);
        if (since > row->since)
            row->since = since;
    }
    if (same_brief)
        row->wait = brief;
    else if (same_kind)
        row->wait = wait_text_brief(&(struct wait){.kind = wait->kind, .syscall = row->syscall},
                                    &page->arena);
    if (names_differ)
        row->name = arena_printf(&page->arena, "%.*s*", (int)prefix_length, first->name);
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
    case THREADS_BY_AGE:
        return compare_u64((uint64_t)a->since, (uint64_t)b->since);
    case THREADS_BY_NAME:
        return strverscmp(a->name, b->name);
    default:
        return compare_u64((uint64_t)a->representative->track.tid,
                           (uint64_t)b->representative->track.tid);
    }
}

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct sort_state *sorting = context;
    const struct thread_row *a = left, *b = right;
    int result =
        compare_by(sorting->order, a, b) ?: compare_pointers(a->representative, b->representative);
    return sorting->reversed ? -result : result;
}

static void update_scroll(struct thread_page *page)
{
    /* Until the user scrolls, the middle of a long stack is folded, so that both the innermost
     * frames and the WHERE frame are visible. */
    size_t height = (size_t)page->pane.height;
    bool below = page->where_line >= height && page->where_line < page->stack.count;
    page->fold_at = height / 2;
    page->folded = 0;
    if (below && height >= MIN_HEIGHT_TO_FOLD && !page->expanded && !page->scrolled)
        page->folded = page->where_line + 1 - height;
    page->top = scroll_to_show(page->top, page->cursor, page->rows.count, page->area.height);
    page->stack_top = scroll_by(page->stack_top, 0, page->stack.count, page->pane.height);
}

size_t thread_page_depth(const struct thread_page *page, const struct frame *frame)
{
    return page->thread.frames.count - (size_t)(frame - page->thread.frames.items);
}

static void select_row(struct thread_page *page, size_t cursor, const struct view *view)
{
    arena_reuse(&page->stack_arena);
    page->cursor = scroll_cursor(cursor, 0, page->rows.count);
    page->stack = (stack_line_list){0};
    if (page->rows.count) {
        const struct thread_track *track = &page->rows.items[page->cursor].representative->track;
        if (track->id != page->selected)
            page->scrolled = false;
        if (!page->scrolled)
            page->stack_top = 0;
        page->selected = track->id;
        page->thread = track_to_thread(track, &page->stack_arena);
        page->stack = stack_lines_of_thread(&page->thread, view, &page->stack_arena);
        const struct stack *where = job_status_where_frame(track->sample.stack, view);
        page->where_line = 0;
        FOR_EACH (line, &page->stack) {
            if (where && line->frame && thread_page_depth(page, line->frame) == where->depth)
                page->where_line = (size_t)(line - page->stack.items);
        }
    }
    update_scroll(page);
}

void thread_page_fill(struct thread_page *page, const struct thread_table *table,
                      const struct format_options *options, const char *filter)
{
    arena_reuse(&page->arena);
    page->rows = (typeof(page->rows)){0};
    thread_stats_refs threads = filter_threads(table, &options->view, filter, &page->arena);
    add_rows(page, &threads, options);
    FOR_EACH (row, &page->rows)
        summarize_row(page, row, &options->view);
    if (page->rows.count)
        qsort_r(page->rows.items, page->rows.count, sizeof(struct thread_row), compare_rows,
                &page->sorting);

    page->max_rows = max_u64(page->max_rows, page->rows.count);
    size_t cursor = page->user_selected ? page->cursor : 0;
    FOR_EACH (row, &page->rows) {
        FOR_EACH (member, &row->members) {
            if (page->user_selected && (*member)->track.id == page->selected) {
                row->representative = *member;
                cursor = (size_t)(row - page->rows.items);
            }
        }
    }
    select_row(page, cursor, &options->view);
}

void thread_page_resize(struct thread_page *page, struct rect body)
{
    struct rect area = body, pane = body;
    FOR_EACH (row, &page->rows) {
        const struct wait *wait = row->representative->track.wait;
        page->has_sockets |= wait && wait->socket && wait->socket->remote;
    }
    if (page->expanded) {
        area.height = 0;
    } else if (body.width >=
               (page->has_sockets ? MIN_WIDTH_WITH_SOCKETS : MIN_WIDTH_SIDE_BY_SIDE)) {
        area.width = body.width * 11 / 20;
        pane.x += area.width + 1;
        pane.width -= area.width + 1;
    } else if (body.height >= MIN_HEIGHT_FOR_BOTH) {
        /* The two extra lines are the heading and a blank line. */
        area.height = (int)min_i64(body.height * 2 / 5, (int64_t)page->max_rows + 2);
        pane.y += area.height;
        pane.height -= area.height;
    } else {
        pane.height = 0;
    }
    page->area = rect_under_heading(area);
    page->pane = rect_under_heading(pane);
    update_scroll(page);
}

static void scroll_stack(struct thread_page *page, long distance)
{
    page->user_selected = page->scrolled = true;
    page->stack_top = scroll_by(page->stack_top, distance, page->stack.count, page->pane.height);
}

bool thread_page_handle_key(struct thread_page *page, const struct key_press *press,
                            const struct view *view)
{
    int code = press->code;
    bool on_stack = page->expanded || ((code == PRESS_WHEEL_UP || code == PRESS_WHEEL_DOWN) &&
                                       rect_contains(&page->pane, press->x, press->y));
    long distance = key_distance(code, on_stack ? page->pane.height : page->area.height);
    size_t clicked = page->top + (size_t)(press->y - page->area.y);
    if (code == 'J' || code == 'K') {
        scroll_stack(page, code == 'J' ? 1 : -1);
    } else if (distance && on_stack) {
        scroll_stack(page, distance);
    } else if (distance) {
        page->user_selected = true;
        select_row(page, scroll_cursor(page->cursor, distance, page->rows.count), view);
    } else if (code == PRESS_CLICK && rect_contains(&page->area, press->x, press->y) &&
               clicked < page->rows.count) {
        page->user_selected = true;
        select_row(page, clicked, view);
    } else if (code == PRESS_ENTER || code == PRESS_RIGHT || code == PRESS_LEFT) {
        bool expand = code == PRESS_ENTER ? !page->expanded : code == PRESS_RIGHT;
        page->expanded = expand && page->rows.count;
        if (page->expanded)
            page->user_selected = true;
    } else {
        return sorting_handle_key(&page->sorting, code, THREAD_ORDER_COUNT);
    }
    return false;
}

void thread_page_clear(struct thread_page *page)
{
    arena_clear(&page->arena);
    arena_clear(&page->stack_arena);
}
