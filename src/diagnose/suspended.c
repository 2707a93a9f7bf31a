/* The findings for processes that may not run at all: those that a signal has stopped, and those in
 * a frozen cgroup. */
#include "diagnosis.h"

static bool is_stopped(const struct process *process)
{
    FOR_EACH (thread, &process->threads) {
        if (thread->state != 'T')
            return false;
    }
    return process->threads.count && !process_is_postmortem(process);
}

/* `frozen` is the path of the cgroup, or NULL for the processes that are stopped. */
static void add_finding(struct diagnosis *diagnosis, const char *frozen)
{
    struct arena *scratch = &diagnosis->scratch;
    process_refs processes = {0};
    thread_ref_list main_threads = {0};
    FOR_EACH (process, &diagnosis->snapshot->processes) {
        if (!process->threads.count ||
            (frozen ? !text_equal(process->restraints.frozen, frozen) : !is_stopped(process)))
            continue;
        *LIST_PUSH(scratch, &processes) = process;
        *LIST_PUSH(scratch, &main_threads) = (struct thread_ref){process, process->threads.items};
    }
    if (!processes.count)
        return;
    const char *role = processes.count == 1 ? process_role_text(processes.items[0], scratch) : NULL;
    const char *who = arena_printf(
        scratch, "%s%s %s", processes_text(&processes, false, diagnosis->spans_hosts, scratch),
        role ? arena_printf(scratch, " (%s)", role) : "", processes.count == 1 ? "is" : "are");
    struct finding *finding =
        frozen
            ? finding_add(diagnosis, FINDING_FROZEN,
                          arena_printf(scratch, "%s in the frozen cgroup %s", who, frozen),
                          "Thaw it with the tool that froze it, such as docker unpause, scontrol "
                          "resume or systemctl thaw.")
            : finding_add(
                  diagnosis, FINDING_STOPPED,
                  arena_printf(scratch, "%s stopped by a signal, as by Ctrl-Z or SIGSTOP", who),
                  arena_printf(scratch,
                               "kill -CONT %d lets it go on. If it stops again, it wants "
                               "the terminal: use fg.",
                               processes.items[0]->pid));
    FOR_EACH (ref, &main_threads)
        finding_add_thread(diagnosis, finding, ref);
    struct member_count behind = wait_chain_count_behind(diagnosis, &main_threads);
    if (member_total(behind))
        finding_add_line(diagnosis, finding, finding_behind_text(diagnosis, &main_threads, behind));
}

void suspended_find(struct diagnosis *diagnosis)
{
    add_finding(diagnosis, NULL);
    FOR_EACH (process, &diagnosis->snapshot->processes) {
        struct thread_ref main_thread = {process, process->threads.items};
        if (process->restraints.frozen && process->threads.count &&
            !thread_facts_of(diagnosis, &main_thread)->accused)
            add_finding(diagnosis, process->restraints.frozen);
    }
}
