/* Decides which processes are the ranks of a job. The variables that give a rank are inherited, so
 * the launchers above a rank and the workers below it seem to have one too. Running this again on
 * its own result changes nothing. */
#include <string.h>

#include "diagnosis.h"

#define MAX_ANCESTORS 8

static struct process *parent_of(const struct diagnosis *diagnosis, const struct process *process)
{
    const struct process *parent =
        process_index_find_process(diagnosis, process->source, process->host, process->ppid);
    return parent == process ? NULL : (struct process *)parent;
}

static bool is_loader_worker(const struct process *process)
{
    for (size_t i = 0; process->threads.count && i < process->threads.items->frames.count; i++) {
        if (frame_is(&process->threads.items->frames.items[i], "torch/utils/data/_utils/worker.py",
                     "_worker_loop"))
            return true;
    }
    return false;
}

static bool awaits_ranks(const struct process *process)
{
    FOR_EACH (thread, &process->threads) {
        struct known_call call = known_call_of(process, thread);
        if (known_call_awaits_ranks(&call))
            return true;
    }
    return false;
}

bool rank_is_proven(const struct process *process)
{
    return process->world.source == RANK_SOURCE_TORCH || awaits_ranks(process);
}

bool process_is_wrapper(const struct process *process)
{
    static const char *const wrappers[] = {"sh",   "bash",    "dash",    "zsh", "ksh",
                                           "time", "timeout", "unshare", "sudo"};
    const char *program = text_basename(process->cmdline.count ? process->cmdline.items[0] : "");
    if (*program == '-')
        program++; /* a login shell */
    for (size_t i = 0; i < COUNT_OF(wrappers); i++) {
        if (text_equal(program, wrappers[i]))
            return true;
    }
    return false;
}

/* torch.distributed only confirms what a framework's variables say, or stands in for them. */
static int level_of(const struct process *process)
{
    return process->world.source == RANK_SOURCE_TORCH ? RANK_SOURCE_FRAMEWORK
                                                      : (int)process->world.source;
}

static bool launches(const struct process *ancestor, const struct process *process)
{
    if (level_of(process) > level_of(ancestor))
        return !rank_is_proven(ancestor);
    if (ancestor->rank != process->rank)
        return false;
    if (process_is_wrapper(ancestor))
        return true;
    bool runs_the_program =
        process->python_version && !ancestor->python_version && ancestor->threads.count == 1;
    return (runs_the_program || rank_is_proven(process)) && !rank_is_proven(ancestor);
}

/* multiprocessing gives a child its parent's variables, where a launcher would set new ones. */
static bool has_launchers_rank(const struct process *process, const struct process *launcher)
{
    bool is_copy = process->forked;
    FOR_EACH (word, &process->cmdline)
        is_copy |= text_starts_with(*word, "from multiprocessing.");
    return is_copy && launcher->rank == process->rank && !rank_is_proven(process) &&
           launcher->world.source == process->world.source &&
           launcher->world.size == process->world.size;
}

static void drop_rank(struct process *process)
{
    process->has_rank = false;
    process->rank = 0;
    process->world = (struct world){0};
}

static void drop_launchers_ranks(struct diagnosis *diagnosis)
{
    size_t count = diagnosis->processes.count;
    bool *is_launcher = arena_alloc(&diagnosis->scratch, count * sizeof(bool));
    bool *has_copy = arena_alloc(&diagnosis->scratch, count * sizeof(bool));
    for (size_t i = 0; i < count; i++) {
        const struct process *process = diagnosis->processes.items[i], *ancestor = process;
        if (!process->has_rank || !process->threads.count)
            continue;
        is_launcher[i] |=
            thread_has_role(process->threads.items, FRAME_LAUNCHES) && !rank_is_proven(process);
        for (int up = 0; up < MAX_ANCESTORS && (ancestor = parent_of(diagnosis, ancestor)); up++) {
            size_t number = process_index_number(diagnosis, ancestor);
            if (ancestor->has_rank && !is_launcher[number])
                is_launcher[number] = launches(ancestor, process);
        }
    }
    /* A shell that a rank has started is its worker, whatever it runs in its turn. */
    for (size_t i = 0; i < count; i++) {
        const struct process *process = diagnosis->processes.items[i], *ancestor = process;
        for (int up = 0;
             is_launcher[i] && up < MAX_ANCESTORS && (ancestor = parent_of(diagnosis, ancestor));
             up++)
            is_launcher[i] = !ancestor->has_rank || ancestor->rank != process->rank ||
                             is_launcher[process_index_number(diagnosis, ancestor)] ||
                             !process_is_wrapper(process);
    }
    for (size_t i = 0; i < count; i++) {
        const struct process *process = diagnosis->processes.items[i];
        const struct process *parent = process->has_rank ? parent_of(diagnosis, process) : NULL;
        has_copy[i] = parent && is_launcher[process_index_number(diagnosis, parent)] &&
                      has_launchers_rank(process, parent);
    }
    for (size_t i = 0; i < count; i++) {
        if (is_launcher[i] || has_copy[i])
            drop_rank((struct process *)diagnosis->processes.items[i]);
    }
}

/* Returns the rank that the process works for, or -1. A rank can also start its peers, as PyTorch
 * Lightning's first one does. Those have another rank, or none as yet. */
static int find_parent_rank(const struct diagnosis *diagnosis, const struct process *process,
                            bool is_loader)
{
    const struct process *ancestor = process;
    for (int up = 0; up < MAX_ANCESTORS && (ancestor = parent_of(diagnosis, ancestor)); up++) {
        if (!ancestor->has_rank && !ancestor->has_parent_rank)
            continue;
        int rank = ancestor->has_rank ? ancestor->rank : ancestor->parent_rank;
        bool inherits = process->has_rank
                            ? process->rank == rank || level_of(process) < level_of(ancestor)
                            : process->forked;
        return inherits || is_loader ? rank : -1;
    }
    return is_loader && process->has_rank ? process->rank : -1;
}

void rank_roles_resolve(struct diagnosis *diagnosis)
{
    drop_launchers_ranks(diagnosis);
    FOR_EACH (item, &diagnosis->processes) {
        struct process *process = (struct process *)*item;
        bool is_loader = is_loader_worker(process);
        int rank = process->has_parent_rank ? -1 : find_parent_rank(diagnosis, process, is_loader);
        if (is_loader)
            process->worker = WORKER_LOADER;
        if (rank < 0)
            continue;
        drop_rank(process);
        process->worker = process->worker ?: WORKER_OF_RANK;
        process->has_parent_rank = true;
        process->parent_rank = rank;
    }
}
