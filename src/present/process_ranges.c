/* Names sets of processes compactly, by ranges of ranks or of PIDs. */
#include <stdlib.h>
#include <string.h>

#include "lwpstack/present.h"

/* These limits keep the text short. Further numbers and hosts are only counted. */
#define MAX_RANGES 32
#define MAX_HOSTS 4

static int compare_numbers(const void *left, const void *right)
{
    int a = *(const int *)left, b = *(const int *)right;
    return (a > b) - (a < b);
}

void numbers_sort_unique(number_list *numbers)
{
    LIST_SORT(numbers, compare_numbers);
    size_t count = 0;
    FOR_EACH (number, numbers) {
        if (!count || *number != numbers->items[count - 1])
            numbers->items[count++] = *number;
    }
    numbers->count = count;
}

const char *ranges_text(number_list *numbers, size_t max_ranges, struct arena *arena)
{
    numbers_sort_unique(numbers);
    size_t count = numbers->count;
    const char *text = "";
    size_t last = 0;
    for (size_t first = 0, ranges = 0; first < count; first = last + 1, ranges++) {
        if (ranges == max_ranges)
            return arena_printf(arena, "%s and %zu more", text, count - first);
        last = first;
        while (last + 1 < count && numbers->items[last + 1] - 1 == numbers->items[last])
            last++;
        text = arena_printf(arena, "%s%s%d", text, first ? "," : "", numbers->items[first]);
        if (last > first)
            text = arena_printf(arena, "%s-%d", text, numbers->items[last]);
    }
    return text;
}

static int compare_hosts(const void *a, const void *b)
{
    return strverscmp((*(const struct process *const *)a)->host ?: "",
                      (*(const struct process *const *)b)->host ?: "");
}

/* Names processes by PID, one host after another. Sorts `processes` by host. */
static const char *pids_text(process_refs *processes, bool with_hosts, const char *noun,
                             struct arena *arena)
{
    LIST_SORT(processes, compare_hosts);
    const char *text = "";
    size_t host_count = 0, pid_count = 0;
    number_list pids = {0};
    FOR_EACH (process, processes) {
        *LIST_PUSH(arena, &pids) = (*process)->pid;
        bool is_last = process + 1 == processes->items + processes->count;
        if (!is_last && compare_hosts(process, process + 1) == 0)
            continue;
        const char *ranges = ranges_text(&pids, MAX_RANGES / MAX_HOSTS, arena);
        if (host_count < MAX_HOSTS) {
            text = arena_printf(arena, "%s%s%s", text, pid_count ? ", " : "", ranges);
            if (with_hosts)
                text = arena_printf(arena, "%s on %s", text, (*process)->host ?: "?");
        }
        host_count++;
        pid_count += pids.count;
        pids.count = 0;
    }
    if (host_count > MAX_HOSTS)
        text = arena_printf(arena, "%s, and those on %zu more hosts", text, host_count - MAX_HOSTS);
    const char *plural = text_ends_with(noun, "s") ? "es" : "s";
    return arena_printf(arena, "%s%s %s", noun, pid_count == 1 ? "" : plural, text);
}

static const char *ranks_text(number_list *ranks, struct arena *arena)
{
    const char *ranges = ranges_text(ranks, MAX_RANGES, arena);
    return arena_printf(arena, "rank%s %s", ranks->count > 1 ? "s" : "", ranges);
}

static const char *const nouns[] = {
    [WORKER_NONE] = "process", [WORKER_OF_RANK] = "worker", [WORKER_LOADER] = "loader worker"};

/* The workers of several ranks go by those ranks alone. */
static const char *workers_text(process_refs *workers, enum worker_kind kind, bool with_hosts,
                                struct arena *arena)
{
    number_list ranks = {0};
    FOR_EACH (worker, workers) {
        if (!kind || !(*worker)->has_parent_rank)
            return pids_text(workers, with_hosts, nouns[kind], arena);
        *LIST_PUSH(arena, &ranks) = (*worker)->parent_rank;
    }
    const char *parents = ranks_text(&ranks, arena);
    if (ranks.count > 1)
        return arena_printf(arena, "%ss of %s", nouns[kind], parents);
    return arena_printf(arena, "%s of %s", pids_text(workers, with_hosts, nouns[kind], arena),
                        parents);
}

const char *processes_text(const process_refs *processes, bool with_ranks, bool with_hosts,
                           struct arena *arena)
{
    SCOPED_ARENA(scratch);
    number_list ranks = {0};
    process_refs others[COUNT_OF(nouns)] = {0};
    FOR_EACH (process, processes) {
        if (with_ranks && (*process)->has_rank)
            *LIST_PUSH(&scratch, &ranks) = (*process)->rank;
        else
            *LIST_PUSH(&scratch, &others[with_ranks ? (*process)->worker : WORKER_NONE]) = *process;
    }
    const char *text = ranks.count ? ranks_text(&ranks, &scratch) : "";
    for (enum worker_kind kind = COUNT_OF(nouns); kind-- > 0;) {
        if (others[kind].count)
            text = arena_printf(&scratch, "%s%s%s", text, *text ? " and " : "",
                                workers_text(&others[kind], kind, with_hosts, &scratch));
    }
    return arena_strdup(arena, text);
}

const char *process_role_text(const struct process *process, struct arena *arena)
{
    if (process->has_rank)
        return arena_printf(arena, "rank %d", process->rank);
    if (process->worker && process->has_parent_rank)
        return arena_printf(arena, "%s of rank %d", nouns[process->worker], process->parent_rank);
    return process->worker ? nouns[process->worker] : NULL;
}

bool snapshot_spans_hosts(const struct snapshot *snapshot)
{
    FOR_EACH (process, &snapshot->processes) {
        if (!text_equal(process->host, snapshot->processes.items[0].host))
            return true;
    }
    FOR_EACH (failure, &snapshot->failures) {
        if (!snapshot->processes.count ||
            !text_equal(failure->host, snapshot->processes.items[0].host))
            return true;
    }
    return false;
}
