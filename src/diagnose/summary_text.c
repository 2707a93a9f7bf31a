/* Writes the text of a summary's entry. Its first line says who is where, in what state. Further
 * lines say on what they wait, and for how long. */
#include <stdlib.h>
#include <string.h>

#include "diagnosis.h"

#define MAX_NAMES 3
#define MAX_IDLE_LABELS 6
/* Idle threads with any further labels are only counted. */
#define MAX_COUNTED_LABELS 64

static const char *add_line(struct diagnosis *diagnosis, const char *text, const char *line)
{
    struct arena *scratch = &diagnosis->scratch;
    return line ? arena_printf(scratch, "%s\n%s", text, text_printable(scratch, line)) : text;
}

/* Joins two clauses, either of which may be NULL. */
static const char *join(struct arena *arena, const char *first, const char *separator,
                        const char *second)
{
    if (first && second)
        return arena_printf(arena, "%s%s%s", first, separator, second);
    return first ?: second;
}

static const char *names_text(const thread_ref_list *threads, struct arena *arena)
{
    const char *names[MAX_NAMES], *text = NULL;
    size_t count = 0;
    FOR_EACH (ref, threads) {
        const char *name =
            ref->thread->task ? task_name_brief(ref->thread->name) : ref->thread->name;
        bool known = !name;
        for (size_t i = 0; i < count; i++)
            known |= text_equal(names[i], name);
        if (known)
            continue;
        if (count == MAX_NAMES)
            return join(arena, text, ", ", "…");
        names[count++] = name;
        text = join(arena, text, ", ", name);
    }
    return text;
}

/* Names a runtime's task by its outermost own function, as in "Ray actor Trainer.step". */
static const char *task_text(const struct thread_ref *ref, const char *task, struct arena *arena)
{
    const char *name = NULL;
    size_t depth = thread_uninherited_depth(ref->thread);
    for (size_t i = 0; i < depth; i++) {
        const struct frame *frame = &ref->thread->frames.items[i];
        if (frame->kind == FRAME_PYTHON && frame_origin(frame) == OWN_PYTHON)
            name = frame->qualname ?: frame->function;
    }
    return join(arena, task, " ", name);
}

static const char *who_text(struct diagnosis *diagnosis, const thread_ref_list *threads)
{
    struct arena *scratch = &diagnosis->scratch;
    bool with_process = diagnosis->snapshot->processes.count > 1;
    const char *task = thread_task_name(threads->items->thread);
    process_refs processes = {0};
    bool go_by_role = with_process;
    FOR_EACH (ref, threads) {
        if (ref == threads->items || ref->process != ref[-1].process)
            *LIST_PUSH(scratch, &processes) = ref->process;
        go_by_role &= ref->thread->tid == ref->process->pid &&
                      (ref->process->has_rank || ref->process->worker);
    }
    const char *whose =
        with_process ? processes_text(&processes, true, diagnosis->spans_hosts, scratch) : NULL;
    if (go_by_role && !task)
        return whose;
    if (threads->count == 1 && !task)
        return finding_thread_text(diagnosis, threads->items, with_process);
    const char *names = task ? NULL : names_text(threads, scratch);
    const char *text = arena_printf(scratch, "%zu %ss", threads->count,
                                    task ?: thread_noun(threads->items->thread));
    if (threads->count == 1)
        text = task_text(threads->items, task, scratch);
    if (names)
        text = arena_printf(scratch, "%s (%s)", text, names);
    return join(scratch, text, " of ", whose);
}

/* Says why a thread may not run, or what it does with the GIL. Returns NULL if there is neither. */
static const char *restraint_text(const struct thread_ref *ref, struct arena *arena)
{
    const struct restraints *restraints = &ref->process->restraints;
    const struct thread *thread = ref->thread;
    if (thread->activity != ACTIVITY_STARVED || thread->task || thread->awaits_gil)
        return thread->keeps_gil ? "keeps the GIL inside one call" : NULL;
    if (restraints->frozen)
        return arena_printf(arena, "the cgroup %s is frozen", restraints->frozen);
    if (thread->state == 'T' || thread->state == 't')
        return state_text(thread->state, arena);
    const char *text = NULL;
    if (restraints->quota_percent)
        text = arena_printf(arena, "throttled by the cgroup's CPU quota of %d%% of one processor",
                            restraints->quota_percent);
    if (restraints->memory_pressure)
        text = join(arena, text, "; ",
                    arena_printf(arena, "under memory pressure, which lately took %d%% of the time",
                                 restraints->memory_pressure));
    return text;
}

static bool is_missing(const struct diagnosis *diagnosis, const struct process *process, pid_t pid)
{
    const struct process *found =
        process_index_find_process(diagnosis, process->source, process->host, pid);
    return !found || !process_index_is_asked_for(diagnosis, found);
}

static bool awaits_missing_child(const struct diagnosis *diagnosis, const struct thread_ref *ref)
{
    FOR_EACH (owner, &ref->thread->wait->owners) {
        if (wait_chain_is_for_child(ref, owner) && is_missing(diagnosis, ref->process, owner->pid))
            return true;
    }
    return false;
}

/* An owner that is not idle has an entry of its own. */
const char *summary_idle_owner_text(struct diagnosis *diagnosis, const struct thread_ref *ref)
{
    const struct wait *wait = ref->thread->wait;
    if (!wait->owners.count || thread_facts_of(diagnosis, ref)->next)
        return NULL;
    struct thread_ref owner = process_index_find_owner(diagnosis, ref->process, wait->owners.items);
    if (!owner.thread || owner.thread->activity != ACTIVITY_IDLE || !owner.thread->wait)
        return NULL;
    return arena_printf(&diagnosis->scratch, "%s is idle%s and %s",
                        finding_thread_text(diagnosis, &owner, false),
                        finding_place_text(diagnosis, owner.thread),
                        wait_text(owner.thread->wait, false, &diagnosis->scratch));
}

static bool waits_differ(const thread_ref_list *threads)
{
    const struct wait *first = threads->items->thread->wait;
    FOR_EACH (ref, threads) {
        const struct wait *wait = ref->thread->wait;
        if (!wait || !text_equal(wait->object, first->object) ||
            !wait_has_same_owners(wait, first) || wait->timeout != first->timeout ||
            (wait->socket && ref != threads->items))
            return true;
    }
    return false;
}

static const char *add_wait_lines(struct diagnosis *diagnosis, const char *text,
                                  const thread_ref_list *threads)
{
    struct arena *scratch = &diagnosis->scratch;
    const struct thread_ref *first = threads->items;
    const struct wait *wait = first->thread->wait;
    bool differ = waits_differ(threads);
    const char *line = wait_text(wait, threads->count > 1 && !differ, scratch);
    const char *who = first->thread->task ? finding_thread_text(diagnosis, first, false)
                                          : arena_printf(scratch, "thread %d", first->thread->tid);
    if (differ)
        line = arena_printf(scratch, "%s, for one, %s", who, line);
    if (first->thread->holds_gil && threads->count == 1)
        line = arena_printf(scratch, "holds the GIL, and %s", line);
    text = add_line(diagnosis, text, line);
    text = add_line(diagnosis, text, wait->socket ? socket_text(wait->socket, scratch) : NULL);
    text = add_line(diagnosis, text, summary_idle_owner_text(diagnosis, first));
    if (awaits_missing_child(diagnosis, first))
        text =
            add_line(diagnosis, text, "that child process is not in this dump: add -s to see why");
    return text;
}

/* A thread that was watched, and never woke, has waited for that time too. */
static int64_t age_of(const struct thread *thread)
{
    int64_t watched = thread->progress == PROGRESS_NEVER_WOKE ? thread->unmoved : 0;
    return thread->wait ? max_i64(thread->wait->age, watched) : 0;
}

/* Says what keeps the threads' tasks from running, or returns NULL. */
static const char *event_loop_text(struct diagnosis *diagnosis, const thread_ref_list *threads)
{
    struct arena *scratch = &diagnosis->scratch;
    const struct thread *first = threads->items->thread;
    if (thread_facts_of(diagnosis, threads->items)->outlives_run)
        return "asyncio.run has cancelled its tasks, and cannot return until they end";
    if (first->task)
        return first->loop_tid || !first->wait ? NULL : "no thread runs its event loop";
    struct member_count others = {0};
    FOR_EACH (ref, threads)
        others.tasks += thread_facts_of(diagnosis, ref)->loop_tasks;
    if (!wait_chain_occupies_loop(thread_facts_of(diagnosis, threads->items)))
        return NULL;
    const char *who = threads->count > 1 ? "each" : running_task_text(first, scratch);
    const char *text = arena_printf(scratch, "%s %s the event loop", who ?: "this call",
                                    thread_blocks_event_loop(first) ? "blocks" : "occupies");
    if (!others.tasks)
        return text;
    return arena_printf(scratch, "%s, so %s cannot run", text,
                        finding_count_text(diagnosis, threads->items->process, others,
                                           first->task_kind ? "other " : ""));
}

static const char *busy_text(struct diagnosis *diagnosis, enum activity activity,
                             const thread_ref_list *threads, struct member_count behind)
{
    struct arena *scratch = &diagnosis->scratch;
    const struct thread *first = threads->items->thread;
    int64_t age = INT64_MAX;
    FOR_EACH (ref, threads)
        age = min_i64(age, age_of(ref->thread));
    const char *text = arena_printf(scratch, "%s %s%s", who_text(diagnosis, threads),
                                    activity_name(activity), finding_place_text(diagnosis, first));
    text = join(scratch, text, ", ", wait_age_text(age, scratch));
    if (member_total(behind))
        text = arena_printf(scratch, "%s; %s wait%s behind", text,
                            finding_count_text(diagnosis, threads->items->process, behind, ""),
                            member_total(behind) == 1 ? "s" : "");
    text =
        add_line(diagnosis, text_printable(scratch, text), restraint_text(threads->items, scratch));
    text = add_line(diagnosis, text, event_loop_text(diagnosis, threads));
    if (activity == ACTIVITY_ADVANCING)
        return text;
    const struct known_call *call = &thread_facts_of(diagnosis, threads->items)->call;
    bool call_says_all = known_call_replaces_wait(call, first);
    if (call_says_all || (known_call_awaits_ranks(call) && first->wait)) {
        text_list lines = rank_wait_lines(diagnosis, threads);
        FOR_EACH (line, &lines)
            text = add_line(diagnosis, text, *line);
    }
    return first->wait && !call_says_all ? add_wait_lines(diagnosis, text, threads) : text;
}

struct idle_label {
    const char *text;
    size_t count;
};

static int compare_labels(const void *left, const void *right)
{
    const struct idle_label *a = left, *b = right;
    return compare_u64(b->count, a->count) ?: strcmp(a->text, b->text);
}

/* An idle thread goes by its own function, or by its name without any number, or else by the
 * library that it runs. */
static const char *idle_label_of(const struct thread_ref *ref, struct arena *arena)
{
    const struct frame *frame = location_of(ref->thread).frame;
    if (frame && frame_origin(frame) == OWN_PYTHON)
        return frame_text(frame, arena);
    if (ref->thread->task && frame && frame->file)
        return frame_package_text(frame, arena) ?: "unnamed";
    if (ref->thread->task)
        return "unnamed";
    if (ref->process->worker == WORKER_LOADER)
        return "DataLoader";
    const char *runtime = thread_runtime_name(ref->process, ref->thread);
    if (runtime)
        return runtime;
    const char *name = ref->thread->name ?: "unnamed";
    /* A native thread with no name of its own has that of the program. */
    const struct thread *first = ref->process->threads.items;
    if (frame && frame->module && ref->process->python_version &&
        text_equal(name, first->kernel_name ?: first->name))
        return text_basename(frame->module);
    bool is_default = text_starts_with(name, "Thread-") || text_equal(name, "MainThread");
    if (is_default && frame && frame->kind == FRAME_PYTHON && frame->file && frame->function) {
        if (frame_origin(frame) != PACKAGE_PYTHON)
            return frame->function;
        return frame_package_text(frame, arena) ?: name;
    }
    size_t length = strlen(name);
    while (length > 1 && strchr("0123456789-_ #:/", name[length - 1]))
        length--;
    return arena_strndup(arena, name, length);
}

static const char *idle_labels_text(const thread_ref_list *threads, struct arena *arena)
{
    LIST(struct idle_label) labels = {0};
    FOR_EACH (ref, threads) {
        SCOPED_ARENA(scratch);
        const char *text = idle_label_of(ref, &scratch);
        size_t i = 0;
        while (i < labels.count && !text_equal(labels.items[i].text, text))
            i++;
        if (i == labels.count && i < MAX_COUNTED_LABELS)
            LIST_PUSH(arena, &labels)->text = arena_strdup(arena, text);
        if (i < labels.count)
            labels.items[i].count++;
    }
    LIST_SORT(&labels, compare_labels);
    const char *text = NULL;
    size_t left = threads->count;
    for (size_t i = 0; i < min_u64(labels.count, MAX_IDLE_LABELS); i++) {
        const struct idle_label *label = &labels.items[i];
        text = join(arena, text, ", ",
                    label->count > 1 ? arena_printf(arena, "%zu × %s", label->count, label->text)
                                     : label->text);
        left -= label->count;
    }
    return join(arena, text, ", ", left ? arena_printf(arena, "%zu more", left) : NULL);
}

static const char *idle_text(struct diagnosis *diagnosis, const thread_ref_list *threads)
{
    struct arena *scratch = &diagnosis->scratch;
    struct member_count count = {0};
    const struct process *with_tasks = NULL;
    FOR_EACH (ref, threads) {
        member_count_add(&count, ref->thread);
        with_tasks = ref->thread->task ? ref->process : with_tasks;
    }
    const char *text =
        arena_printf(scratch, "%s idle: %s", finding_count_text(diagnosis, with_tasks, count, ""),
                     idle_labels_text(threads, scratch));
    size_t missing = 0;
    FOR_EACH (ref, threads) {
        /* The child may be only the shell that runs lwpstack. */
        if (ref->thread->wait && ref->thread->wait->role == ROLE_LWPSTACK)
            continue;
        for (size_t i = 0;
             ref->thread->tid == ref->process->pid && i < ref->process->children.count; i++)
            missing += is_missing(diagnosis, ref->process, ref->process->children.items[i]);
    }
    const char *hint = arena_printf(scratch, "%zu child process%s not in this dump: add -s",
                                    missing, missing == 1 ? " is" : "es are");
    return add_line(diagnosis, text_printable(scratch, text), missing ? hint : NULL);
}

const char *summary_entry_text(struct diagnosis *diagnosis, enum activity activity,
                               const thread_ref_list *threads, struct member_count behind)
{
    return arena_strdup(diagnosis->arena, activity == ACTIVITY_IDLE
                                              ? idle_text(diagnosis, threads)
                                              : busy_text(diagnosis, activity, threads, behind));
}
