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
    struct thread_id id = thread_id_of(ref->process, ref->thread);
    id.name = NULL;
    if (id.task)
        *LIST_PUSH(diagnosis->arena, &finding->tasks) = id;
    /* A task brings along the thread of its loop, which another task may have brought already. */
    for (size_t i = 0; finding->tasks.count && i < finding->threads.count; i++) {
        const struct thread_id *known = &finding->threads.items[i];
        if (known->tid == id.tid && known->pid == id.pid && known->host == id.host)
            return;
    }
    *LIST_PUSH(diagnosis->arena, &finding->threads) =
        (struct thread_id){.host = id.host, .pid = id.pid, .tid = id.tid};
}

const char *finding_thread_text(struct diagnosis *diagnosis, const struct thread_ref *ref,
                                bool with_process)
{
    const struct process *process = ref->process;
    struct thread_id id = thread_id_of(process, ref->thread);
    const char *text = thread_id_text(&id, &diagnosis->scratch);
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
    if (count > MAX_THREADS_NAMED) {
        struct member_count members = {0};
        FOR_EACH (ref, threads)
            member_count_add(&members, ref->thread);
        return finding_count_text(diagnosis, threads->items->process, members, "");
    }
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

const char *finding_count_text(struct diagnosis *diagnosis, const struct process *process,
                               struct member_count count, const char *adjective)
{
    struct arena *scratch = &diagnosis->scratch;
    const char *threads = arena_printf(scratch, "%zu %sthread%s", count.threads, adjective,
                                       count.threads == 1 ? "" : "s");
    if (!count.tasks)
        return threads;
    return arena_printf(scratch, "%s%s%zu %s%s%s", count.threads ? threads : "",
                        count.threads ? " and " : "", count.tasks, count.threads ? "" : adjective,
                        process_task_noun(process), count.tasks == 1 ? "" : "s");
}

const char *finding_behind_text(struct diagnosis *diagnosis, const thread_ref_list *threads,
                                struct member_count behind)
{
    return arena_printf(&diagnosis->scratch, "%s %s stuck behind that",
                        finding_count_text(diagnosis, threads->items->process, behind, "more "),
                        member_total(behind) == 1 ? "is" : "are");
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
        bool lacks_loop = thread_facts_of(diagnosis, ref)->blocked_loop;
        finding_add_line(diagnosis, finding,
                         arena_printf(scratch, "%s%s%s %s%s%s",
                                      finding_thread_text(diagnosis, ref, with_process), place,
                                      strstr(place, ", ") ? "," : "",
                                      thread->holds_gil ? "holds the GIL, and " : "",
                                      wait_text(&wait, false, scratch),
                                      lacks_loop ? ", and its event loop is blocked" : ""));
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
