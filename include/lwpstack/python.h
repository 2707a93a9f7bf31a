/* CPython, read from outside: finding the interpreter, and decoding its threads and frames.
 * Nothing here stops a thread, and nothing is run in the target. */
#ifndef LWPSTACK_PYTHON_H
#define LWPSTACK_PYTHON_H

#include "lwpstack/native.h"

struct interpreter;

/* NULL if the process has no interpreter. */
struct interpreter *python_find(struct target *target, struct modules *modules,
                                struct unwinder *unwinder);
void python_free(struct interpreter *interpreter);
/* Looks again if it had not. Only once it has started does it have a version. */
bool python_has_started(struct interpreter *interpreter);
struct module *python_module(const struct interpreter *interpreter);
const char *python_version(const struct interpreter *interpreter);
/* Why its frames cannot be read, or NULL if they can. All that follows needs that to be NULL. */
const char *python_unreadable_reason(const struct interpreter *interpreter);

/* Looks. Frames are heap objects that are reused at once, so a thread must stand still from the
 * start of a look until its stack has been read. Threads are known by their thread pointer. */

/* Forgets what earlier looks read, and lists the thread states. Results go into `arena`. */
void python_begin_read(struct interpreter *interpreter, struct arena *arena);
/* Makes the reads of the last look again, for nothing but the processor's caches. Done just before
 * a stop, it halves the time that the next look holds the thread. */
void python_prefetch(struct interpreter *interpreter);
/* Ends the last look. This must come before its arena is cleared. */
void python_end_read(struct interpreter *interpreter);
/* These two lists are in the look's arena. Interpreters can each have a GIL. */
address_list python_gil_holders(const struct interpreter *interpreter);
bool python_has_several_gils(const struct interpreter *interpreter);
/* Of all threads with frames. */
address_list python_thread_pointers(struct interpreter *interpreter);
/* For a thread that was seen asleep. */
bool python_awaits_gil(const struct interpreter *interpreter, const struct lwp *lwp);
/* Differs between two looks if the thread has another innermost frame. */
uint64_t python_fingerprint(const struct interpreter *interpreter, remote_addr thread_pointer);

struct pycode;

struct pyframe {
    const struct pycode *code;
    remote_addr address;
    int64_t position;   /* of the current instruction, in bytes; negative before the first */
    remote_addr anchor; /* an address inside its evaluator's native frame, or 0 */
    const struct variable_list *locals;
};

struct pystack {
    LIST(struct pyframe) frames;  /* innermost first */
    const char *truncated;        /* why it ends early */
    bool anchored;                /* if not, each frame has an evaluator call of its own */
    bool several_interpreters;    /* the process has more than one interpreter */
    size_t subinterpreter_frames; /* how many of the first are of subinterpreters, which may run
                                     elsewhere */
    uint64_t fingerprint;
};

struct pystack python_read_stack(struct interpreter *interpreter, remote_addr thread_pointer,
                                 bool with_locals);
/* Whether two looks found the same calls. */
bool python_stacks_agree(const struct pystack *a, const struct pystack *b, bool first_may_advance);

/* Locks. These are for a stack of the current look, and their texts are in its arena. */

struct pylock {
    remote_addr address;
    enum pylock_kind {
        PYLOCK_NONE,
        PYLOCK_PLAIN,
        PYLOCK_REENTRANT,
        PYLOCK_QUEUE, /* a SimpleQueue, which is written in C */
    } kind;
    remote_addr owner; /* the thread pointer of a reentrant one's, or 0 */
};

/* What the innermost frame waits for on `futex`. */
struct pylock python_awaited_lock(struct interpreter *interpreter, const struct pystack *stack,
                                  remote_addr futex);
/* The locks that its `with` blocks have taken, less those that Condition.wait has let go. */
address_list python_entered_locks(struct interpreter *interpreter, const struct pystack *stack);

/* A lock that a frame may free, as its code has that at hand and calls some `release`. */
struct pyrelease {
    remote_addr lock;
    bool in_module;
};

typedef LIST(struct pyrelease) pyrelease_list;

pyrelease_list python_releases(struct interpreter *interpreter, const struct pystack *stack);
/* Whether the innermost frame's code calls some `acquire`, and may not be entering a `with`. */
bool python_calls_acquire(struct interpreter *interpreter, const struct pystack *stack);
/* The variable that holds the object, as in self.lock or locks[1], or NULL. */
const char *python_name_object(struct interpreter *interpreter, const struct pystack *stack,
                               remote_addr object);
/* The `self` of a frame, or 0. */
remote_addr python_self(struct interpreter *interpreter, const struct pyframe *frame);
/* The thread pointer of a threading.Thread, or 0. */
remote_addr python_thread_ident(struct interpreter *interpreter, remote_addr thread);
/* The argument of the time.sleep that the innermost frame is calling, or 0. */
int64_t python_sleep_length(struct interpreter *interpreter, const struct pystack *stack);
/* Differs between two looks if a variable of the job's own frames has changed. */
uint64_t python_hash_variables(struct interpreter *interpreter, const struct pystack *stack);

/* What is read between looks, with no thread held. Results go into `arena`. */

struct python_thread_name {
    remote_addr thread_pointer;
    const char *name; /* stays NULL if it has none */
    void *owner;      /* the caller's */
};

/* It reorders `names`. A pointer is soon reused, so check afterwards that the thread still lives.
 */
void python_name_threads(struct interpreter *interpreter, struct python_thread_name *names,
                         size_t count, struct arena *arena);
/* The suspended asyncio tasks, by name. `read_twice` is slower, for a loop that may be running.
 * Returns why some are missing, or NULL. */
const char *python_read_tasks(struct interpreter *interpreter, struct modules *modules,
                              bool with_locals, bool read_twice, thread_list *tasks,
                              struct arena *arena);

/* The rest needs no access to the target. */

/* Its texts last as long as the arena of its look. */
struct frame python_describe(const struct interpreter *interpreter, const struct pyframe *frame);
/* Whether its version can run Python code as generated code. */
bool python_has_jit(const struct interpreter *interpreter);
/* Whether this call, whose own frame is `frame`, runs Python code. */
bool python_is_evaluator(const struct interpreter *interpreter, const struct native_frame *native,
                         const struct frame *frame);
bool python_is_collector(const struct interpreter *interpreter, const struct native_frame *native,
                         const struct frame *frame);
/* Whether a native frame only passes a call along. `innermost` says that no Python frame lies
 * inside it: a function with no name may then be a builtin at work. */
bool python_is_plumbing(const struct interpreter *interpreter, const struct native_frame *native,
                        const struct frame *frame, bool innermost);

#endif
