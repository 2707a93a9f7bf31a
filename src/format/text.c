/* Writes a snapshot in the text format: the header, each group of threads or tasks with its stack,
 * and then any details. */
#include <ctype.h>
#include <string.h>

#include "task_list.h"

/* The most TID ranges, thread names and separate waits that are listed for one group. */
#define MAX_TID_RANGES 8
#define MAX_NAMES 3
#define MAX_WAIT_LINES 4

static void put_source(struct printer *printer, const struct frame *frame)
{
    if (!frame->source)
        return;
    printer_put(printer, STYLE_PLAIN, "         ");
    printer_put(printer, STYLE_DIM, frame->source);
    putc('\n', printer->out);
}

static void put_locals(struct printer *printer, const struct frame *frame)
{
    for (size_t i = 0; frame->locals && i < frame->locals->count; i++) {
        PRINTER_PUTF(printer, STYLE_PLAIN, "         %s = ", frame->locals->items[i].name);
        printer_put(printer, STYLE_DIM, frame->locals->items[i].value);
        putc('\n', printer->out);
    }
}

static void put_stack(struct printer *printer, const struct thread *thread)
{
    static const enum printer_style styles[] = {
        [NOTE_REPEAT] = STYLE_BOLD, [NOTE_CAVEAT] = STYLE_WARNING, [NOTE_REMARK] = STYLE_DIM};
    stack_line_list lines = stack_lines_of_thread(thread, &printer->options->view, printer->arena);
    FOR_EACH (line, &lines) {
        if (line->frame) {
            printer_put(printer, STYLE_PLAIN, "  ");
            printer_put_frame(printer, line->frame, true);
            putc('\n', printer->out);
            put_source(printer, line->frame);
            put_locals(printer, line->frame);
            continue;
        }
        printer_put(printer, STYLE_PLAIN, "     ");
        PRINTER_PUTF(printer, styles[line->kind], "[%s]", line->note);
        putc('\n', printer->out);
    }
}

/* Writes the stack of a group from its `shared_call` outwards. That frame's source line is left
 * out, because it differs between the members. */
static void put_shared_stack(struct printer *printer, const struct thread_group *group)
{
    struct thread shared = *group->members.items[0].thread;
    shared.frames.count -= (size_t)(group->shared_call - shared.frames.items);
    size_t size = shared.frames.count * sizeof(struct frame);
    shared.frames.items = memcpy(arena_reserve(printer->arena, size), group->shared_call, size);
    shared.frames.items[0].file = NULL;
    printer_put(printer, STYLE_DIM, "     [each is at another point inside this call]");
    putc('\n', printer->out);
    put_stack(printer, &shared);
}

/* Writes the members' distinct names, up to MAX_NAMES of them. */
static void put_thread_names(struct printer *printer, const struct thread_group *group)
{
    const char *names[MAX_NAMES];
    size_t count = 0;
    FOR_EACH (ref, &group->members) {
        size_t i = 0;
        if (!ref->thread->name)
            continue;
        while (i < count && strcmp(names[i], ref->thread->name) != 0)
            i++;
        if (i < count)
            continue;
        if (count == MAX_NAMES) {
            printer_put(printer, STYLE_PLAIN, ", …");
            return;
        }
        PRINTER_PUTF(printer, STYLE_PLAIN, "%s \"%s\"", count ? "," : "", ref->thread->name);
        names[count++] = ref->thread->name;
    }
}

/* Members are in the order of their processes, so comparing the first and the last is enough. */
static bool spans_processes(const struct thread_group *group)
{
    return group->members.items[0].process !=
           group->members.items[group->members.count - 1].process;
}

static void put_group_title(struct printer *printer, const struct thread_group *group,
                            bool with_process)
{
    const struct thread *first = group->members.items[0].thread;
    size_t count = group->members.count;
    const char *noun = thread_noun(first);
    if (count == 1)
        PRINTER_PUTF(printer, STYLE_BOLD, "%c%s", toupper(*noun), noun + 1);
    else
        PRINTER_PUTF(printer, STYLE_BOLD, "%zu %ss", count, noun);
    if (first->task && count == 1 && task_name_needs_number(first->name))
        PRINTER_PUTF(printer, STYLE_BOLD, " #%d", first->task);
    if (!first->task && !spans_processes(group)) {
        number_list tids = {0};
        FOR_EACH (ref, &group->members)
            *LIST_PUSH(printer->arena, &tids) = ref->thread->tid;
        PRINTER_PUTF(printer, STYLE_BOLD, " %s",
                     ranges_text(&tids, MAX_TID_RANGES, printer->arena));
    }
    if (count == 1 && first->inner_tid)
        PRINTER_PUTF(printer, STYLE_PLAIN, " (%d inside)", first->inner_tid);
    if (with_process)
        PRINTER_PUTF(printer, STYLE_BOLD, " of %s",
                     printer_processes_text(printer, &group->members));
    put_thread_names(printer, group);
    const char *task = count == 1 ? running_task_text(first, printer->arena) : NULL;
    if (task)
        PRINTER_PUTF(printer, STYLE_PLAIN, " in %s", task);
}

/* Returns a wait with only the fields that all members agree on, and with the longest time left.
 * Sets `*partial` if the object or the owners were left out. */
static struct wait common_wait(const struct thread_group *group, bool *partial)
{
    const struct wait *first = group->members.items[0].thread->wait;
    struct wait common = *first;
    FOR_EACH (ref, &group->members) {
        const struct wait *wait = ref->thread->wait;
        bool same_object = text_equal(wait->object, first->object);
        bool same_owners = wait_has_same_owners(wait, first);
        if (!same_object || !same_owners)
            *partial = true;
        if (!same_object)
            common.object = common.stream = NULL;
        if (!same_owners) {
            common.owners.count = 0;
            common.orphaned = NOT_ORPHANED;
        }
        if (wait->address != first->address)
            common.address = 0;
        if (wait->length != first->length)
            common.length = 0;
        if (common.left && wait->left)
            common.left = (int64_t)max_u64((uint64_t)common.left, (uint64_t)wait->left);
        else
            common.left = 0;
        if (!text_equal(wait->wchan, first->wchan))
            common.wchan = NULL;
        if (!text_equal(wait->syscall, first->syscall))
            common.syscall = NULL;
    }
    return common;
}

/* Returns a suffix such as " of rank 3". */
static const char *of_process_text(struct printer *printer, const struct process *process)
{
    struct thread_ref ref = {.process = process};
    thread_ref_list refs = {.items = &ref, .count = 1, .capacity = 1};
    return arena_printf(printer->arena, " of %s", printer_processes_text(printer, &refs));
}

/* Lists the waits one by one, for a group whose members differ in their object or owners. */
static void put_each_wait(struct printer *printer, const struct thread_group *group)
{
    for (size_t i = 0; i < min_u64(group->members.count, MAX_WAIT_LINES); i++) {
        const struct thread_ref *ref = &group->members.items[i];
        const char *of_process =
            spans_processes(group) ? of_process_text(printer, ref->process) : "";
        struct thread_id id = thread_id_of(ref->process, ref->thread);
        const char *who = id.task ? thread_id_text(&id, printer->arena)
                                  : arena_printf(printer->arena, "%d", id.tid);
        PRINTER_PUTF(printer, STYLE_PLAIN, "  %s%s %s", who, of_process,
                     wait_text(ref->thread->wait, false, printer->arena));
        putc('\n', printer->out);
    }
    if (group->members.count > MAX_WAIT_LINES)
        fputs("  and so on; --no-group lists them all\n", printer->out);
}

static bool is_folded(const struct printer *printer, const struct thread_group *group)
{
    const struct thread *first = group->members.items[0].thread;
    return printer->options->terminal_rows && !printer->options->shows_idle &&
           !(first->task && task_list_is_complete(printer, group->members.items->process)) &&
           first->activity == ACTIVITY_IDLE && !first->crashed;
}

/* Returns a thread that stands for the group, with its wait in `*wait`. */
static struct thread representative_of(const struct thread_group *group, struct wait *wait,
                                       bool *partial)
{
    struct thread representative = *group->members.items[0].thread;
    *partial = false;
    if (group->shared_call) {
        representative.wait = NULL;
        representative.state = 'R';
    } else if (representative.wait) {
        *wait = common_wait(group, partial);
        representative.wait = wait;
    }
    return representative;
}

void text_put_group_heading(struct printer *printer, const struct thread_group *group)
{
    struct wait wait;
    bool partial;
    struct thread representative = representative_of(group, &wait, &partial);
    const char *state = label_state(group->members.items[0].process, &representative,
                                    group->members.count > 1, printer->arena);
    bool is_alarming = representative.state == 'D' || representative.crashed;
    put_group_title(printer, group, printer->snapshot->processes.count > 1);
    printer_put(printer, STYLE_PLAIN, "  ");
    printer_put(printer, STYLE_WARNING, label_gil_gc(&representative, printer->arena));
    printer_put(printer, is_alarming ? STYLE_WARNING : STYLE_PLAIN, state);
    if (representative.progress)
        PRINTER_PUTF(printer, STYLE_PLAIN, "; %s", progress_text(representative.progress));
}

void text_put_group_body(struct printer *printer, const struct thread_group *group,
                         const struct task_list *tasks)
{
    struct wait wait;
    bool partial;
    struct thread representative = representative_of(group, &wait, &partial);
    if (partial)
        put_each_wait(printer, group);
    const char *awaiters = task_list_awaiters_text(printer, tasks, group);
    if (awaiters) {
        PRINTER_PUTF(printer, STYLE_PLAIN, "  awaited by %s", awaiters);
        putc('\n', printer->out);
    }
    if (group->shared_call)
        put_shared_stack(printer, group);
    else
        put_stack(printer, &representative);
}

static void put_group(struct printer *printer, const struct thread_group *group,
                      const struct task_list *tasks, bool follows_folded)
{
    if (printer->put_group) {
        printer->put_group(printer, group, tasks);
        return;
    }
    if (!is_folded(printer, group) || !follows_folded)
        putc('\n', printer->out);
    text_put_group_heading(printer, group);
    putc('\n', printer->out);
    if (!is_folded(printer, group))
        text_put_group_body(printer, group, tasks);
}

/* Both lists are in the order of the summary. Without grouping, all threads come first. */
static void put_groups(struct printer *printer, const thread_group_list *threads,
                       const struct task_list *tasks)
{
    bool any_folded = false;
    for (size_t i = 0, k = 0; i < threads->count || k < tasks->groups.count;) {
        bool is_task = i == threads->count || (k < tasks->groups.count && printer->options->group &&
                                               !threads->items[i].members.items->thread->crashed &&
                                               tasks->groups.items[k].members.items->thread->entry <
                                                   threads->items[i].members.items->thread->entry);
        const struct thread_group *group =
            is_task ? &tasks->groups.items[k++] : &threads->items[i++];
        SCOPED_ARENA(scratch);
        struct printer local = *printer;
        local.arena = &scratch;
        local.options = is_task ? &tasks->options : printer->options;
        put_group(&local, group, tasks, any_folded);
        any_folded |= is_folded(printer, group);
    }
    if (any_folded) {
        printer_put(printer, STYLE_DIM, "--idle shows the stacks of these idle threads.");
        putc('\n', printer->out);
    }
}

static void put_task_notes(struct printer *printer, const struct task_list *tasks)
{
    FOR_EACH (process, &printer->snapshot->processes) {
        if (!process->lists_all_tasks || process->tasks.count)
            continue;
        putc('\n', printer->out);
        PRINTER_PUTF(printer, STYLE_PLAIN, "No task or greenlet%s is suspended.",
                     printer->snapshot->processes.count == 1 ? ""
                                                             : of_process_text(printer, process));
        putc('\n', printer->out);
    }
    if (!tasks->hidden)
        return;
    putc('\n', printer->out);
    PRINTER_PUTF(printer, STYLE_DIM, "--tasks also lists the %zu idle %s%s of libraries.",
                 tasks->hidden, tasks->hidden_noun, tasks->hidden == 1 ? "" : "s");
    putc('\n', printer->out);
}

void text_put_groups(struct printer *printer)
{
    const process_list *processes = &printer->snapshot->processes;
    thread_ref_list refs = {0};
    FOR_EACH (process, processes)
        thread_refs_add(&refs, process, &process->threads, printer->arena);
    thread_group_list threads = thread_groups_build(&refs, &printer->options->view,
                                                    printer->options->group, printer->arena);
    struct task_list tasks = task_list_build(printer);
    put_groups(printer, &threads, &tasks);
    put_task_notes(printer, &tasks);
    FOR_EACH (process, processes)
        text_header_put_details(printer, process);
}

static void put_dump(struct printer *printer)
{
    text_header_put(printer);
    text_put_groups(printer);
}

void format_text(FILE *out, const struct snapshot *snapshot, const struct format_options *options)
{
    printer_write_dump(out, snapshot, options, put_dump);
}
