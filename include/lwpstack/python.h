/* Reads CPython's state from outside the process: finds the interpreter, and decodes its threads,
 * frames and locks. python_tasks.h has its tasks. Nothing here stops a thread or runs code in the
 * target. Stopping threads, and merging Python frames with native ones, is left to capture.h. */
#ifndef LWPSTACK_PYTHON_H
#define LWPSTACK_PYTHON_H

#include "lwpstack/native.h"

struct interpreter;

/* How hard to look for an interpreter in a module. Each way includes those before it. */
enum python_search {
    SEARCH_EXPORTED_SYMBOLS,
    SEARCH_ALL_SYMBOLS,
    SEARCH_DATA, /* for a module with no symbols at all */
};

/* Returns the interpreter that `module` holds, or NULL. `executable` may be NULL. The result
 * borrows `target`, `unwinder` and `module`, and must be freed with python_free. */
struct interpreter *python_open(struct target *target, struct unwinder *unwinder,
                                struct module *module, struct module *executable,
                                enum python_search search);
void python_free(struct interpreter *interpreter);
/* Whether the interpreter has got far enough for its version to be read. Until then, each call
 * checks the target again. */
bool python_has_started(struct interpreter *interpreter);
/* Whether the program has initialised the interpreter, and not only loaded it. Until then, each
 * call checks the target again. */
bool python_is_in_use(struct interpreter *interpreter);
/* What python_is_in_use last returned. It does not read the target. */
bool python_was_in_use(const struct interpreter *interpreter);
/* The executable or library that holds the interpreter. */
struct module *python_module(const struct interpreter *interpreter);
/* The address of one of its functions, or 0. */
remote_addr python_any_function(const struct interpreter *interpreter);
/* A version such as "3.12.1", or NULL until python_has_started has returned true. */
const char *python_version(const struct interpreter *interpreter);
/* Returns why the frames of a started interpreter cannot be read, or NULL if they can. All
 * functions below require a started interpreter for which this is NULL. */
const char *python_unreadable_reason(const struct interpreter *interpreter);

/* Whether the GIL was found. It is not in an old interpreter that has no symbols at all. */
bool python_knows_gil(const struct interpreter *interpreter);

/* Finds the standard library, by which frames get their origin, unless that has been done. It ends
 * any open read session. */
void python_locate_stdlib(struct interpreter *interpreter);

/* Finds the greenlet extension once it has been imported, and tells the unwinder where greenlets
 * begin. It ends any open read session. */
void python_locate_greenlets(struct interpreter *interpreter, struct modules *modules);

/* Read sessions. A read session lasts from python_begin_read to python_end_read, and caches the
 * target's memory meanwhile. CPython reuses a frame's memory at once, so a thread must not run from
 * the start of a session until its stack has been read. Threads are identified by their thread
 * pointer, which is their pthread_t. */

/* Ends any earlier session, and reads the thread states and the GIL. All results of the new session
 * are allocated in `arena`. */
void python_begin_read(struct interpreter *interpreter, struct arena *arena);
/* Ends the last session and repeats its memory reads, only to warm the processor's caches. Called
 * just before a thread is stopped, it halves the time for which the next session holds that thread.
 */
void python_prefetch(struct interpreter *interpreter);
/* Ends the session, if there is one. A session that is left open, as by a tracer that was killed,
 * does no harm: its arena may be cleared, and the next session starts afresh. */
void python_end_read(struct interpreter *interpreter);
/* The thread pointers of the threads that hold a GIL, in the session's arena. There can be several,
 * as each subinterpreter can have its own GIL. */
address_list python_gil_holders(const struct interpreter *interpreter);
bool python_has_several_gils(const struct interpreter *interpreter);
/* The thread pointers of all threads that have Python frames, in the session's arena. */
address_list python_thread_pointers(struct interpreter *interpreter);
/* Whether `lwp`, which must have been seen asleep, is in a futex wait for a GIL. */
bool python_awaits_gil(const struct interpreter *interpreter, const struct lwp *lwp);
/* A hash of the thread's states and of the innermost frame, or cframe, of each. If it differs
 * between two sessions, a stack that was read in the first is out of date. */
uint64_t python_fingerprint(const struct interpreter *interpreter, remote_addr thread_pointer);

/* Borrowed thread states. A thread state records the thread that made it, but a program that embeds
 * Python can have any other thread run it. Only the native stacks show that. */

/* A thread that may be running any thread state. */
struct pyrunner {
    remote_addr thread_pointer;
    struct region range; /* the addresses that its stack can have in use */
    struct region copy;  /* of the range, or of its outermost part */
    bool is_still;       /* it is stopped or asleep, and all of `copy` is in use */
    bool is_whole;       /* it is still, and `copy` reaches the top of its stack */
};

typedef LIST(struct pyrunner) pyrunner_list;

/* Whether the session's states may be borrowed, so that python_assign_states should be called. */
bool python_may_borrow_states(const struct interpreter *interpreter);
/* Makes that true for a while, since some thread's frames do not fit its native stack. */
void python_suspect_borrowed_states(struct interpreter *interpreter);
/* Whether the thread may hand its state to another at any time. While it runs, the frames that are
 * read for it can then be another thread's. */
bool python_may_switch_states(const struct interpreter *interpreter, remote_addr thread_pointer);
/* Gives each state to the thread that runs it, as far as `threads` show that. The result holds for
 * this session, and for later ones until the next call. */
void python_assign_states(struct interpreter *interpreter, const pyrunner_list *threads);

struct pycode;

/* One Python frame. An evaluator is a native call of the function that runs bytecode, such as
 * _PyEval_EvalFrameDefault. */
struct pyframe {
    const struct pycode *code;
    remote_addr address;
    int64_t position;   /* of the current instruction, in bytes; negative before the first */
    remote_addr anchor; /* an address in the native frame of its evaluator, or 0 */
    const struct variable_list *locals; /* NULL if it has none, or they were not asked for */
};

struct pystack {
    LIST(struct pyframe) frames; /* innermost first */
    const char *truncated;       /* why the stack ends early, or NULL */
    bool anchored;               /* frames have anchors; otherwise each has its own evaluator */
    bool has_state;              /* the thread has a thread state, perhaps with no frames */
    uint64_t fingerprint;        /* python_fingerprint at the time of the read */
    /* From python_read_greenlet_parents. The second says that they reach the main greenlet. */
    LIST(struct pyframe) parent_frames;
    bool has_all_parents;
};

/* Lets the session read a thread's native stack, which has a part of its frames, from a copy. */
void python_adopt_stack(struct interpreter *interpreter, const struct region *copy);
/* Reads one thread's Python frames into the session's arena. */
struct pystack python_read_stack(struct interpreter *interpreter, remote_addr thread_pointer,
                                 bool with_locals);
/* If a thread runs a greenlet, adds the frames of that one's parents to the thread's `stack`.
 * `copy` is that of its native stack. */
void python_read_greenlet_parents(struct interpreter *interpreter, const struct region *copy,
                                  bool with_locals, struct pystack *stack);
/* Like python_read_stack, for a thread that may be running. The result has only calls that
 * several reads have confirmed, so it can lack inner frames that last a few microseconds. If no
 * frame is confirmed, it is marked as truncated. A session must be open, and is replaced by new
 * ones in `arena`. */
struct pystack python_read_running_stack(struct interpreter *interpreter,
                                         remote_addr thread_pointer, bool with_locals,
                                         struct arena *arena);
/* Whether two stacks are complete, and have the same code at the same instructions. With
 * `first_may_advance`, the innermost frames may be at different instructions. */
bool python_stacks_agree(const struct pystack *a, const struct pystack *b, bool first_may_advance);
/* The addresses, aligned to 4 bytes, of which the thread must write at least one before its Python
 * stack can differ from `stack`, which must have been read in the current session. They are the
 * innermost frame's position, the pointer to that frame and, in 3.11 and 3.12, the pointer to the
 * innermost cframe. The list is in the session's arena. It is empty if the thread has no frames,
 * or if it is just passing from one interpreter to another. */
address_list python_progress_words(struct interpreter *interpreter, remote_addr thread_pointer,
                                   const struct pystack *stack);

/* Locks and variables. These functions take a stack of the current session, and allocate their
 * results in its arena. Those that read the innermost frame require the stack to have one. */

struct pylock {
    remote_addr address;
    enum pylock_kind {
        PYLOCK_NONE,
        PYLOCK_PLAIN,
        PYLOCK_REENTRANT,
        PYLOCK_QUEUE,             /* a SimpleQueue, which is written in C */
        PYLOCK_PROCESS,           /* a Lock or RLock of multiprocessing */
        PYLOCK_PROCESS_SEMAPHORE, /* of multiprocessing, as in its Event and Condition */
        PYLOCK_BUFFER,            /* that of a buffered file, which `address` is */
        PYLOCK_IMPORT,            /* the global import lock */
    } kind;
    remote_addr owner; /* the thread pointer of the owner that it records in this process, or 0 */
    int fd;            /* of a buffered file, or -1 if that has none */
};

/* The lock that the innermost frame waits for, given the futex on which its thread sleeps. The kind
 * is PYLOCK_NONE if no lock is found. */
struct pylock python_awaited_lock(struct interpreter *interpreter, const struct pystack *stack,
                                  remote_addr futex);
/* Like python_awaited_lock, for the locks that the interpreter's C code takes. `pointers` are those
 * on the thread's native stack. */
struct pylock python_awaited_internal_lock(struct interpreter *interpreter,
                                           const address_list *pointers, remote_addr futex);
/* Reads the object at `address` if it is a SemLock of multiprocessing with this semaphore. */
struct pylock python_read_process_lock(struct interpreter *interpreter, remote_addr address,
                                       remote_addr semaphore);
/* The locks that the stack's `with` blocks hold, less one that Condition.wait has released. */
address_list python_entered_locks(struct interpreter *interpreter, const struct pystack *stack);

/* A lock that a frame may release: its variables lead to the lock and its code uses the name
 * `release`, or they lead to the lock's bound `release` method. */
struct pyrelease {
    remote_addr lock;
    bool in_module; /* the frame runs a module's top-level code */
    bool is_innermost;
    bool acquires; /* its code also uses the name `acquire` */
    bool in_block; /* it is inside a `try` block, as a frame that holds a lock usually is */
};

typedef LIST(struct pyrelease) pyrelease_list;

/* The locks that the innermost few frames of the stack may release. */
pyrelease_list python_releases(struct interpreter *interpreter, const struct pystack *stack);
/* Whether the thread waits for `lock` as for a mutex: to enter a `with` block, or in the standard
 * library. Other code may call `acquire` to wait for another thread's signal. */
bool python_awaits_as_mutex(struct interpreter *interpreter, const struct pystack *stack,
                            remote_addr lock);
/* An expression by which the stack's variables reach `object`, such as self.lock or locks[1].
 * Returns NULL if none is found. */
const char *python_name_object(struct interpreter *interpreter, const struct pystack *stack,
                               remote_addr object);
/* The address of the object in the frame's variable `self`, or 0. */
remote_addr python_self(struct interpreter *interpreter, const struct pyframe *frame);
/* The thread pointer that a threading.Thread object records as its ident, or 0. */
remote_addr python_thread_ident(struct interpreter *interpreter, remote_addr thread);
/* The thread pointers of the threads that the interpreter's exit waits for. Not for 2.7. */
address_list python_non_daemon_threads(struct interpreter *interpreter);
/* The thread pointer of the thread that finalizes the interpreter, once no other may run; or 0. */
remote_addr python_finalizing_thread(struct interpreter *interpreter);
/* In a free-threaded build, the thread pointers of the threads that have not paused. */
address_list python_attached_threads(struct interpreter *interpreter);
/* The argument of the time.sleep that the innermost frame is calling, in nanoseconds, or 0. */
int64_t python_sleep_length(struct interpreter *interpreter, const struct pystack *stack);
/* A hash of the variables of the innermost few frames outside the standard library. It differs
 * between two sessions if one of those variables has got another value. Clocks and
 * counters of retries are left out. */
uint64_t python_hash_variables(struct interpreter *interpreter, const struct pystack *stack);

/* Whether a frame of the stack that is no library's uses this name for a global or an attribute. */
bool python_stack_uses_name(struct interpreter *interpreter, const struct pystack *stack,
                            const char *name);

/* What a thread's code can get at from its variables, and through the functions that it names. */
struct pyreach {
    bool complete;         /* otherwise there was too much to follow, or no way to follow it */
    bool has_process_lock; /* it can signal another process, through multiprocessing */
    address_list objects;  /* in no order */
    id_list fds; /* the descriptors of the files among them, and any ints that may be such */
};

struct pyreach python_reach(struct interpreter *interpreter, const struct pystack *stack);

/* A wait of the standard library, as the variables of its frames describe it. */
struct pywait {
    enum wait_role role; /* ROLE_NONE if the stack is in no such wait */
    const char *name;    /* of the module that is being imported */
    remote_addr object;  /* the future or result that is waited for, or 0 */
    /* Who can end the wait: thread pointers, and PIDs in the process's own PID namespace. */
    address_list threads;
    id_list pids;
    bool lacks_workers; /* the pool's threads are not in this process */
};

/* What the workers of a process's pools are doing. It is read when it is first needed. */
struct pypools;

/* `*pools` must start as NULL in each session. */
struct pywait python_library_wait(struct interpreter *interpreter, const struct pystack *stack,
                                  struct pypools **pools);

/* The loop counters in the stack's own frames, outermost first. */
counter_list python_loop_counters(struct interpreter *interpreter, const struct pystack *stack);
/* The ranks that the stack's call of torch.distributed is with, in no order. The list is empty if
 * they are all ranks, or unknown. */
number_list python_torch_group(struct interpreter *interpreter, const struct pystack *stack);

/* The files that a sleeping thread may be trying to lock again and again. */
struct pylock_files {
    text_list paths;
    id_list fds;
};

struct pylock_files python_lock_files(struct interpreter *interpreter, const struct pystack *stack);

/* Reads between sessions, with no thread held. These functions end any open session, and allocate
 * their results in `arena`. */

struct python_thread_name {
    remote_addr thread_pointer;
    const char *name; /* stays NULL if the thread has no name */
    void *owner;      /* for the caller's own use */
};

/* Fills in the names that the threading module has for the given threads, and reorders `names`. A
 * new thread soon reuses the thread pointer of one that has exited, so check afterwards that each
 * thread is still alive. */
void python_name_threads(struct interpreter *interpreter, struct python_thread_name *names,
                         size_t count, struct arena *arena);
/* Corrects `membership` by what torch.distributed knows, if the process has joined a job with it or
 * is doing so. */
void python_read_torch_membership(struct interpreter *interpreter, struct membership *membership,
                                  struct arena *arena);

/* The functions below do not read the target, and need no open session. */

/* Converts a Python frame to a frame of the model, with its line number. The strings stay in the
 * arena of the session that read `frame`. */
struct frame python_describe(const struct interpreter *interpreter, const struct pyframe *frame);
/* The line on which the frame's function begins. */
int python_first_line(const struct pyframe *frame);
/* From now on and throughout lwpstack, a variable's value may be `factor` times as long as usual.
 */
void python_lengthen_reprs(int factor);
/* A hash of the address, the name and the first line of the frame's code. */
uint64_t python_code_hash(const struct pyframe *frame);

/* Whether this version of CPython can be built with a JIT compiler. */
bool python_has_jit(const struct interpreter *interpreter);
/* Whether this version of CPython repeats a system call that fails with EINTR (PEP 475). */
bool python_retries_eintr(const struct interpreter *interpreter);
/* Whether `native` is an evaluator. `frame` has the name of the function that `native` runs, not
 * that of one inlined into it. */
bool python_is_evaluator(const struct interpreter *interpreter, const struct native_frame *native,
                         const struct frame *frame);
/* Whether `native` is the main function of the garbage collector. */
bool python_is_collector(const struct interpreter *interpreter, const struct native_frame *native,
                         const struct frame *frame);
/* In a stripped interpreter: whether the frame is of a function that a method table names. */
bool python_is_builtin(const struct interpreter *interpreter, const struct native_frame *native,
                       const struct frame *frame);
/* Whether `frame`, which is `native` or a function inlined into it, is plumbing: interpreter code
 * that only passes a call along. `innermost` says that it has no Python frame and no such builtin
 * among its callees. A function with no symbol may then be a builtin that is doing real work. */
bool python_is_plumbing(const struct interpreter *interpreter, const struct native_frame *native,
                        const struct frame *frame, bool innermost);

#endif
