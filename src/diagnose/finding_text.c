/* Builds findings, and the phrases in them that name threads and frames. */
#include "diagnosis.h"

#define MAX_WAIT_LINES 8
#define MAX_THREADS_NAMED 4

struct finding *finding_add(struct diagnosis *diagnosis, enum finding_kind kind,
                            const char *headline)
{
    struct finding *finding = LIST_PUSH(diagnosis->arena, &diagnosis->findings);
    finding->kind = kind;
    finding->text = arena_strdup(diagnosis->arena, text_printable(&diagnosis->scratch, headline));
    return finding;
}

void finding_add_line(struct diagnosis *diagnosis, struct finding *finding, const char *line)
{
    finding->text = arena_printf(diagnosis->arena, "%s\n%s", finding->text,
                                 text_printable(&diagnosis->scratch, line));
}

void finding_add_thread(struct diagnosis *diagnosis, struct finding *finding,
                        const struct thread_ref *ref)
{
    *LIST_PUSH(diagnosis->arena, &finding->threads) = (struct thread_id){
        .host = ref->process->host, .pid = ref->process->pid, .tid = ref->thread->tid};
}

const char *finding_thread_text(struct diagnosis *diagnosis, const struct thread_ref *ref,
                                bool with_process)
{
    const struct process *process = ref->process;
    const char *text =
        thread_id_text(&(struct thread_id){.tid = ref->thread->tid, .name = ref->thread->name},
                       &diagnosis->scratch);
    if (!with_process)
        return text;
    const char *process_text = processes_text(&(process_refs){&process, 1, 1}, true,
                                              diagnosis->spans_hosts, &diagnosis->scratch);
    return arena_printf(&diagnosis->scratch, "%s of %s", text, process_text);
}

bool finding_spans_processes(const thread_ref_list *threads)
{
    FOR_EACH (ref, threads) {
        if (ref->process != threads->items->process)
            return true;
    }
    return false;
}

const char *finding_threads_text(struct diagnosis *diagnosis, const thread_ref_list *threads)
{
    struct arena *scratch = &diagnosis->scratch;
    if (finding_spans_processes(threads)) {
        process_refs processes = {0};
        FOR_EACH (ref, threads)
            *LIST_PUSH(scratch, &processes) = ref->process;
        return processes_text(&processes, false, diagnosis->spans_hosts, scratch);
    }
    size_t count = threads->count;
    if (count > MAX_THREADS_NAMED)
        return arena_printf(scratch, "%zu threads", count);
    const char *text = "";
    for (size_t i = 0; i < count; i++) {
        bool is_last = i + 1 == count;
        bool with_process = is_last && diagnosis->snapshot->processes.count > 1;
        const char *separator = "";
        if (i > 0)
            separator = is_last ? " and " : ", ";
        text = arena_printf(scratch, "%s%s%s", text, separator,
                            finding_thread_text(diagnosis, &threads->items[i], with_process));
    }
    return text;
}

const char *finding_frame_text(struct diagnosis *diagnosis, const struct frame *frame)
{
    const char *where = NULL;
    if (frame->file && frame->line)
        where = arena_printf(&diagnosis->scratch, "%s:%d", text_basename(frame->file), frame->line);
    else if (frame->file)
        where = text_basename(frame->file);
    else if (frame->module)
        where = text_basename(frame->module);
    if (!frame->function)
        return where ?: "generated code";
    return where ? arena_printf(&diagnosis->scratch, "%s (%s)", frame->function, where)
                 : frame->function;
}

void finding_add_waits(struct diagnosis *diagnosis, struct finding *finding,
                       const thread_ref_list *threads)
{
    struct arena *scratch = &diagnosis->scratch;
    bool with_process = diagnosis->snapshot->processes.count > 1;
    FOR_EACH (ref, threads)
        with_process |= ref->process != diagnosis->snapshot->processes.items;
    FOR_EACH (ref, threads) {
        const struct thread *thread = ref->thread;
        finding_add_thread(diagnosis, finding, ref);
        finding->inferred |= thread->wait->inferred || !thread->wait->confirmed;
        if (ref >= threads->items + MAX_WAIT_LINES)
            continue;
        /* No wait in a finding has a timeout, so "no timeout" is left out of the text. */
        struct wait wait = *thread->wait;
        wait.timeout = TIMEOUT_UNKNOWN;
        const struct frame *frame = location_of(thread).frame;
        finding_add_line(
            diagnosis, finding,
            arena_printf(scratch, "%s%s%s %s%s", finding_thread_text(diagnosis, ref, with_process),
                         frame ? " in " : "", frame ? finding_frame_text(diagnosis, frame) : "",
                         thread->holds_gil ? "holds the GIL, and " : "",
                         wait_text(&wait, false, scratch)));
    }
    if (threads->count > MAX_WAIT_LINES)
        finding_add_line(diagnosis, finding,
                         arena_printf(scratch, "and %zu more", threads->count - MAX_WAIT_LINES));
}
