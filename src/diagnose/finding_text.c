/* Putting a finding into words. */
#include "diagnosis.h"

#define MAX_LINES 8
#define MAX_NAMED 4

struct finding *finding_add(struct inquiry *inquiry, enum finding_kind kind, const char *headline)
{
    struct finding *finding = LIST_PUSH(inquiry->arena, &inquiry->findings);
    finding->kind = kind;
    finding->text = arena_strdup(inquiry->arena, text_printable(&inquiry->scratch, headline));
    return finding;
}

void finding_add_line(struct inquiry *inquiry, struct finding *finding, const char *line)
{
    finding->text = arena_printf(inquiry->arena, "%s\n%s", finding->text,
                                 text_printable(&inquiry->scratch, line));
}

void finding_add_thread(struct inquiry *inquiry, struct finding *finding,
                        const struct thread_ref *member)
{
    *LIST_PUSH(inquiry->arena, &finding->threads) =
        (struct thread_id){member->process->host, member->process->pid, member->thread->tid, NULL};
}

const char *member_words(struct inquiry *inquiry, const struct thread_ref *member,
                         bool with_process)
{
    const struct process *process = member->process;
    const char *words = thread_id_text(
        &(struct thread_id){.tid = member->thread->tid, .name = member->thread->name},
        &inquiry->scratch);
    if (!with_process)
        return words;
    const char *owner = processes_text(&(process_refs){&process, 1, 1}, true, inquiry->many_hosts,
                                       &inquiry->scratch);
    return arena_printf(&inquiry->scratch, "%s of %s", words, owner);
}

bool members_span_processes(const thread_ref_list *members)
{
    FOR_EACH (member, members) {
        if (member->process != members->items->process)
            return true;
    }
    return false;
}

const char *members_words(struct inquiry *inquiry, const thread_ref_list *members)
{
    struct arena *scratch = &inquiry->scratch;
    if (members_span_processes(members)) {
        process_refs processes = {0};
        FOR_EACH (member, members)
            *LIST_PUSH(scratch, &processes) = member->process;
        return processes_text(&processes, false, inquiry->many_hosts, scratch);
    }
    const char *words = "";
    size_t count = members->count;
    for (size_t i = 0; i < count && count <= MAX_NAMED; i++) {
        const struct thread_ref *member = &members->items[i];
        bool with_process = i + 1 == count && inquiry->snapshot->processes.count > 1;
        words = arena_printf(scratch, "%s%s%s", words,
                             !i               ? ""
                             : i + 1 == count ? " and "
                                              : ", ",
                             member_words(inquiry, member, with_process));
    }
    return count <= MAX_NAMED ? words : arena_printf(scratch, "%zu threads", count);
}

const char *frame_words(struct inquiry *inquiry, const struct frame *frame)
{
    const char *module = frame->module ? text_basename(frame->module) : NULL;
    const char *place =
        frame->file && frame->line
            ? arena_printf(&inquiry->scratch, "%s:%d", text_basename(frame->file), frame->line)
        : frame->file ? text_basename(frame->file)
                      : module;
    if (!frame->function)
        return place ?: "generated code";
    return place ? arena_printf(&inquiry->scratch, "%s (%s)", frame->function, place)
                 : frame->function;
}

void finding_add_waits(struct inquiry *inquiry, struct finding *finding,
                       const thread_ref_list *members)
{
    struct arena *scratch = &inquiry->scratch;
    bool with_process = inquiry->snapshot->processes.count > 1;
    FOR_EACH (member, members)
        with_process |= member->process != inquiry->snapshot->processes.items;
    FOR_EACH (member, members) {
        const struct thread *thread = member->thread;
        finding_add_thread(inquiry, finding, member);
        finding->inferred |= thread->wait->inferred || !thread->wait->confirmed;
        if (member >= members->items + MAX_LINES)
            continue;
        /* That none has a timeout goes without saying. */
        struct wait wait = *thread->wait;
        wait.timeout = TIMEOUT_UNKNOWN;
        const struct frame *frame = location_of(thread).frame;
        finding_add_line(inquiry, finding,
                         arena_printf(scratch, "%s%s%s %s%s",
                                      member_words(inquiry, member, with_process),
                                      frame ? " in " : "", frame ? frame_words(inquiry, frame) : "",
                                      thread->holds_gil ? "holds the GIL, and " : "",
                                      wait_text(&wait, false, scratch)));
    }
    if (members->count > MAX_LINES)
        finding_add_line(inquiry, finding,
                         arena_printf(scratch, "and %zu more", members->count - MAX_LINES));
}
