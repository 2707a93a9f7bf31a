/* The state of one pass over a process's waits, and the functions that describe a wait.
 *
 * A description starts from the syscall. libc_locks.c, native_guards.c, python_waits.c and
 * process_owners.c then refine it in turn, each where it knows more. Once every thread has a
 * description, the owners that depend on what other threads are doing are inferred. */
#ifndef LWPSTACK_WAIT_WAIT_SCAN_H
#define LWPSTACK_WAIT_WAIT_SCAN_H

#include "lwpstack/wait.h"

/* One search for the processes that can end a wait on a pipe, a socket, a file lock or a child.
 * The first four fields say what is waited for. */
struct owner_search {
    enum wait_kind kind;
    pid_t child;   /* from syscall_awaited_child */
    int lock_fd;   /* for a file lock; two files can have one name */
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
    int64_t resleep_deadline; /* until when gil_waits.c waits for threads to sleep; 0 if not set */
    uint64_t handled_signals; /* from target_handled_signals */
    bool handles_signals;     /* it handles one of those, or SIGINT in a way of its own */
    struct object_name_entry *object_names; /* a hash table, by address */

    /* The rest is filled in when it is first needed. The two arrays are indexed like `waiters`. */
    pid_t *inner_tids;
    const struct pystack **python_stacks;
    struct python_lock_uses *lock_uses;
    struct pypools *pools;
    LIST(struct owner_search) owner_searches;
    id_list own_chain; /* lwpstack's processes below the target, once `has_own_chain` is set */
    bool has_own_chain;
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

/* Whether the thread is still in the wait that the scan found, and is idle there. */
bool waiter_is_idle(const struct wait_scan *scan, const struct waiter *waiter);
/* The words among the innermost `size` bytes of a sleeping thread's stack that point to data. */
address_list waiter_stack_pointers(struct wait_scan *scan, const struct waiter *waiter,
                                   size_t size);

/* syscalls_x86_64.c */

struct awaited_fd {
    int fd;
    bool writes; /* the thread waits to write to it, and not to read */
};

typedef LIST(struct awaited_fd) awaited_fd_list;

/* The descriptors that a read, a write, a poll or a select waits on. The list is empty for any
 * other call, and if there are many. */
awaited_fd_list syscall_awaited_fds(struct wait_scan *scan, const struct waiter *waiter,
                                    const struct wait *wait);

/* Initialises `wait` with what the syscall and its arguments show. Returns false if the thread is
 * neither in a syscall nor in state D, and so has no wait. */
bool syscall_describe(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait);
bool syscall_can_deadlock(long syscall);
/* For a WAIT_CHILD: returns the child's PID in its parent's PID namespace, or 0 for any child. */
pid_t syscall_awaited_child(const struct waiter *waiter);
bool syscall_is_untimed_futex(const struct waiter *waiter);
bool syscall_is_flock(const struct waiter *waiter);

/* descriptors.c */

/* Names the file, pipe or socket that is waited on. */
void descriptor_describe(struct wait_context *context, int fd, struct wait *wait);

/* libc_locks.c */

/* Refines a WAIT_FUTEX into a mutex, a join or another primitive of the C library, with its name
 * and owner where they can be found. */
void libc_lock_describe(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait);

/* native_guards.c */

/* Recognises a wait for a C++ static, a once-flag, the dynamic loader or an OpenMP team. */
void native_guard_describe(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait);

/* gil_waits.c */

/* Sets each waiter's `awaits_gil` and `keeps_gil`. It may begin new read sessions. */
void gil_waits_find(struct wait_scan *scan);
/* Whether the thread may be waiting for the GIL, although it was captured running. */
bool gil_may_be_awaited(const struct wait_context *context, const struct waiter *waiter);
/* Initialises `wait` if the thread waits for the GIL, or for the world to stop or to start again.
 * Returns whether it does. */
bool gil_wait_describe(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait);

/* python_waits.c */

/* Refines the wait into a Python one, such as on a Lock or a Queue, if Python code made it so. */
void python_wait_describe(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait);

/* Returns the thread's Python stack as read in this pass, or NULL if that is empty or truncated.
 * The stack lasts until the pass ends. */
const struct pystack *python_wait_current_stack(struct wait_scan *scan,
                                                const struct waiter *waiter);

/* Like python_wait_current_stack, but also NULL if the stack is no longer the captured one. */
const struct pystack *python_wait_unchanged_stack(struct wait_scan *scan,
                                                  const struct waiter *waiter);

/* Adds the owners that a library's variables show. `waiter` is NULL for a task. */
void python_wait_add_owners(struct wait_scan *scan, const struct waiter *waiter,
                            const struct pywait *found, struct wait *wait);

/* task_waits.c */

/* Fills in the context's `task_waits`, once the threads' waits have their ages. */
void task_waits_describe(struct wait_scan *scan);
/* Sets `confirmed` on those that have lasted. It ends any open read session. */
void task_waits_confirm(struct wait_context *context);
/* Adds the task at this address, or the thread that is running it. Returns false if there is none.
 */
bool owner_add_task(struct wait_scan *scan, struct wait *wait, remote_addr address);
/* The address of a suspended task that is inside a `with` block on this lock, or 0. */
remote_addr task_holding_lock(const struct wait_scan *scan, remote_addr lock);

/* python_lock_owner.c */

/* Infers the owners of a threading.Lock, which records none, or else that a Python lock is
 * orphaned. */
void python_lock_infer_owner(struct wait_scan *scan, const struct waiter *waiter,
                             struct wait *wait);

/* signal_handlers.c */

/* Sets `handled_signals` and `handles_signals`. A read session must be open. */
void signal_handlers_find(struct wait_scan *scan);
/* Whether a handler could end this wait on a futex that has no owner. */
bool signal_handler_may_end(const struct wait_scan *scan, const struct waiter *waiter,
                            const struct wait *wait);
/* Whether a Python handler of SIGALRM could put a timeout on this wait for another process. */
bool signal_alarm_may_end(const struct wait_scan *scan, const struct waiter *waiter,
                          const struct wait *wait);

/* bystanders.c */

/* Sets each waiter's `bystander`. */
void bystanders_find(struct wait_scan *scan);

/* wait_ages.c */

/* Sets the age of each wait, other than those of idle threads with no connection. */
void wait_ages_read(struct wait_scan *scan);

/* rank_state.c */

/* In a rank, sets each waiter's `counters` and `group`, and the context's `sending`. */
void rank_state_read(struct wait_scan *scan);

/* lock_files.c */

/* Recognises a sleep between two attempts to lock a file. */
void lock_file_describe(struct wait_scan *scan, const struct pystack *stack, struct wait *wait);

/* owner_list.c */

/* Finds a thread by its TID in the process's own PID namespace. Returns NULL if there is none. */
const struct waiter *owner_by_tid(struct wait_scan *scan, pid_t tid);
/* Returns NULL if no thread has that thread pointer, or if it is 0. */
const struct waiter *owner_by_thread_pointer(const struct wait_scan *scan,
                                             remote_addr thread_pointer);
void owner_add_thread(const struct wait_scan *scan, struct wait *wait, const struct waiter *owner);
void owner_add_process(const struct wait_scan *scan, struct wait *wait, pid_t pid);
/* Adds the child that has this PID in the process's own PID namespace, if there is one. */
void owner_add_child(struct wait_scan *scan, struct wait *wait, pid_t inner_pid);
/* Adds the thread that a lock records. The lock is orphaned if that is surely no living thread. */
void owner_add_recorded(struct wait_scan *scan, remote_addr thread_pointer, struct wait *wait);
/* Like owners_no_new_threads, but checks again. */
bool owners_knows_all_threads(const struct wait_scan *scan);
/* Whether no thread has started since the capture. Only then can a lock be called orphaned, as a
 * new thread could be its owner. */
bool owners_no_new_threads(struct wait_scan *scan);
/* Whether each thread's TID in the process's own PID namespace is known. */
bool owners_know_all_tids(struct wait_scan *scan);
/* Why an owner is missing: a fork if the process has forked without exec, and otherwise an exit. */
enum orphan_cause owner_orphan_cause(const struct wait_scan *scan);

/* own_process.c */

/* Whether the owners are all lwpstack, which the process has started. */
bool own_process_is_sole_owner(struct wait_scan *scan, const thread_id_list *owners);
/* If that holds for the wait's owners, replaces them by ROLE_LWPSTACK. */
void own_process_note_wait(struct wait_scan *scan, struct wait *wait);

/* process_owners.c */

/* Sets the owners of a wait on pipes, a socket, a child or a file lock. Other waits are left alone.
 */
void process_wait_find_owners(struct wait_scan *scan, const struct waiter *waiter,
                              struct wait *wait);
/* The processes that have the other end of one pipe or socket. */
thread_id_list process_wait_descriptor_owners(struct wait_scan *scan, struct awaited_fd fd);

#endif
