/* The state of one pass over a process's waits, and the functions that describe a wait.
 *
 * A description starts from the syscall. libc_locks.c, python_waits.c and process_owners.c then
 * refine it in turn, each where it knows more. */
#ifndef LWPSTACK_WAIT_WAIT_SCAN_H
#define LWPSTACK_WAIT_WAIT_SCAN_H

#include "lwpstack/wait.h"

/* One search for the processes that can end a wait on a pipe, a file lock or a child. The first
 * four fields say what is waited for. */
struct owner_search {
    enum wait_kind kind;
    pid_t child;   /* from syscall_awaited_child */
    bool is_flock; /* from syscall_is_flock */
    const char *object;
    bool searched;
    thread_id_list owners;
};

/* One pass, either the scan or the confirmation, with what it has read so far. */
struct wait_scan {
    struct wait_context *context;
    struct arena scratch; /* cleared when the pass ends */
    /* Names of locks are optional, and must not hold up a dump, so no search for one starts after
     * this time. It is 0 in the confirmation, which needs no names. */
    int64_t naming_deadline;
    struct object_name_entry *object_names; /* a hash table, by address */

    /* The rest is filled in when it is first needed. The two arrays are indexed like `waiters`. */
    pid_t *inner_tids;
    const struct pystack **python_stacks;
    struct python_lock_uses *lock_uses;
    LIST(struct owner_search) owner_searches;
    bool threads_checked, no_new_threads; /* the cached result of owners_no_new_threads */
};

/* wait_scan.c */

/* The name of the variable that holds a lock or another object that is waited on. */
struct object_name {
    bool searched;
    const char *text; /* NULL if the search found none */
};

/* Returns the cached name of the object at `address`, which the caller fills in if `searched` is
 * false. Returns NULL for a new address once the naming deadline has passed. */
struct object_name *wait_scan_object_name(struct wait_scan *scan, remote_addr address);
/* Whether one of the thread's innermost frames has `substring` in its function's name. Only frames
 * in the module that made the syscall count, which is normally the C library. */
bool waiter_is_in_function(const struct waiter *waiter, const char *substring);

/* syscalls_x86_64.c */

/* Initialises `wait` with what the syscall and its arguments show. Returns false if the thread is
 * neither in a syscall nor in state D, and so has no wait. */
bool syscall_describe(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait);
bool syscall_can_deadlock(long syscall);
/* For a WAIT_CHILD: returns the child's PID in its parent's PID namespace, or 0 for any child. */
pid_t syscall_awaited_child(const struct waiter *waiter);
bool syscall_is_untimed_futex(const struct waiter *waiter);
bool syscall_is_flock(const struct waiter *waiter);

/* libc_locks.c */

/* Refines a WAIT_FUTEX into a mutex, a join or another primitive of the C library, with its name
 * and owner where they can be found. */
void libc_lock_describe(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait);

/* python_waits.c */

/* Refines the wait into a Python one, such as on a Lock or a Queue, if Python code made it so. */
void python_wait_describe(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait);
/* Initialises `wait` as a wait for the GIL, whose holder is the owner. */
void python_wait_describe_gil(struct wait_scan *scan, struct wait *wait);

/* Returns the thread's Python stack as read in this pass, or NULL if that is empty or truncated.
 * The stack lasts until the pass ends. */
const struct pystack *python_wait_current_stack(struct wait_scan *scan,
                                                const struct waiter *waiter);

/* python_lock_owner.c */

/* Infers the owner of a threading.Lock, which records none, or else that the lock is orphaned. */
void python_lock_infer_owner(struct wait_scan *scan, const struct waiter *waiter,
                             struct wait *wait);

/* owner_list.c */

/* Finds a thread by its TID in the process's own PID namespace. Returns NULL if there is none. */
const struct waiter *owner_by_tid(struct wait_scan *scan, pid_t tid);
/* Returns NULL if no thread has that thread pointer, or if it is 0. */
const struct waiter *owner_by_thread_pointer(const struct wait_scan *scan,
                                             remote_addr thread_pointer);
void owner_add_thread(const struct wait_scan *scan, struct wait *wait, const struct waiter *owner);
void owner_add_process(const struct wait_scan *scan, struct wait *wait, pid_t pid);
/* Whether no thread has started since the capture. Only then can a lock be called orphaned, as a
 * new thread could be its owner. */
bool owners_no_new_threads(struct wait_scan *scan);
/* Why an owner is missing: a fork if the process has forked without exec, and otherwise an exit. */
enum orphan_cause owner_orphan_cause(const struct wait_scan *scan);

/* process_owners.c */

/* Sets the owners of a wait on a pipe, a child or a file lock. Other waits are left alone. */
void process_wait_find_owners(struct wait_scan *scan, const struct waiter *waiter,
                              struct wait *wait);

#endif
