/* Remembers each thread that a stop has harmed, with the warning for the user. See harm_log.h. */
#include "harm_log.h"

#include <inttypes.h>

struct harmed_thread {
    pid_t pid, tid;
    const char *warning;
};

static struct {
    struct arena arena;
    LIST(struct harmed_thread) threads;
    size_t returned; /* how many warnings harm_log_next_warning has returned */
} harm_log;

bool harm_log_has(pid_t tid)
{
    FOR_EACH (thread, &harm_log.threads) {
        if (thread->tid == tid)
            return true;
    }
    return false;
}

bool harm_log_has_process(pid_t pid)
{
    FOR_EACH (thread, &harm_log.threads) {
        if (thread->pid == pid)
            return true;
    }
    return false;
}

void harm_log_add(pid_t pid, const struct lwp *lwp, enum stop_mode mode)
{
    if (harm_log_has(lwp->tid))
        return;
    struct arena *arena = &harm_log.arena;
    const char *outcome = "it failed with EINTR";
    if (lwp->finished.result > 0)
        outcome = arena_printf(arena, "it moved only %" PRId64 " bytes", lwp->finished.result);
    const char *warning = arena_printf(
        arena,
        "a stop interrupted a %s call of thread %d in process %d: %s, so the job may have lost "
        "data; %s",
        arch_syscall_name(lwp->finished.number) ?: "system", lwp->tid, pid, outcome,
        mode == STOP_ALL ? "that is the risk of --stop all" : "that thread is not stopped again");
    *LIST_PUSH(arena, &harm_log.threads) = (struct harmed_thread){pid, lwp->tid, warning};
}

const char *harm_log_next_warning(void)
{
    if (harm_log.returned == harm_log.threads.count)
        return NULL;
    return harm_log.threads.items[harm_log.returned++].warning;
}
