#include "lwpstack/procfs.h"

#include <stdlib.h>
#include <unistd.h>

/* Looks take at most this share of the time. */
#define LOOK_SHARE 50
/* Some containers have a made-up /proc/loadavg, so a look is also due after this long. */
#define FORCED_LOOK_EVERY SECOND

static int compare_names(const void *a, const void *b)
{
    return compare_u64((uint64_t)((const struct census_name *)a)->pid,
                       (uint64_t)((const struct census_name *)b)->pid);
}

static struct census_name *find_seen(const struct family *family, pid_t pid)
{
    struct census_name key = {.pid = pid};
    const census_names *seen = &family->seen;
    return seen->count ? bsearch(&key, seen->items, seen->count, sizeof(key), compare_names) : NULL;
}

void family_forget(struct family *family, pid_t pid)
{
    struct census_name *seen = find_seen(family, pid);
    if (seen)
        seen->inode = 0;
    family->forced_look = 0;
}

static census_entries list_births(struct family *family, struct arena *arena)
{
    struct arena kept = {0};
    census_names now = census_list(&kept);
    census_entries births = {0};
    FOR_EACH (name, &now) {
        const struct census_name *seen = find_seen(family, name->pid);
        struct census_entry entry;
        /* lwpstack can be a descendant of its target. */
        if ((seen && seen->inode == name->inode) || name->pid == family->self)
            continue;
        if (census_look_up(name->pid, &entry) && !entry.exited)
            *LIST_PUSH(arena, &births) = entry;
        else
            name->inode = 0;
    }
    arena_clear(&family->arena);
    family->arena = kept;
    family->seen = now;
    return births;
}

census_entries family_find_newcomers(struct family *family, const tid_list *members,
                                     struct arena *arena)
{
    census_entries newcomers = {0};
    int64_t start = clock_now();
    if (start < family->next_look)
        return newcomers;
    pid_t newest = census_newest();
    if (newest == family->newest && start < family->forced_look)
        return newcomers;
    /* A process gets its ID a moment before it is listed, so each change is looked at twice. */
    family->forced_look = newest == family->newest ? start + FORCED_LOOK_EVERY : start;
    family->newest = newest;

    census_entries births = list_births(family, arena);
    tid_list known = {0};
    FOR_EACH (member, members)
        *LIST_PUSH(arena, &known) = *member;
    for (size_t before = 0; before < known.count;) {
        before = known.count;
        FOR_EACH (birth, &births) {
            if (ids_have(&known, birth->ppid) && !ids_have(&known, birth->pid)) {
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

void family_clear(struct family *family)
{
    arena_clear(&family->arena);
}
