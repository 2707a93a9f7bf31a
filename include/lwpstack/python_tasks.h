/* Reads the tasks of asyncio and trio, and greenlets, which all count as tasks here: their stacks,
 * what each waits for, and which other tasks could end that wait. No thread is held meanwhile.
 * Making threads of the model from them is left to capture.h, and their waits to wait.h. */
#ifndef LWPSTACK_PYTHON_TASKS_H
#define LWPSTACK_PYTHON_TASKS_H

#include "lwpstack/python.h"

/* The first four fields are those of struct wait. */
struct pytask_wait {
    enum wait_kind kind;
    enum wait_role role;
    enum wait_timeout_kind timeout;
    int64_t length;
    remote_addr object; /* the lock, queue or future, or 0 */
    const char *name;   /* of a variable that leads to `object`, or NULL */
    /* Who could end the wait: other tasks, the workers of a future of concurrent.futures, a thread,
     * the other end of a descriptor, or a child process. */
    address_list tasks;
    remote_addr thread_future, thread_pointer;
    int fd;                /* or -1 */
    pid_t pid;             /* in the process's own PID namespace */
    bool has_other_owners; /* something that is not listed could end it too */
    bool inferred;         /* as in struct wait */
};

struct pytask {
    enum task_kind kind;
    remote_addr address;
    const char *name;           /* or NULL */
    remote_addr thread_pointer; /* of the thread that runs its event loop now, or 0 */
    remote_addr loop;           /* for asyncio: the loop */
    bool is_running;            /* its stack is the inner part of its thread's */
    bool is_hub;                /* it is the greenlet that runs an event loop */
    bool is_main_greenlet;
    bool moved;           /* it ran while the tasks were read */
    struct pystack stack; /* innermost first */

    /* The rest is set only with `with_waits`. */
    struct pytask_wait wait;
    address_list held;     /* the locks and semaphores whose blocks it is in */
    remote_addr released;  /* the lock that its wait on a Condition has given up, or 0 */
    address_list children; /* the tasks that are cancelled when it is */
    bool may_be_cancelled; /* by a timeout */
    bool is_awaited;       /* it is an owner of another task's wait */
    uint64_t fingerprint;  /* of its stack, its wait and `held` */
    bool confirmed;        /* by python_confirm_tasks */
    int number;            /* for the caller's own use; 0 at first */
};

struct pytask_options {
    size_t limit;            /* the most tasks that are read */
    remote_addr main_thread; /* its thread pointer */
    /* How greenlets are found, as nothing lists them. */
    enum {
        SEARCH_QUICK,    /* in the memory that is resident, for a limited time */
        SEARCH_THOROUGH, /* in all memory */
        SEARCH_REPEATED, /* where they were before, and in a little of the rest */
    } search;
    bool with_locals, with_waits;
};

struct pytasks {
    LIST(struct pytask) list; /* by kind, and then by name */
    bool is_limited;          /* there are more than `limit` */
    bool list_changed;        /* while it was read, so that some may be missing */
    const char *problem;      /* why some may be missing for another reason, or NULL */
    /* For the functions below. */
    struct pytask_options options;
    struct address_table *by_address;
    address_list waitables;
};

/* Reads all tasks that have started or are about to, and have not finished. It ends any open read
 * session. The result is in `arena`. */
struct pytasks python_read_tasks(struct interpreter *interpreter, struct modules *modules,
                                 const struct pytask_options *options, struct arena *arena);
/* Reads the tasks again, and sets `confirmed` on each whose stack, wait and locks are as they were.
 * It ends any open read session. */
void python_confirm_tasks(struct interpreter *interpreter, struct pytasks *tasks);
/* Returns the task at this address, or NULL. */
const struct pytask *python_find_task(const struct pytasks *tasks, remote_addr address);

/* These two need an open read session. */

/* Like python_library_wait, for a wait on this future of concurrent.futures. */
struct pywait python_future_wait(struct interpreter *interpreter, remote_addr future,
                                 struct pypools **pools);
/* The task of asyncio whose result will be that of this future of concurrent.futures, or 0. */
remote_addr python_future_task(struct interpreter *interpreter, remote_addr future);

#endif
