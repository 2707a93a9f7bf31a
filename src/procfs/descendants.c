#include "lwpstack/procfs.h"

#include <stdlib.h>
#include <unistd.h>

/* Looks take at most this share of the time. */
#define LOOK_SHARE 50
/* Some containers have a made-up /proc/loadavg, so a look is also due after this long. */
#define FORCED_LOOK_EVERY SECOND

static int compare_names(const void *a, const void *b)
{
    return compare_u64((uint64_t)((const struct proc_dirent *)a)->pid,
                       (uint64_t)((const struct proc_dirent *)b)->pid);
}

static struct proc_dirent *find_seen(const struct descendant_scanner *family, pid_t pid)
{
    struct proc_dirent key = {.pid = pid};
    const proc_dirent_list *seen = &family->seen;
    return seen->count ? bsearch(&key, seen->items, seen->count, sizeof(key), compare_names) : NULL;
}

void descendants_forget(struct descendant_scanner *family, pid_t pid)
{
    struct proc_dirent *seen = find_seen(family, pid);
    if (seen)
        seen->inode = 0;
    family->forced_look = 0;
}

static proc_info_list list_births(struct descendant_scanner *family, struct arena *arena)
{
    struct arena kept = {0};
    proc_dirent_list now = proc_list(&kept);
    proc_info_list births = {0};
    FOR_EACH (name, &now) {
        const struct proc_dirent *seen = find_seen(family, name->pid);
        struct proc_info entry;
        /* lwpstack can be a descendant of its target. */
        if ((seen && seen->inode == name->inode) || name->pid == family->self)
            continue;
        if (proc_read_info(name->pid, &entry) && !entry.exited)
            *LIST_PUSH(arena, &births) = entry;
        else
            name->inode = 0;
    }
    arena_clear(&family->arena);
    family->arena = kept;
    family->seen = now;
    return births;
}

proc_info_list descendants_find_new(struct descendant_scanner *family, const id_list *members,
                                    struct arena *arena)
{
    proc_info_list newcomers = {0};
    int64_t start = clock_now();
    if (start < family->next_look)
        return newcomers;
    pid_t newest = proc_last_pid();
    if (newest == family->newest && start < family->forced_look)
        return newcomers;
    /* A process gets its ID a moment before it is listed, so each change is looked at twice. */
    family->forced_look = newest == family->newest ? start + FORCED_LOOK_EVERY : start;
    family->newest = newest;

    proc_info_list births = list_births(family, arena);
    id_list known = {0};
    FOR_EACH (member, members)
        *LIST_PUSH(arena, &known) = *member;
    for (size_t before = 0; before < known.count;) {
        before = known.count;
        FOR_EACH (birth, &births) {
            if (id_list_has(&known, birth->ppid) && !id_list_has(&known, birth->pid)) {
                *LIST_PUSH(arena, &known) = birth->pid;
                *LIST_PUSH(arena, &newcomers) = *birth;
            }
        }
    }
    /* The first look reads every process, and says nothing of what later ones cost. */
    if (family->next_look)
        family->next_look = start + (int64_t)min_u64((uint64_t)(clock_now() - start) * LOOK_SHARE,
                                                     FORCED_LOOK_EVERY);
    else
        family->next_look = start;
    return newcomers;
}

void descendants_clear(struct descendant_scanner *family)
{
    arena_clear(&family->arena);
}
