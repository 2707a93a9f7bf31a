/* Reading and parsing the text files of /proc. */
#ifndef LWPSTACK_TARGET_PROCFS_H
#define LWPSTACK_TARGET_PROCFS_H

#include "lwpstack/target.h"

/* The whole file, with a NUL after it. NULL sets errno. `size` may be NULL. */
char *procfs_read_path(struct arena *arena, const char *path, size_t *size);
/* The same for /proc/PID/NAME. */
char *procfs_read(struct arena *arena, pid_t pid, const char *name, size_t *size);

/* Where /proc/PID/NAME leads, or NULL. */
const char *procfs_read_link(struct arena *arena, pid_t pid, const char *name);
/* Its file in fdinfo, or NULL. */
char *procfs_read_descriptor(struct arena *arena, pid_t pid, int fd);
tid_list procfs_list_descriptors(struct arena *arena, pid_t pid);

/* The text after "KEY:" in a status file, or "" if there is no such line. */
const char *procfs_field(const char *status, const char *key);
/* The number at `index` in such a field, or 0. */
uint64_t procfs_number(const char *status, const char *key, int index, int base);

/* In the masks of a status file. */
static inline uint64_t procfs_signal_bit(int signal)
{
    return UINT64_C(1) << (signal - 1);
}

/* The ID in the innermost PID namespace, or 0 if that is the reader's. */
pid_t procfs_inner_id(const char *status);

/* The words of a cmdline or environ file. */
text_list procfs_split(const char *text, size_t size, struct arena *arena);

enum {
    PROCFS_FORKED = 0x40,
    PROCFS_KERNEL_THREAD = 0x200000,
};

struct procfs_stat {
    char name[64];
    char state;
    pid_t ppid;
    unsigned flags;
    uint64_t user_time, start_time; /* in clock ticks */
    int64_t cpu_time, children_time;
    uint64_t resident; /* in bytes */
    int wait_status;
};

bool procfs_parse_stat(const char *text, struct procfs_stat *stat);
/* The numbers among the names in a directory. False sets errno. Closes `fd`. */
bool procfs_list_ids(int fd, struct arena *arena, tid_list *ids);
/* Parses a maps file in place: the paths point into `text`. */
mapping_list procfs_parse_maps(char *text, struct arena *arena);

#endif
