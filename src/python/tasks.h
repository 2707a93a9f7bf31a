/* What the readers of tasks share. Each library has a file that lists its tasks and reads one.
 * tasks.c runs them, task_waits.c describes a wait from the frames of any of them, and
 * task_owners.c links the tasks to each other. */
#ifndef LWPSTACK_PYTHON_TASKS_PRIVATE_H
#define LWPSTACK_PYTHON_TASKS_PRIVATE_H

#include "interpreter.h"
#include "lwpstack/python_tasks.h"

#define TASK_RAN_MESSAGE "it ran while it was read, so those above may mix two moments"
/* The most tasks that one task is taken to wait for. */
#define MAX_AWAITED_TASKS 1000000

/* One read of a process's tasks. Its lists and tables are in the session's arena. */
struct task_reader {
    struct interpreter *interpreter;
    struct modules *modules;
    struct pytasks *result;
    /* The tasks to read, with their kind, address and perhaps thread. Some may have finished. */
    LIST(struct pytask) found;
    size_t max_found;
    struct address_table task_types;   /* for asyncio: the offset of the coroutine in each */
    struct address_table loops;        /* for asyncio: the thread pointer of each */
    struct address_table gevent_waits; /* by greenlet */
    bool knows_gevent_timeouts;
    struct address_table thread_names; /* by greenlet, once `has_thread_names` */
    bool has_thread_names;
};

struct task_library {
    /* Calls task_reader_add for each task. */
    void (*list)(struct task_reader *reader);
    /* Reads the stack, and whether the task runs. Returns false if it has finished. */
    bool (*read_stack)(struct task_reader *reader, struct pytask *task, bool with_locals);
    /* Reads the name and the thread. */
    void (*identify)(struct task_reader *reader, struct pytask *task);
    /* Fills in the wait of a suspended task, with the help of task_wait_from_frames. */
    void (*describe_wait)(struct task_reader *reader, struct pytask *task);
};

extern const struct task_library asyncio_library, trio_library, greenlet_library;

/* tasks.c */

/* Returns false if there are too many. */
bool task_reader_add(struct task_reader *reader, enum task_kind kind, remote_addr address,
                     remote_addr thread_pointer);

/* coroutine_chain.c */

/* Sets the task's `stack` and `is_running` from its outermost coroutine. Returns false if that has
 * finished. */
bool coroutine_chain_read(struct pytask *task, struct object coroutine, bool with_locals);
/* Whether the object is a coroutine or a generator, or wraps one. */
bool coroutine_chain_begins_at(struct object object);

/* asyncio_task_list.c */

void asyncio_list_tasks(struct task_reader *reader);

/* asyncio_future.c */

/* The loop of a future or a task. */
struct object asyncio_loop_of(struct object future);
/* Whether a future that something waits for has no result yet. */
bool asyncio_is_pending(struct object future);
/* Describes a wait for a future, a task or a gather. Returns false if `future` is none of them. */
bool asyncio_describe_future(struct pytask *task, struct object future);
/* Adds a pending task to the wait's owners, or the tasks of a gather. */
void asyncio_add_awaited(struct pytask *task, struct object future);
/* The tasks, gathers and other objects that a timer of the loop is going to cancel. */
object_list asyncio_cancelled_by_timers(struct object loop);

/* greenlet_search.c */

/* Finds the words of the heap that look like objects of one of the types. Sets `*is_complete` if
 * all of the heap was searched. */
address_list greenlet_search(struct task_reader *reader, const address_list *types,
                             bool *is_complete);

/* gevent_waits.c */

/* Adds the types whose instances know which greenlets wait for them. */
void gevent_add_waitable_types(struct interpreter *interpreter, address_list *types);
/* Fills `gevent_waits` from the result's `waitables`, and drops those that have no waiter. */
void gevent_read_waits(struct task_reader *reader);
void gevent_describe_wait(struct task_reader *reader, struct pytask *task);

/* task_waits.c */

/* Describes a wait for a lock, a queue or the like, by its class. Returns false if it is none. */
bool task_wait_from_object(struct pytask *task, struct object object);
/* Refines the wait by the functions that the task is in. Returns whether it has. */
bool task_wait_from_frames(struct interpreter *interpreter, struct pytask *task);

/* task_blocks.c */

/* Sets the task's `held`, and adds its `children` and its timeouts from the blocks that it is in.
 */
void task_blocks_read(struct interpreter *interpreter, struct pytask *task);
/* The lock of a Condition, or a failed object for anything else. */
struct object task_condition_lock(struct object object);
/* Notes that a timeout will cancel the task, unless `deadline` is None or infinite. */
void task_add_deadline(struct pytask *task, struct object deadline);

/* task_descriptor.c */

/* The descriptor of a socket, a stream's transport or an int; or -1. */
int task_descriptor_of(struct object object);

/* task_deadlines.c */

/* Gives a timeout to each task that something will or may cancel. The waits need their owners. */
void task_deadlines_add(struct task_reader *reader);

/* task_owners.c */

/* Gives the waits on locks their holders, passes timeouts on, and names what is waited for. */
void task_owners_link(struct task_reader *reader);

#endif
