/* Pure functions that interpret a thread's frames: whose code each is, where the thread is, and
 * what it is doing there. Results point into the frames that were passed in. */
#ifndef LWPSTACK_MODEL_CODE_H
#define LWPSTACK_MODEL_CODE_H

#include "lwpstack/model.h"

/* Whose code a frame is (origin.c). */

/* Makes the Python files that match one of the patterns of --own count as the user's own, from now
 * on and throughout lwpstack. The list is borrowed. */
void origin_set_own_patterns(const text_list *patterns);
enum origin frame_origin(const struct frame *frame);
/* Whether the path is in a folder of installed packages. */
bool origin_is_package_path(const char *file);
/* Whether a module's path, which may be NULL, is that of glibc. */
bool path_is_c_library(const char *module);
/* Guesses from the path alone, for a frame whose interpreter did not tell. */
enum origin origin_guess(const char *file);
/* Corrects the origins that depend on a frame's neighbours: that of a script which only starts a
 * library, and that of code which a library has generated. */
void origin_refine(struct thread *thread);

/* Known functions of the standard library and of common servers (known_frames.c). */

enum frame_role {
    FRAME_ORDINARY,
    FRAME_STARTS,    /* it starts a thread, a process or a script */
    FRAME_FORKS,     /* a forked worker begins in it */
    FRAME_LOOPS,     /* it waits for work */
    FRAME_TAKES,     /* it takes tasks from a queue, and also runs them */
    FRAME_RUNS_TASK, /* it runs one task or request */
    FRAME_EXITS,     /* it is part of the interpreter's exit */
    FRAME_LAUNCHES,  /* it starts ranks or workers, and watches over them */
};

enum frame_role frame_role(const struct frame *frame);
/* Whether it is a Python frame of a library or of the runtime, in a file whose path ends with the
 * components `file`. A NULL `function` matches any. */
bool frame_is(const struct frame *frame, const char *file, const char *function);
/* Whether frame_is holds for any of the thread's frames. */
bool thread_is_inside(const struct thread *thread, const char *file, const char *function);
/* Returns how many frames, from the innermost, are the thread's own and not inherited by a fork. */
size_t thread_uninherited_depth(const struct thread *thread);
/* Whether a known function runs a task or a request on the thread. */
bool thread_is_in_task(const struct thread *thread);
/* What the runtime calls the task on this thread, as in "Ray actor"; or NULL. */
const char *thread_task_name(const struct thread *thread);
/* Whether one of the thread's uninherited frames has this role. */
bool thread_has_role(const struct thread *thread, enum frame_role role);
/* Whether one of them is the user's own Python code. */
bool thread_has_own_code(const struct thread *thread);
/* Names the launcher or the runtime, such as "Ray", whose daemon the thread is. Returns NULL if it
 * is none, or runs own code or a task. */
const char *thread_runtime_name(const struct process *process, const struct thread *thread);
/* Returns the thread's innermost Python frame, or NULL. */
const struct frame *thread_innermost_python(const struct thread *thread);

/* Event loops (event_loops.c): those of asyncio, uvloop, trio, gevent and eventlet. */

/* Whether the frame is of the function that runs a loop. */
bool frame_is_event_loop(const struct frame *frame);
/* Whether a frame inside that one belongs to a task or a callback, and not to the loop itself. */
bool frame_is_callback_code(const struct frame *frame);
/* Whether the thread is in a task or a callback, so that its loop can run no other. */
bool thread_holds_event_loop(const struct thread *thread);
/* Whether it also waits or spins there. The thread must have its activity. */
bool thread_blocks_event_loop(const struct thread *thread);

/* Known calls (known_calls.c): the functions of libraries that wait for other processes or for a
 * device, whether they sleep or spin. */

enum call_kind {
    CALL_NONE,
    CALL_COLLECTIVE, /* every rank of a group must make it */
    CALL_RENDEZVOUS, /* the collective with which the ranks first meet */
    CALL_MESSAGE,    /* it sends to another rank, or receives from one */
    CALL_GPU,
    CALL_LOADER,        /* it waits for a batch from a DataLoader's workers */
    CALL_REMOTE_RESULT, /* it waits for a task of Ray or Dask */
    CALL_KINDS,         /* the number of kinds */
};

struct known_call {
    enum call_kind kind;
    const char *name; /* as in "all_reduce"; for a remote result, the runtime's name */
    const struct frame *frame;
    bool takes_work; /* ranks also make this call to wait until they are given work */
    bool on_gpu;     /* inside it, the thread waits for the GPU */
};

/* Finds the known call that the thread's innermost own code has made. In a Python process, the
 * native threads of a library are in none as a rule: Horovod has one that is in MPI all the time.
 */
struct known_call known_call_of(const struct process *process, const struct thread *thread);

/* Whether the frame is of a known call. Only known_call_of tells whether that counts. */
bool frame_is_known_call(const struct frame *frame);
/* Whether known calls are in this Python file. Its variables change with each turn of a wait. */
bool known_call_is_in_file(const char *file);

static inline bool known_call_awaits_ranks(const struct known_call *call)
{
    return call->kind >= CALL_COLLECTIVE && call->kind <= CALL_MESSAGE;
}

/* Returns "Allreduce" for MPI_Allreduce or its profiling alias PMPI_Allreduce, and NULL for a frame
 * that is not in an MPI function. */
const char *frame_mpi_function(const struct frame *frame);

/* Locations (location.c): where a thread is, in the user's terms. */

#define LOCATION_CALLERS 2

struct location {
    /* The innermost frame of own code. Without any, it is the frame of the thread's place. NULL if
     * the thread has no frames. */
    const struct frame *frame;
    const struct frame *call; /* what `frame` has called, or NULL if that would tell nothing */
    const struct frame *callers[LOCATION_CALLERS]; /* the next own frames outwards, or NULL */
    bool exiting;                                  /* the interpreter is exiting */
};

struct location location_of(const struct thread *thread);
/* Returns a hash that is equal for all threads at this location, in any process on any host. */
uint64_t location_hash(const struct location *location, bool with_line);

/* Places (place.c): where a thread is, for telling whether it has moved. Unlike a location, a place
 * can be in a library, as a job can do all its work below one call of its own code. */

struct place {
    /* The innermost Python frame outside the standard library, or else the innermost Python frame.
     * With no Python frames, the innermost frame of generated code, or else of the module in which
     * the thread started. NULL if the thread has no frames. */
    const struct frame *frame;
    /* The native function that `frame` is calling: the outermost one that is neither the
     * interpreter's nor the system's, or NULL. MPI functions are preferred, then named ones. */
    const struct frame *callee;
    /* If `callee` is an MPI function, its name without the prefix, as in "Allreduce". Else NULL. */
    const char *mpi_function;
    /* There is no `callee`, and the thread is running or waits for the GIL. It is taken to be
     * executing the code of `frame` itself, so the line that it is on is a matter of chance. */
    bool evaluating;
    /* Hashes of `frame` and its callers, with and without the line of `frame` itself. */
    uint64_t with_line, without_line;
};

/* Finds the thread's place. The result points into the thread's frames. */
struct place place_of(const struct thread *thread);
/* Returns a hash that is equal for all threads at this place, in any process on any host. */
uint64_t place_hash(const struct place *place);

/* Activities (activity.c). */

/* What the owners of a thread's wait are doing. */
enum owner_activity {
    OWNERS_UNKNOWN, /* there are none, or they were not read */
    OWNERS_IDLE,
    OWNERS_BUSY, /* at least one is not idle */
};

/* Decides what the thread or the task is doing. `process` is the thread's. */
enum activity activity_of(const struct process *process, const struct thread *thread,
                          enum owner_activity owners);
bool wait_is_on_lock(const struct wait *wait);
/* Whether the thread has neither a task nor any own code on its stack. */
bool thread_is_between_tasks(const struct thread *thread);
/* Whether the thread sleeps, or waits on something of Python's with a timeout. A watchdog that
 * waits for lwpstack counts too, so that it gets the verdict that it would get asleep. */
bool thread_waits_on_timer(const struct thread *thread);

#endif
