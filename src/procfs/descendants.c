/* Finding new descendants of a set of processes, by comparing each listing of /proc with the
 * previous one. A scan is skipped while the kernel has allocated no new PID. */
#include "lwpstack/procfs.h"

#include <stdlib.h>
#include <unistd.h>

/* Scans start at least this many times their own duration apart, up to MAX_SCAN_INTERVAL, so that
 * they take about 2% of the time at most. */
#define SCAN_BACKOFF_FACTOR 50
/* Some containers fake /proc/loadavg, so a scan is due after this long even if the last PID seems
 * unchanged. */
#define MAX_SCAN_INTERVAL SECOND

static int compare_pids(const void *a, const void *b)
{
    return compare_u64((uint64_t)((const struct proc_dirent *)a)->pid,
                       (uint64_t)((const struct proc_dirent *)b)->pid);
}

static struct proc_dirent *find_seen(const struct descendant_scanner *scanner, pid_t pid)
{
    struct proc_dirent key = {.pid = pid};
    const proc_dirent_list *seen = &scanner->seen;
    return seen->count ? bsearch(&key, seen->items, seen->count, sizeof(key), compare_pids) : NULL;
}

void descendants_forget(struct descendant_scanner *scanner, pid_t pid)
{
    struct proc_dirent *seen = find_seen(scanner, pid);
    if (seen)
        seen->inode = 0;
    scanner->forced_scan = 0;
}

/* Lists /proc again, and returns the live processes that the previous listing lacked. An entry
 * whose inode is set to 0 matches nothing, so the next scan reads that PID again. */
static proc_info_list list_new_processes(struct descendant_scanner *scanner, struct arena *arena)
{
    struct arena listing_arena = {0};
    proc_dirent_list listing = proc_list(&listing_arena);
    proc_info_list new_processes = {0};
    FOR_EACH (dirent, &listing) {
        const struct proc_dirent *seen = find_seen(scanner, dirent->pid);
        struct proc_info info;
        /* Skip lwpstack itself too, as it can be a descendant of its target. */
        if ((seen && seen->inode == dirent->inode) || dirent->pid == scanner->self)
            continue;
        if (proc_read_info(dirent->pid, &info) && !info.exited)
            *LIST_PUSH(arena, &new_processes) = info;
        else
            dirent->inode = 0;
    }
    arena_clear(&scanner->arena);
    scanner->arena = listing_arena;
    scanner->seen = listing;
    return new_processes;
}

proc_info_list descendants_find_new(struct descendant_scanner *scanner, const id_list *ancestors,
                                    struct arena *arena)
{
    proc_info_list descendants = {0};
    int64_t start = clock_now();
    if (start < scanner->next_scan)
        return descendants;
    pid_t last_pid = proc_last_pid();
    if (last_pid == scanner->last_pid && start < scanner->forced_scan)
        return descendants;
    /* A process gets its PID a moment before /proc lists it, so each change causes two scans. */
    scanner->forced_scan = last_pid == scanner->last_pid ? start + MAX_SCAN_INTERVAL : start;
    scanner->last_pid = last_pid;

    proc_info_list new_processes = list_new_processes(scanner, arena);
    id_list tree_pids = {0};
    FOR_EACH (ancestor, ancestors)
        *LIST_PUSH(arena, &tree_pids) = *ancestor;
    /* A child can be listed before its parent, so repeat until a pass adds nothing. */
    for (size_t previous_count = 0; previous_count < tree_pids.count;) {
        previous_count = tree_pids.count;
        FOR_EACH (process, &new_processes) {
            if (id_list_has(&tree_pids, process->ppid) && !id_list_has(&tree_pids, process->pid)) {
                *LIST_PUSH(arena, &tree_pids) = process->pid;
                *LIST_PUSH(arena, &descendants) = *process;
            }
        }
    }
    /* The first scan reads every process, so its cost says nothing about later scans. */
    int64_t cost = scanner->next_scan ? clock_now() - start : 0;
    scanner->next_scan = start + min_i64(cost * SCAN_BACKOFF_FACTOR, MAX_SCAN_INTERVAL);
    return descendants;
}

void descendants_clear(struct descendant_scanner *scanner)
{
    arena_clear(&scanner->arena);
}
