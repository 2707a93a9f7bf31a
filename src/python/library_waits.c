/* Reads who can end a wait of the standard library from the variables of the waiting frames. */
#include <string.h>

#include "pools.h"

/* How far from the innermost frame the function that waits can be. */
#define MAX_WAIT_DEPTH 6

static const struct library_wait {
    const char *file, *function;
    enum wait_role role;
} library_waits[] = {
    {"<frozen importlib._bootstrap>", "acquire", ROLE_IMPORT_LOCK},
    {"importlib/_bootstrap.py", "acquire", ROLE_IMPORT_LOCK},
    {"concurrent/futures/_base.py", "result", ROLE_FUTURE},
    {"concurrent/futures/_base.py", "exception", ROLE_FUTURE},
    {"concurrent/futures/_base.py", "wait", ROLE_FUTURE},
    {"concurrent/futures/_base.py", "as_completed", ROLE_FUTURE},
    {"multiprocessing/pool.py", "wait", ROLE_POOL_RESULT},
    {"multiprocessing/pool.py", "next", ROLE_POOL_RESULT},
    {"multiprocessing/pool.py", "join", ROLE_POOL_RESULT},
    {"multiprocessing/popen_fork.py", "wait", ROLE_CHILD},
    {"multiprocessing/forking.py", "wait", ROLE_CHILD},
    {"subprocess.py", "wait", ROLE_CHILD},
    {"threading.py", "_shutdown", ROLE_EXIT},
    {"threading.py", "_exitfunc", ROLE_EXIT},
    {"sqlalchemy/pool/impl.py", "_do_get", ROLE_CONNECTION_POOL},
    {"sqlalchemy/pool.py", "_do_get", ROLE_CONNECTION_POOL},
    {"urllib3/connectionpool.py", "_get_conn", ROLE_CONNECTION_POOL},
    {"redis/connection.py", "get_connection", ROLE_CONNECTION_POOL},
    {"psycopg_pool/pool.py", "getconn", ROLE_CONNECTION_POOL},
    {"torch/utils/data/dataloader.py", "_try_get_data", ROLE_LOADER},
    {"kombu/resource.py", "acquire", ROLE_CONNECTION_POOL},
};

enum wait_role library_wait_role_of(const struct pyframe *frame)
{
    for (size_t i = 0; i < COUNT_OF(library_waits); i++) {
        if (text_equal(frame->code->name, library_waits[i].function) &&
            pyframe_is(frame, library_waits[i].file, NULL))
            return library_waits[i].role;
    }
    return ROLE_NONE;
}

/* Whether all the callees of `frame` are in the threading module. */
static bool waits_directly(const struct pystack *stack, const struct pyframe *frame)
{
    for (const struct pyframe *callee = stack->frames.items; callee < frame; callee++) {
        if (!pyframe_is(callee, "threading.py", NULL))
            return false;
    }
    return true;
}

static struct pywait describe(struct interpreter *interpreter, const struct pystack *stack,
                              const struct pyframe *frame, struct pypools **pools)
{
    struct pywait wait = {.role = library_wait_role_of(frame)};
    struct object self = frame_slots_find_variable(interpreter, frame, "self");
    if (wait.role == ROLE_CHILD) {
        *LIST_PUSH(interpreter->read_arena, &wait.pids) =
            (pid_t)object_as_uint(object_attribute(self, "pid"));
    } else if (wait.role == ROLE_LOADER) {
        wait.pids = torch_awaited_workers(self);
    } else if (wait.role != ROLE_CONNECTION_POOL && !waits_directly(stack, frame)) {
        wait.role = ROLE_NONE;
    } else if (wait.role == ROLE_IMPORT_LOCK) {
        wait.name = object_as_text(object_attribute(self, "name"));
        *LIST_PUSH(interpreter->read_arena, &wait.threads) =
            object_as_uint(object_attribute(self, "owner"));
    } else if (wait.role == ROLE_EXIT) {
        wait.threads = python_non_daemon_threads(interpreter);
    } else if (wait.role != ROLE_CONNECTION_POOL) {
        *pools = *pools ?: pools_read(interpreter);
        if (wait.role == ROLE_FUTURE)
            pools_describe_future(*pools, stack, frame, &wait);
        else
            pools_describe_result(*pools, frame, &wait);
    }
    return wait;
}

struct pywait python_library_wait(struct interpreter *interpreter, const struct pystack *stack,
                                  struct pypools **pools)
{
    for (size_t i = 0; i < min_u64(stack->frames.count, MAX_WAIT_DEPTH); i++) {
        const struct pyframe *frame = &stack->frames.items[i];
        if (frame->code->origin == OWN_PYTHON)
            break;
        if (library_wait_role_of(frame))
            return describe(interpreter, stack, frame, pools);
    }
    return (struct pywait){0};
}

static bool uses_any_name(struct interpreter *interpreter, const struct pyframe *frame,
                          const char *const *names)
{
    while (*names && !frame_slots_uses_name(interpreter, frame, *names))
        names++;
    return *names;
}

struct pylock_files python_lock_files(struct interpreter *interpreter, const struct pystack *stack)
{
    static const char *const locking[] = {"flock", "lockf", NULL};
    static const char *const testing[] = {"exists", "isfile", "O_EXCL", "lock_file", NULL};
    const struct pyframe *frame = stack->frames.items;
    struct pylock_files files = {0};
    bool locks = uses_any_name(interpreter, frame, locking);
    if (!locks && !uses_any_name(interpreter, frame, testing))
        return files;
    pyvariable_list scopes[] = {
        frame_slots_variables(object_at(interpreter, frame->address), frame->code),
        frame_slots_used_globals(interpreter, frame)};
    for (size_t i = 0; i < COUNT_OF(scopes); i++) {
        FOR_EACH (variable, &scopes[i]) {
            const char *text = object_as_text(variable->value);
            if (text && strcasestr(text_basename(text), "lock"))
                *LIST_PUSH(interpreter->read_arena, &files.paths) = text;
        }
    }
    if (locks)
        files.fds =
            python_reach(interpreter, &(struct pystack){.frames = {stack->frames.items, 1, 1}}).fds;
    return files;
}
