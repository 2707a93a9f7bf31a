/* The functions of the standard library and of common servers that show what a thread is for. A
 * function that is missing here makes a thread's description poorer, but never wrong. */
#include <string.h>

#include "lwpstack/model_code.h"

#define RAY_PACKAGE "-packages/ray/"

static const struct known_frame {
    const char *function, *file;
    enum frame_role role;
    const char *task_name; /* for thread_task_name */
} known_frames[] = {
    {"_bootstrap", "threading.py", FRAME_STARTS, NULL},
    {"_bootstrap_inner", "threading.py", FRAME_STARTS, NULL},
    {"__bootstrap", "threading.py", FRAME_STARTS, NULL},
    {"__bootstrap_inner", "threading.py", FRAME_STARTS, NULL},
    {"run", "threading.py", FRAME_STARTS, NULL},
    {"run", "multiprocessing/process.py", FRAME_STARTS, NULL},
    {"run", "billiard/process.py", FRAME_STARTS, NULL},
    {"_run_module_as_main", "runpy.py", FRAME_STARTS, NULL},
    {"_run_code", "runpy.py", FRAME_STARTS, NULL},
    {"_run_module_as_main", "<frozen runpy>", FRAME_STARTS, NULL},
    {"_run_code", "<frozen runpy>", FRAME_STARTS, NULL},

    {"_bootstrap", "multiprocessing/process.py", FRAME_FORKS, NULL},
    {"_bootstrap", "billiard/process.py", FRAME_FORKS, NULL},
    {"spawn_worker", "gunicorn/arbiter.py", FRAME_FORKS, NULL},

    {"run_forever", "asyncio/base_events.py", FRAME_LOOPS, NULL},
    {"run", "asyncio/runners.py", FRAME_LOOPS, NULL},
    {"run", "uvloop/__init__.py", FRAME_LOOPS, NULL},
    {"run", "gevent/hub.py", FRAME_LOOPS, NULL},
    {"run", "gevent/threadpool.py", FRAME_LOOPS, NULL},
    {"_worker", "gevent/threadpool.py", FRAME_LOOPS, NULL},
    {"_work", "trio/_core/_thread_cache.py", FRAME_LOOPS, NULL},
    {"main_loop", "uvicorn/server.py", FRAME_LOOPS, NULL},
    {"run", "trio/_core/_run.py", FRAME_LOOPS, NULL},
    {"start", "tornado/ioloop.py", FRAME_LOOPS, NULL},
    {"mainLoop", "twisted/internet/base.py", FRAME_LOOPS, NULL},
    {"serve_forever", "socketserver.py", FRAME_LOOPS, NULL},
    {"serve_forever", "SocketServer.py", FRAME_LOOPS, NULL},
    {"serve_forever", "multiprocessing/managers.py", FRAME_LOOPS, NULL},

    {"init_process", "gunicorn/workers/base.py", FRAME_LOOPS, NULL},
    {"start", "celery/worker/worker.py", FRAME_LOOPS, NULL},
    {"workloop", "billiard/pool.py", FRAME_LOOPS, NULL},
    {"_worker", "concurrent/futures/thread.py", FRAME_LOOPS, NULL},
    {"_worker_loop", "torch/utils/data/_utils/worker.py", FRAME_LOOPS, NULL},
    {"main_loop", "ray/_private/worker.py", FRAME_LOOPS, NULL},

    {"worker", "multiprocessing/pool.py", FRAME_TAKES, NULL},
    {"_process_worker", "concurrent/futures/process.py", FRAME_TAKES, NULL},

    {"run", "concurrent/futures/thread.py", FRAME_RUNS_TASK, NULL},
    {"__run_task", "gevent/threadpool.py", FRAME_RUNS_TASK, NULL},
    {"_handle_job", "trio/_core/_thread_cache.py", FRAME_RUNS_TASK, NULL},
    {"_run", "asyncio/events.py", FRAME_RUNS_TASK, NULL},
    {"finish_request", "socketserver.py", FRAME_RUNS_TASK, NULL},
    {"finish_request", "SocketServer.py", FRAME_RUNS_TASK, NULL},
    {"handle_request", "gunicorn/workers/sync.py", FRAME_RUNS_TASK, NULL},
    {"handle_request", "gunicorn/workers/gthread.py", FRAME_RUNS_TASK, NULL},
    {"handle_request", "gunicorn/workers/base_async.py", FRAME_RUNS_TASK, NULL},
    {"run_application", "gevent/pywsgi.py", FRAME_RUNS_TASK, NULL},
    {"trace_task", "celery/app/trace.py", FRAME_RUNS_TASK, NULL},
    {"wsgi_app", "flask/app.py", FRAME_RUNS_TASK, NULL},
    {"get_response", "django/core/handlers/base.py", FRAME_RUNS_TASK, NULL},
    {"fetch", "torch/utils/data/_utils/fetch.py", FRAME_RUNS_TASK, NULL},
    {"actor_method_executor", "ray/_private/function_manager.py", FRAME_RUNS_TASK, "Ray actor"},
    {"_run_task_simple", "distributed/worker.py", FRAME_RUNS_TASK, "Dask task"},
    {"apply_function_simple", "distributed/worker.py", FRAME_RUNS_TASK, "Dask task"},
    {"_run_actor", "distributed/worker.py", FRAME_RUNS_TASK, "Dask actor"},
    {"apply_function_actor", "distributed/worker.py", FRAME_RUNS_TASK, "Dask actor"},

    {"run", "gunicorn/arbiter.py", FRAME_LAUNCHES, NULL},
    {"launch_agent", "torch/distributed/launcher/api.py", FRAME_LAUNCHES, NULL},
    {"join", "torch/multiprocessing/spawn.py", FRAME_LAUNCHES, NULL},
    {"main", "deepspeed/launcher/launch.py", FRAME_LAUNCHES, NULL},
    {"run_commandline", "horovod/runner/launch.py", FRAME_LAUNCHES, NULL},

    {"_shutdown", "threading.py", FRAME_EXITS, NULL},
    {"_exitfunc", "threading.py", FRAME_EXITS, NULL},
    {"_run_exitfuncs", "atexit.py", FRAME_EXITS, NULL},
    {"_exit_function", "multiprocessing/util.py", FRAME_EXITS, NULL},
    {"_python_exit", "concurrent/futures/thread.py", FRAME_EXITS, NULL},
    {"_python_exit", "concurrent/futures/process.py", FRAME_EXITS, NULL},
};

/* Ray calls a task's function straight from native code. */
static const struct known_frame ray_task = {"ray::core::CoreWorker::ExecuteTask", NULL,
                                            FRAME_RUNS_TASK, "Ray task"};

/* The launchers and runtimes. A thread is theirs if it has a frame in the package, or if the
 * command of its process begins so, unless it runs own code or a task. */
static const struct runtime {
    const char *name, *package, *command;
} runtimes[] = {
    {"Ray", RAY_PACKAGE, "ray::"},
    {"Ray", NULL, "raylet"},
    {"Ray", NULL, "gcs_server"},
    {"Dask", "-packages/distributed/", "dask worker"},
    {"torchrun", "-packages/torch/distributed/elastic/", NULL},
    {"horovodrun", "-packages/horovod/runner/", NULL},
    {"mpirun", NULL, "mpirun"},
    {"mpirun", NULL, "mpiexec"},
    {"mpirun", NULL, "orte"},
    {"mpirun", NULL, "prte"},
    {"mpirun", NULL, "hydra_"},
    {"srun", NULL, "srun"},
    {"srun", NULL, "slurmstepd"},
};

bool frame_is(const struct frame *frame, const char *file, const char *function)
{
    if (frame->kind != FRAME_PYTHON || frame->origin == OWN_PYTHON ||
        (function && !text_equal(frame->function, function)) || !frame->file ||
        !text_ends_with(frame->file, file))
        return false;
    size_t start = strlen(frame->file) - strlen(file);
    return (!start || frame->file[start - 1] == '/') &&
           (frame->origin ?: origin_guess(frame->file)) != OWN_PYTHON;
}

bool thread_is_inside(const struct thread *thread, const char *file, const char *function)
{
    FOR_EACH (frame, &thread->frames) {
        if (frame_is(frame, file, function))
            return true;
    }
    return false;
}

static struct hash_index by_function;

/* This runs before main, as both threads of `top` use the index. */
__attribute__((constructor)) static void index_known_frames(void)
{
    for (size_t i = 0; i < COUNT_OF(known_frames); i++)
        hash_index_add(&by_function, text_hash(0, known_frames[i].function),
                       (void *)&known_frames[i]);
}

static const struct known_frame *find_known_frame(const struct frame *frame)
{
    if (!frame->function || frame->origin == OWN_PYTHON)
        return NULL;
    if (frame->kind != FRAME_PYTHON)
        return *frame->function == 'r' && text_equal(frame->function, ray_task.function) ? &ray_task
                                                                                         : NULL;

    uint64_t hash = text_hash(0, frame->function);
    FOR_EACH_MATCH (const struct known_frame, known, &by_function, hash) {
        if (frame_is(frame, known->file, known->function))
            return known;
    }
    return NULL;
}

enum frame_role frame_role(const struct frame *frame)
{
    const struct known_frame *known = find_known_frame(frame);
    return known ? known->role : FRAME_ORDINARY;
}

size_t thread_uninherited_depth(const struct thread *thread)
{
    size_t depth = 0;
    while (depth < thread->frames.count && frame_role(&thread->frames.items[depth]) != FRAME_FORKS)
        depth++;
    return depth;
}

bool thread_has_role(const struct thread *thread, enum frame_role role)
{
    FOR_EACH (frame, &thread->frames) {
        enum frame_role found = frame_role(frame);
        if (found == role || found == FRAME_FORKS)
            return found == role;
    }
    return false;
}

bool thread_is_in_task(const struct thread *thread)
{
    return thread_has_role(thread, FRAME_RUNS_TASK);
}

const char *thread_task_name(const struct thread *thread)
{
    FOR_EACH (frame, &thread->frames) {
        const struct known_frame *known = find_known_frame(frame);
        if (known && (known->task_name || known->role == FRAME_FORKS))
            return known->task_name;
    }
    return NULL;
}

bool thread_has_own_code(const struct thread *thread)
{
    FOR_EACH (frame, &thread->frames) {
        if (frame->kind == FRAME_PYTHON && frame_origin(frame) == OWN_PYTHON)
            return true;
        if (frame_role(frame) == FRAME_FORKS)
            break;
    }
    return false;
}

/* Returns a bit for each runtime whose package has a frame of the thread. */
static unsigned packages_of(const struct thread *thread)
{
    unsigned found = 0;
    const char *previous = NULL;
    FOR_EACH (frame, &thread->frames) {
        const char *path = frame->kind == FRAME_PYTHON ? frame->file : frame->module;
        const char *package = path && path != previous ? strstr(path, "-packages/") : NULL;
        previous = path;
        for (size_t i = 0; package && i < COUNT_OF(runtimes); i++) {
            if (runtimes[i].package && strstr(package, runtimes[i].package))
                found |= 1U << i;
        }
    }
    return found;
}

static const char *find_runtime(const struct process *process, const struct thread *thread)
{
    /* A program that sets its title has it in one word, which can have slashes. */
    const char *command = process->cmdline.count ? process->cmdline.items[0] : "";
    command = *command == '/' ? text_basename(command) : command;
    /* A runtime's own Python programs also have native threads. */
    const struct thread *main_thread = process->threads.count ? process->threads.items : thread;
    bool ask_main = !thread_innermost_python(thread) && !thread_has_own_code(main_thread);
    unsigned packages = packages_of(ask_main ? main_thread : thread);
    for (size_t i = 0; i < COUNT_OF(runtimes); i++) {
        if ((runtimes[i].command && text_starts_with(command, runtimes[i].command)) ||
            packages >> i & 1)
            return runtimes[i].name;
    }
    return NULL;
}

/* Ray's own actors, such as the controller of Ray Train, run tasks that never end. */
static bool runs_users_task(const struct thread *thread)
{
    const struct frame *frame = place_of(thread).frame;
    return thread_is_in_task(thread) && !(frame && frame->file && strstr(frame->file, RAY_PACKAGE));
}

const char *thread_runtime_name(const struct process *process, const struct thread *thread)
{
    const char *name = find_runtime(process, thread);
    return name && !thread_has_own_code(thread) && !runs_users_task(thread) ? name : NULL;
}

const struct frame *thread_innermost_python(const struct thread *thread)
{
    FOR_EACH (frame, &thread->frames) {
        if (frame->kind == FRAME_PYTHON)
            return frame;
    }
    return NULL;
}
