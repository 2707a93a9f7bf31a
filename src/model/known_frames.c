/* The functions of the standard library and of common servers that show what a thread is for. A
 * function that is missing here makes a thread's description poorer, but never wrong. */
#include <string.h>

#include "lwpstack/model_code.h"

static const struct known_frame {
    const char *function, *file;
    enum frame_role role;
} known_frames[] = {
    {"_bootstrap", "threading.py", FRAME_STARTS},
    {"_bootstrap_inner", "threading.py", FRAME_STARTS},
    {"__bootstrap", "threading.py", FRAME_STARTS},
    {"__bootstrap_inner", "threading.py", FRAME_STARTS},
    {"run", "threading.py", FRAME_STARTS},
    {"run", "multiprocessing/process.py", FRAME_STARTS},
    {"run", "billiard/process.py", FRAME_STARTS},
    {"_run_module_as_main", "runpy.py", FRAME_STARTS},
    {"_run_code", "runpy.py", FRAME_STARTS},
    {"_run_module_as_main", "<frozen runpy>", FRAME_STARTS},
    {"_run_code", "<frozen runpy>", FRAME_STARTS},

    {"_bootstrap", "multiprocessing/process.py", FRAME_FORKS},
    {"_bootstrap", "billiard/process.py", FRAME_FORKS},
    {"spawn_worker", "gunicorn/arbiter.py", FRAME_FORKS},

    {"run_forever", "asyncio/base_events.py", FRAME_LOOPS},
    {"run", "asyncio/runners.py", FRAME_LOOPS},
    {"run", "uvloop/__init__.py", FRAME_LOOPS},
    {"run", "gevent/hub.py", FRAME_LOOPS},
    {"run", "trio/_core/_run.py", FRAME_LOOPS},
    {"start", "tornado/ioloop.py", FRAME_LOOPS},
    {"mainLoop", "twisted/internet/base.py", FRAME_LOOPS},
    {"serve_forever", "socketserver.py", FRAME_LOOPS},
    {"serve_forever", "SocketServer.py", FRAME_LOOPS},
    {"serve_forever", "multiprocessing/managers.py", FRAME_LOOPS},
    {"run", "gunicorn/arbiter.py", FRAME_LOOPS},
    {"init_process", "gunicorn/workers/base.py", FRAME_LOOPS},
    {"start", "celery/worker/worker.py", FRAME_LOOPS},
    {"workloop", "billiard/pool.py", FRAME_LOOPS},
    {"_worker", "concurrent/futures/thread.py", FRAME_LOOPS},

    {"worker", "multiprocessing/pool.py", FRAME_TAKES},
    {"_process_worker", "concurrent/futures/process.py", FRAME_TAKES},

    {"run", "concurrent/futures/thread.py", FRAME_RUNS_TASK},
    {"_run", "asyncio/events.py", FRAME_RUNS_TASK},
    {"finish_request", "socketserver.py", FRAME_RUNS_TASK},
    {"finish_request", "SocketServer.py", FRAME_RUNS_TASK},
    {"handle_request", "gunicorn/workers/sync.py", FRAME_RUNS_TASK},
    {"handle_request", "gunicorn/workers/gthread.py", FRAME_RUNS_TASK},
    {"trace_task", "celery/app/trace.py", FRAME_RUNS_TASK},
    {"wsgi_app", "flask/app.py", FRAME_RUNS_TASK},
    {"get_response", "django/core/handlers/base.py", FRAME_RUNS_TASK},

    {"_shutdown", "threading.py", FRAME_EXITS},
    {"_exitfunc", "threading.py", FRAME_EXITS},
    {"_run_exitfuncs", "atexit.py", FRAME_EXITS},
    {"_exit_function", "multiprocessing/util.py", FRAME_EXITS},
    {"_python_exit", "concurrent/futures/thread.py", FRAME_EXITS},
    {"_python_exit", "concurrent/futures/process.py", FRAME_EXITS},
};

bool frame_is(const struct frame *frame, const char *file, const char *function)
{
    if (frame->kind != FRAME_PYTHON || (function && !text_equal(frame->function, function)) ||
        !frame->file || !text_ends_with(frame->file, file))
        return false;
    size_t start = strlen(frame->file) - strlen(file);
    return (!start || frame->file[start - 1] == '/') &&
           (frame->origin ?: origin_guess(frame->file)) != OWN_PYTHON;
}

enum frame_role frame_role(const struct frame *frame)
{
    if (frame->kind != FRAME_PYTHON || !frame->function || frame->origin == OWN_PYTHON)
        return FRAME_ORDINARY;
    for (const struct known_frame *known = known_frames;
         known < known_frames + COUNT_OF(known_frames); known++) {
        if (*known->function == *frame->function && frame_is(frame, known->file, known->function))
            return known->role;
    }
    return FRAME_ORDINARY;
}

size_t thread_uninherited_depth(const struct thread *thread)
{
    size_t depth = 0;
    while (depth < thread->frames.count && frame_role(&thread->frames.items[depth]) != FRAME_FORKS)
        depth++;
    return depth;
}

bool thread_is_in_task(const struct thread *thread)
{
    size_t depth = thread_uninherited_depth(thread);
    for (size_t i = 0; i < depth; i++) {
        if (frame_role(&thread->frames.items[i]) == FRAME_RUNS_TASK)
            return true;
    }
    return false;
}

const struct frame *thread_innermost_python(const struct thread *thread)
{
    FOR_EACH (frame, &thread->frames) {
        if (frame->kind == FRAME_PYTHON)
            return frame;
    }
    return NULL;
}
