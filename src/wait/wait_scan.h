/* What the files of `wait` share. */
#ifndef LWPSTACK_WAIT_WAIT_SCAN_H
#define LWPSTACK_WAIT_WAIT_SCAN_H

#include "lwpstack/wait.h"

/* The processes behind one pipe, file or child. */
struct owner_search {
    enum wait_kind kind;
    int detail;
    const char *object;
    bool searched;
    thread_id_list owners;
};

/* One look at a scene. */
struct wait_scan {
    struct wait_context *context;
    struct arena scratch;
    int64_t naming_deadline; /* names are a comfort, and must not hold up a dump */
    struct object_name_entry *object_names;
    /* By the waiter's index; each is read when it is first needed. */
    pid_t *inner_tids;
    const struct pystack **python_stacks;
    /* So are these, which are about all threads. */
    struct python_lock_uses *lock_uses;
    LIST(struct owner_search) owner_searches;
    bool threads_checked, no_new_threads;
};

/* wait_scan.c */

struct object_name {
    bool searched;
    const char *text;
};

/* The place for the name of what is at `address`, or NULL if there is no time to look for one. */
struct object_name *wait_scan_object_name(struct wait_scan *scan, remote_addr address);
/* Whether one of the innermost native frames has `substring` in its name. */
bool waiter_is_in_function(const struct waiter *waiter, const char *substring);

/* syscalls_x86_64.c */

/* Fills in what the call alone says. False if it does not wait at all. */
bool syscall_describe(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait);
bool syscall_can_deadlock(long syscall);
/* Of a wait for a child: its PID as the parent knows it, or 0 for any. */
pid_t syscall_awaited_child(const struct waiter *waiter);
bool syscall_is_untimed_futex(const struct waiter *waiter);
bool syscall_is_flock(const struct waiter *waiter);

/* libc_locks.c */

/* Tells the C library's primitives apart, for a wait that is a WAIT_FUTEX. */
void libc_lock_describe(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait);

/* python_waits.c */

/* Replaces the wait by what it is to Python, if it is something else there. */
void python_wait_describe(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait);
void python_wait_describe_gil(struct wait_scan *scan, struct wait *wait);

/* Its Python stack as it is now. NULL if it has none that is whole. */
const struct pystack *python_wait_current_stack(struct wait_scan *scan,
                                                const struct waiter *waiter);

/* python_lock_owner.c */

/* For a wait on a plain Python Lock, which records no owner. */
void python_lock_infer_owner(struct wait_scan *scan, const struct waiter *waiter,
                             struct wait *wait);

/* owners.c */

/* These two give NULL if there is none. The TID is as the process itself knows it. */
const struct waiter *owner_by_tid(struct wait_scan *scan, pid_t tid);
const struct waiter *owner_by_thread_pointer(const struct wait_scan *scan,
                                             remote_addr thread_pointer);
void owner_add_thread(const struct wait_scan *scan, struct wait *wait, const struct waiter *owner);
void owner_add_process(const struct wait_scan *scan, struct wait *wait, pid_t pid);
/* Whether no thread was born since the stacks were read, which could be an owner. */
bool owners_no_new_threads(struct wait_scan *scan);
enum orphaning owner_orphaning_cause(const struct wait_scan *scan);

/* process_waits.c */

/* Finds the processes behind pipes, children and file locks. */
void process_wait_find_owners(struct wait_scan *scan, const struct waiter *waiter,
                              struct wait *wait);

#endif
