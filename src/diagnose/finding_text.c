/* Builds findings, and the phrases in them that name threads and frames. */
#include <string.h>

#include "diagnosis.h"

#define MAX_WAIT_LINES 6
#define MAX_THREADS_NAMED 4

struct finding *finding_add(struct diagnosis *diagnosis, enum finding_kind kind,
                            const char *headline, const char *advice)
{
    struct finding *finding = LIST_PUSH(diagnosis->arena, &diagnosis->findings);
    finding->kind = kind;
    finding->text = arena_strdup(diagnosis->arena, text_printable(&diagnosis->scratch, headline));
    finding->advice = arena_strdup(diagnosis->arena, text_printable(&diagnosis->scratch, advice));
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
    thread_facts_of(diagnosis, ref)->accused |= finding->kind < FINDING_CRASH;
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

const char *finding_place_text(struct diagnosis *diagnosis, const struct thread *thread)
{
    struct location location = location_of(thread);
    if (!location.frame)
        return "";
    return arena_printf(&diagnosis->scratch, " in %s",
                        location_text(&location, true, &diagnosis->scratch));
}

const char *finding_behind_text(struct diagnosis *diagnosis, size_t behind)
{
    return arena_printf(&diagnosis->scratch, "%zu more thread%s stuck behind that", behind,
                        behind == 1 ? " is" : "s are");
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
        finding->inferred |= thread->wait->inferred || !thread->wait->confirmed ||
                             thread->wait->timeout == TIMEOUT_UNKNOWN;
        if (ref >= threads->items + MAX_WAIT_LINES)
            continue;
        /* A wait in a finding seldom has a timeout, so "no timeout" is left out of the text. */
        struct wait wait = *thread->wait;
        if (wait.timeout == TIMEOUT_NONE)
            wait.timeout = TIMEOUT_UNKNOWN;
        const char *place = finding_place_text(diagnosis, thread);
        finding_add_line(diagnosis, finding,
                         arena_printf(scratch, "%s%s%s %s%s",
                                      finding_thread_text(diagnosis, ref, with_process), place,
                                      strstr(place, ", ") ? "," : "",
                                      thread->holds_gil ? "holds the GIL, and " : "",
                                      wait_text(&wait, false, scratch)));
    }
    if (threads->count > MAX_WAIT_LINES)
        finding_add_line(diagnosis, finding,
                         arena_printf(scratch, "and %zu more", threads->count - MAX_WAIT_LINES));
}

static uint64_t signature_of(enum finding_kind kind, const thread_ref_list *threads)
{
    uint64_t signature = kind;
    FOR_EACH (ref, threads) {
        const struct wait *wait = ref->thread->wait;
        struct location location = location_of(ref->thread);
        uint64_t hash = location_hash(&location, true) + wait->kind;
        /* A sum does not depend on the order of the threads. */
        signature += text_hash(hash * WAIT_ROLES + wait->role + wait->orphaned,
                               wait_is_on_lock(wait) ? wait->object : NULL);
    }
    return signature;
}

bool finding_merge_repeat(struct diagnosis *diagnosis, enum finding_kind kind,
                          const thread_ref_list *threads)
{
    uint64_t signature = signature_of(kind, threads);
    FOR_EACH (repeat, &diagnosis->repeats) {
        if (repeat->signature != signature || repeat->first == threads->items->process)
            continue;
        FOR_EACH (ref, threads) {
            finding_add_thread(diagnosis, &diagnosis->findings.items[repeat->finding], ref);
            *LIST_PUSH(&diagnosis->scratch, &repeat->others) = ref->process;
        }
        return true;
    }
    *LIST_PUSH(&diagnosis->scratch, &diagnosis->repeats) =
        (struct finding_repeat){.signature = signature,
                                .finding = diagnosis->findings.count,
                                .first = threads->items->process};
    return false;
}

void finding_add_repeats(struct diagnosis *diagnosis)
{
    FOR_EACH (repeat, &diagnosis->repeats) {
        if (repeat->others.count)
            finding_add_line(
                diagnosis, &diagnosis->findings.items[repeat->finding],
                arena_printf(&diagnosis->scratch, "the same in %s",
                             processes_text(&repeat->others, false, diagnosis->spans_hosts,
                                            &diagnosis->scratch)));
    }
}
