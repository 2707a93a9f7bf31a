/* What descriptors stand for, and who else has the same open. Only links in /proc are read: the
 * files themselves may be on a server that does not answer. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "process.h"
#include "procfs.h"

#define LONGEST_SEARCH (500 * MILLISECOND)

const char *target_descriptor_name(struct target *target, int fd, struct arena *arena)
{
    return procfs_read_link(arena, target->live_tid, arena_printf(arena, "fd/%d", fd));
}

static void add_holdings(pid_t pid, const text_list *names, holding_list *holdings,
                         struct arena *arena)
{
    SCOPED_ARENA(scratch);
    int folder CLEANUP(fd_close) =
        open(arena_printf(&scratch, "/proc/%d/fd", pid), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    tid_list numbers = procfs_list_descriptors(&scratch, pid);
    FOR_EACH (number, &numbers) {
        char link[PATH_MAX];
        const char *entry = arena_printf(&scratch, "%d", *number);
        ssize_t length = readlinkat(folder, entry, link, sizeof(link) - 1);
        link[length < 0 ? 0 : length] = '\0';
        FOR_EACH (name, names) {
            /* The link's own permissions are the descriptor's mode. */
            struct stat mode;
            if (strcmp(text_basename(*name), text_basename(link)) == 0 &&
                fstatat(folder, entry, &mode, AT_SYMLINK_NOFOLLOW) == 0)
                *LIST_PUSH(arena, holdings) = (struct holding){
                    *name, pid, *number, mode.st_mode & S_IRUSR, mode.st_mode & S_IWUSR};
        }
    }
}

holding_list census_find_holders(const text_list *names, struct arena *arena)
{
    int64_t deadline = clock_now() + LONGEST_SEARCH;
    census_names processes = census_list(arena);
    holding_list holdings = {0};
    FOR_EACH (process, &processes) {
        if (clock_now() > deadline)
            return (holding_list){0};
        add_holdings(process->pid, names, &holdings, arena);
    }
    return holdings;
}
