/* The dump for people. */
#include <string.h>

#include "printer.h"

#define MAX_TID_RANGES 8
#define MAX_NAMES 3
#define MAX_WAIT_LINES 4

static void put_locals(struct printer *printer, const struct frame *frame)
{
    for (size_t i = 0; frame->locals && i < frame->locals->count; i++) {
        PUTF(printer, PLAIN, "         %s = ", frame->locals->items[i].name);
        put(printer, DIM, frame->locals->items[i].value);
        putc('\n', printer->out);
    }
}

static void put_stack(struct printer *printer, const struct thread *thread)
{
    static const enum style styles[] = {
        [NOTE_REPEAT] = BOLD, [NOTE_CAVEAT] = ALERT, [NOTE_ASIDE] = DIM};
    stack_line_list lines = stack_lines_of_thread(thread, &printer->options->view, printer->arena);
    FOR_EACH (line, &lines) {
        if (line->frame) {
            put(printer, PLAIN, "  ");
            put_frame(printer, line->frame, true);
            putc('\n', printer->out);
            put_locals(printer, line->frame);
            continue;
        }
        put(printer, PLAIN, "     ");
        PUTF(printer, styles[line->kind], "[%s]", line->note);
        putc('\n', printer->out);
    }
}

static void put_shared_stack(struct printer *printer, const struct thread_group *group)
{
    struct thread shared = *group->members.items[0].thread;
    shared.frames.count -= (size_t)(group->shared_call - shared.frames.items);
    size_t size = shared.frames.count * sizeof(struct frame);
    shared.frames.items = memcpy(arena_reserve(printer->arena, size), group->shared_call, size);
    shared.frames.items[0].file = NULL;
    put(printer, DIM, "     [each is at another point inside this call]");
    putc('\n', printer->out);
    put_stack(printer, &shared);
}

static void put_names(struct printer *printer, const struct thread_group *group)
{
    const char *names[MAX_NAMES];
    size_t count = 0;
    FOR_EACH (member, &group->members) {
        size_t i = 0;
        if (!member->thread->name)
            continue;
        while (i < count && strcmp(names[i], member->thread->name) != 0)
            i++;
        if (i < count)
            continue;
        if (count == MAX_NAMES) {
            put(printer, PLAIN, ", …");
            return;
        }
        PUTF(printer, PLAIN, "%s \"%s\"", count ? "," : "", member->thread->name);
        names[count++] = member->thread->name;
    }
}

static bool spans_processes(const struct thread_group *group)
{
    return group->members.items[0].process !=
           group->members.items[group->members.count - 1].process;
}

static void put_identity(struct printer *printer, const struct thread_group *group,
                         bool with_process)
{
    const struct thread *first = group->members.items[0].thread;
    size_t count = group->members.count;
    if (count == 1)
        put(printer, BOLD, "Thread");
    else
        PUTF(printer, BOLD, "%zu threads", count);
    if (!spans_processes(group)) {
        number_list tids = {0};
        FOR_EACH (member, &group->members)
            *LIST_PUSH(printer->arena, &tids) = member->thread->tid;
        PUTF(printer, BOLD, " %s", ranges_text(&tids, MAX_TID_RANGES, printer->arena));
    }
    if (count == 1 && first->inner_tid)
        PUTF(printer, PLAIN, " (%d inside)", first->inner_tid);
    if (with_process)
        PUTF(printer, BOLD, " of %s", printer_processes(printer, &group->members));
    put_names(printer, group);
}

static bool have_same_owners(const struct wait *a, const struct wait *b)
{
    bool same = a->owners.count == b->owners.count && a->orphaned == b->orphaned;
    for (size_t i = 0; same && i < a->owners.count; i++)
        same = a->owners.items[i].pid == b->owners.items[i].pid &&
               a->owners.items[i].tid == b->owners.items[i].tid &&
               text_equal(a->owners.items[i].host, b->owners.items[i].host);
    return same;
}

/* What is true of them all. `*partial` says that a name or an owner was left out. */
static struct wait common_wait(const struct thread_group *group, bool *partial)
{
    const struct wait *first = group->members.items[0].thread->wait;
    struct wait common = *first;
    FOR_EACH (member, &group->members) {
        const struct wait *wait = member->thread->wait;
        bool same_object = text_equal(wait->object, first->object);
        bool same_owners = have_same_owners(wait, first);
        *partial |= !same_object || !same_owners;
        common.object = same_object ? common.object : NULL;
        common.address = wait->address == first->address ? common.address : 0;
        common.owners.count = same_owners ? common.owners.count : 0;
        common.orphaned = same_owners ? common.orphaned : NOT_ORPHANED;
        common.length = wait->length == first->length ? common.length : 0;
        common.left = common.left && wait->left
                          ? (int64_t)max_u64((uint64_t)common.left, (uint64_t)wait->left)
                          : 0;
        common.wchan = text_equal(wait->wchan, first->wchan) ? common.wchan : NULL;
        common.syscall = text_equal(wait->syscall, first->syscall) ? common.syscall : NULL;
    }
    return common;
}

static void put_own_waits(struct printer *printer, const struct thread_group *group)
{
    for (size_t i = 0; i < min_u64(group->members.count, MAX_WAIT_LINES); i++) {
        struct thread_ref *member = &group->members.items[i];
        PUTF(printer, PLAIN, "  %d%s%s %s", member->thread->tid,
             spans_processes(group) ? " of " : "",
             spans_processes(group) ? printer_processes(printer, &(thread_ref_list){member, 1, 1})
                                    : "",
             wait_text(member->thread->wait, false, printer->arena));
        putc('\n', printer->out);
    }
    if (group->members.count > MAX_WAIT_LINES)
        fputs("  and so on; --no-group lists them all\n", printer->out);
}

static void put_group(struct printer *printer, const struct thread_group *group, bool with_process)
{
    struct thread face = *group->members.items[0].thread;
    struct wait wait;
    bool partial = false;
    if (face.wait && !group->shared_call)
        wait = common_wait(group, &partial);
    face.wait = face.wait && !group->shared_call ? &wait : NULL;
    putc('\n', printer->out);
    put_identity(printer, group, with_process);
    put(printer, PLAIN, "  ");
    put(printer, ALERT, label_gil_gc(&face, printer->arena));
    put(printer, face.state == 'D' || face.crashed ? ALERT : PLAIN,
        group->shared_call ? "running"
                           : label_state(&face, group->members.count > 1, printer->arena));
    if (face.progress)
        PUTF(printer, PLAIN, "; %s", progress_text(face.progress));
    putc('\n', printer->out);
    if (partial)
        put_own_waits(printer, group);
    if (group->shared_call)
        put_shared_stack(printer, group);
    else
        put_stack(printer, &face);
}

static void put_threads(struct printer *printer, const process_list *processes)
{
    thread_ref_list members = {0};
    FOR_EACH (process, processes)
        thread_refs_add(&members, process, &process->threads, printer->arena);
    thread_group_list groups =
        group_threads(&members, &printer->options->view, printer->options->group, printer->arena);
    FOR_EACH (group, &groups) {
        SCOPED_ARENA(scratch);
        struct printer own = *printer;
        own.arena = &scratch;
        put_group(&own, group, processes->count > 1);
    }
}

static void put_tasks(struct printer *printer, const struct process *process)
{
    /* A task has nothing but Python frames. */
    struct format_options options = *printer->options;
    struct printer own = *printer;
    own.options = &options;
    options.view.frames = FRAMES_PYTHON;
    thread_ref_list tasks = {0};
    thread_refs_add(&tasks, process, &process->tasks, own.arena);
    const char *whose =
        printer->snapshot->processes.count == 1
            ? ""
            : arena_printf(
                  own.arena, " of %s",
                  printer_processes(printer,
                                    &(thread_ref_list){&(struct thread_ref){process, NULL}, 1, 1}));
    thread_group_list groups = group_threads(&tasks, &options.view, options.group, own.arena);
    if (!groups.count) {
        putc('\n', own.out);
        PUTF(&own, PLAIN, "No asyncio task%s is suspended.", whose);
        putc('\n', own.out);
    }
    FOR_EACH (group, &groups) {
        putc('\n', own.out);
        if (group->members.count == 1)
            PUTF(&own, BOLD, "Task%s", whose);
        else
            PUTF(&own, BOLD, "%zu tasks%s", group->members.count, whose);
        put_names(&own, group);
        putc('\n', own.out);
        put_stack(&own, group->members.items[0].thread);
    }
}

void format_text(FILE *out, const struct snapshot *snapshot, const struct format_options *options)
{
    SCOPED_ARENA(arena);
    struct printer printer = printer_new(out, snapshot, options, &arena);
    put_overview(&printer);
    put_threads(&printer, &snapshot->processes);
    FOR_EACH (process, &snapshot->processes) {
        if (process->tasks_read)
            put_tasks(&printer, process);
    }
    FOR_EACH (process, &snapshot->processes)
        put_details(&printer, process);
}
