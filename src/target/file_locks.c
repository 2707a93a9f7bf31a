/* Who holds a file lock. A lock of flock's, or an OFD lock, belongs to an open file, which can
 * outlive the process that /proc/locks names. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "process.h"
#include "procfs.h"

struct lock {
    bool waiting;
    char kind[16];
    pid_t pid; /* -1 for an OFD lock */
    uint64_t inode;
    const char *range;
};

/* A line is like "3: -> POSIX  ADVISORY  WRITE 812 08:01:4711 0 EOF", where the arrow marks one
 * that waits for the lock above. */
static bool parse_lock(char *line, struct lock *lock)
{
    char *rest = strchr(line, ' '), *words[5];
    *lock = (struct lock){.waiting = strstr(line, "->")};
    rest = rest ? rest + strspn(rest, " ->") : "";
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (!*rest || !(words[i] = strtok_r(rest, " ", &rest)))
            return false;
    }
    snprintf(lock->kind, sizeof(lock->kind), "%s", words[0]);
    lock->pid = (pid_t)strtol(words[3], NULL, 10);
    lock->inode = strtoull((strrchr(words[4], ':') ?: ":") + 1, NULL, 10);
    lock->range = rest;
    return true;
}

static char *read_descriptor(pid_t pid, int fd, struct arena *arena)
{
    return procfs_read(arena, pid, arena_printf(arena, "fdinfo/%d", fd), NULL);
}

static uint64_t inode_of(pid_t pid, int fd, struct arena *arena)
{
    uint64_t inode = procfs_number(read_descriptor(pid, fd, arena) ?: "", "ino", 0, 10);
    struct stat file;
    /* Before Linux 5.14, only the file system knows. */
    if (!inode && stat(arena_printf(arena, "/proc/%d/fd/%d", pid, fd), &file) == 0)
        inode = file.st_ino;
    return inode;
}

/* False if no lock is listed as the one that the process waits for, or several are. */
static bool find_blocker(pid_t pid, uint64_t inode, bool in_flock, struct lock *blocker,
                         struct arena *arena)
{
    struct lock held = {0}, lock;
    size_t count = 0;
    char *text = procfs_read_path(arena, "/proc/locks", NULL);
    for (char *line; (line = strsep(&text, "\n"));) {
        if (!parse_lock(line, &lock) || lock.inode != inode)
            continue;
        if (!lock.waiting) {
            held = lock;
        } else if (held.range && (lock.pid == pid || lock.pid == -1) &&
                   in_flock == (strcmp(lock.kind, "FLOCK") == 0)) {
            *blocker = held;
            held.range = NULL;
            count++;
        }
    }
    return count == 1;
}

static bool has_lock(const struct holding *holding, const struct lock *wanted, struct arena *arena)
{
    char *text = read_descriptor(holding->pid, holding->fd, arena);
    struct lock lock;
    for (char *line; (line = strsep(&text, "\n"));) {
        if (text_starts_with(line, "lock:") && parse_lock(line, &lock) &&
            lock.inode == wanted->inode && strcmp(lock.kind, wanted->kind) == 0 &&
            strcmp(lock.range, wanted->range) == 0)
            return true;
    }
    return false;
}

tid_list target_find_lock_holders(struct target *target, int fd, bool in_flock, struct arena *arena)
{
    const char *name = target_descriptor_name(target, fd, arena);
    /* In a container, /proc/locks leaves out the locks of processes that have exited. */
    struct lock blocker = {
        .kind = "FLOCK", .inode = inode_of(target->live_tid, fd, arena), .range = "0 EOF"};
    tid_list holders = {0};
    if (!find_blocker(target->facts.pid, blocker.inode, in_flock, &blocker, arena) && !in_flock)
        return holders;
    holding_list holdings = {0};
    if (name && strcmp(blocker.kind, "POSIX") != 0)
        holdings = census_find_holders(&(text_list){&name, 1, 1}, arena);
    FOR_EACH (holding, &holdings) {
        if ((!holders.count || holders.items[holders.count - 1] != holding->pid) &&
            has_lock(holding, &blocker, arena))
            *LIST_PUSH(arena, &holders) = holding->pid;
    }
    struct census_entry named;
    if (!holders.count && blocker.pid > 0 && census_look_up(blocker.pid, &named) && !named.exited)
        *LIST_PUSH(arena, &holders) = blocker.pid;
    return holders;
}
