/* What was seen, as plain data, and the ways of condensing it. Nothing here touches a process. */
#ifndef LWPSTACK_MODEL_H
#define LWPSTACK_MODEL_H

#include <sys/types.h>

#include "lwpstack/base.h"

enum frame_kind {
    FRAME_NATIVE,
    FRAME_PYTHON,
};

/* A text that is unknown is NULL, and an unknown line is 0. */
struct frame {
    enum frame_kind kind;
    int line;
    const char *function;      /* with its lists folded, and no suffix like .cold */
    const char *full_function; /* as it is */
    const char *qualname;      /* where the interpreter has one */
    const char *file;
    const char *module;
    const char *build_id;
    remote_addr address; /* the unadjusted pc; for a Python frame, its evaluator's or 0 */
    uint64_t offset;     /* `address` minus the module's load bias */
    bool inlined;
    bool guessed;
    bool plumbing;
};

/* How a thread was read. */
enum thread_reading {
    READ_STOPPED,
    READ_ASLEEP,  /* where it slept, with proof that it did not run meanwhile */
    READ_RUNNING, /* while it ran: Python frames only, and they may be torn */
};

struct thread {
    pid_t tid;
    const char *name;
    char state; /* the kernel's letter, from before any stop of ours */
    enum thread_reading reading;
    bool holds_gil;
    bool approximate;          /* both kinds of frame are right, but not surely their order */
    const char *native_cut;    /* why the native stack ends early */
    const char *python_cut;    /* why the Python stack ends early */
    LIST(struct frame) frames; /* innermost first */
};

struct process {
    const char *host;
    pid_t pid, ppid;
    int64_t time; /* since the epoch */
    LIST(const char *) cmdline;
    const char *python_version;
    int64_t pause;               /* from the first stop to the last release */
    LIST(struct thread) threads; /* the main thread first */
    LIST(const char *) warnings;
};

/* A process that could not be read. */
struct failure {
    const char *host;
    pid_t pid;
    enum error_kind kind;
    const char *text;
};

/* A zeroed snapshot is empty. All that it refers to is in its arena. */
struct snapshot {
    struct arena arena;
    LIST(struct process) processes;
    LIST(struct failure) failures;
};

/* Views: what of a stack is shown. */

enum frame_mode {
    FRAMES_MIXED,
    FRAMES_PYTHON,
    FRAMES_NATIVE,
    FRAMES_ALL,
};

struct view {
    enum frame_mode frames;
    bool full_names;
};

typedef LIST(const struct frame *) frame_refs;

bool view_shows(const struct view *view, const struct frame *frame);
frame_refs view_frames(const struct view *view, const struct thread *thread, struct arena *arena);
/* The frame's name, or NULL if it has none. */
const char *view_function(const struct view *view, const struct frame *frame);
bool view_frames_equal(const struct view *view, const struct frame *a, const struct frame *b);
/* The thread's reasons for ending early, or NULL where the view leaves that kind out. */
const char *view_native_cut(const struct view *view, const struct thread *thread);
const char *view_python_cut(const struct view *view, const struct thread *thread);
/* Whether the view shows an order of frames that is not certain. */
bool view_is_approximate(const struct view *view, const struct thread *thread);

/* Groups: threads that look the same. */

struct group {
    LIST(const struct thread *) threads;
    frame_refs frames;
};

typedef LIST(struct group) group_list;

/* The GIL's holder comes first, then the groups by size. Without `merge`, each thread is a group
 * and the order is the process's. */
group_list group_threads(const struct process *process, const struct view *view, bool merge,
                         struct arena *arena);

/* Recursion: `period` frames that occur `times` times in a row. */
struct repeat {
    size_t period, times;
};

/* The repeat that starts at `from` and is worth folding; `times` is 0 if there is none. */
struct repeat repeat_find(const struct view *view, const frame_refs *frames, size_t from);

#endif
