/* Captures every thread of one process, live or postmortem, and builds its struct process. */
#include "process_dump.h"

#include <stdlib.h>
#include <unistd.h>

#include "lwpstack/capture.h"

#define EXEC_ATTEMPTS 20
#define EXEC_RETRY_DELAY (2 * MILLISECOND)
/* How often to try to stop a process that something else traces. Another profiler detaches
 * within milliseconds, but a debugger stays attached. */
#define TRACED_ATTEMPTS 10
/* These timeouts can be long, because a postmortem dump delays no process that could still work. */
#define CRASH_TIMEOUT (10 * SECOND)
#define CORE_TIMEOUT (10 * MINUTE)

void process_dump_warn(struct process_dump *dump, const char *text)
{
    FOR_EACH (known, &dump->process.warnings) {
        if (text_equal(*known, text))
            return;
    }
    *LIST_PUSH(&dump->arena, &dump->process.warnings) = text;
}

/* If something else keeps tracing the process, the threads are read without being stopped. */
static struct error *capture_all_threads(struct process_dump *dump)
{
    for (int attempt = 1;; attempt++) {
        dump->capture.threads = (thread_capture_list){0};
        dump->capture.module_check = (struct module_check){0};
        dump->process.time = clock_wall();
        struct error *error = capture_run_in_new_tracer(&dump->capture);
        if (!error || error->kind != ERROR_TRACED)
            return error;
        if (attempt == TRACED_ATTEMPTS) {
            process_dump_warn(
                dump,
                arena_printf(&dump->arena, "%s, so it was read as with --stop none", error->text));
            dump->capture.options.stop = STOP_NONE;
        }
        error_free(error);
        stop_pause_before_retry();
    }
}

/* Merges each complete thread capture into a thread of `dump->process`. The incomplete captures
 * are removed, so that the two lists have the same indexes. */
static void add_threads(struct process_dump *dump)
{
    thread_capture_list *threads = &dump->capture.threads;
    size_t kept = 0;
    FOR_EACH (item, threads) {
        const struct thread_capture *captured = *item;
        if (!thread_capture_is_complete(captured))
            continue;
        threads->items[kept++] = *item;
        struct thread *thread = LIST_PUSH(&dump->arena, &dump->process.threads);
        *thread = merge_stacks(captured, dump->inferior.python, &dump->arena);
        thread->crashed = thread->tid == dump->process.crash.tid;
        thread->inner_tid = lwp_inner_tid(dump->inferior.target, thread->tid);
        if (captured->python_name) {
            thread->kernel_name = thread->name;
            thread->name = captured->python_name;
            thread->has_python_name = true;
        }
    }
    threads->count = kept;
}

static void read_details(struct process_dump *dump)
{
    struct details *details = arena_alloc(&dump->arena, sizeof(*details));
    target_read_details(dump->inferior.target, details, &dump->arena);
    FOR_EACH (module, modules_list(dump->inferior.modules))
        *LIST_PUSH(&dump->arena, &details->modules) = module_describe(*module);
    dump->process.details = details;
}

/* Reads what a dump has besides stacks: the crash, Python's thread names and the details.
 * These reads can block, so they are made in a tracer. */
static struct error *read_extras(struct tracer *tracer, void *context)
{
    (void)tracer;
    struct process_dump *dump = context;
    process_dump_read_crash(dump);
    capture_name_threads(&dump->inferior, &dump->capture.threads, &dump->arena);
    if (dump->capture.options.details)
        read_details(dump);
    return NULL;
}

static void describe_process(struct process_dump *dump)
{
    struct module *executable =
        modules_find(dump->inferior.modules, target_facts(dump->inferior.target)->entry);
    inferior_describe(&dump->inferior, &dump->process, &dump->arena);
    dump->process.executable = executable ? module_path(executable) : NULL;
    dump->process.executable_base = executable ? module_link_address(executable) : 0;
}

static struct error *read_extras_if_any(void *context)
{
    struct process_dump *dump = context;
    const struct capture_options *options = &dump->capture.options;
    bool crashed = target_facts(dump->inferior.target)->fatal_signal.signal.number;
    if (!dump->inferior.python && !options->details && !crashed)
        return NULL;
    TRY(tracer_run(dump->inferior.pid, options->timeout + TRACER_EXTRA_TIME, read_extras, dump));
    if (dump->inferior.python)
        process_dump_read_tasks(dump);
    return NULL;
}

/* Makes merged stacks of the captured threads. That opens the target's files, so it runs in a
 * tracer, as in capture_finish. */
static struct error *make_stacks(struct tracer *tracer, void *context)
{
    (void)tracer;
    struct process_dump *dump = context;
    TRY(capture_finish(&dump->capture,
                       &(struct finish_options){.thorough = true,
                                                .before_symbolize = read_extras_if_any,
                                                .context = dump}));
    /* If that fails, as when the process has just exited, the first reads stand. */
    error_free(capture_renew_sleepers(&dump->capture));
    add_threads(dump);
    return NULL;
}

/* Captures the threads of the opened inferior, and fills in `dump->process`. */
static struct error *read_process(struct process_dump *dump)
{
    pid_t pid = dump->inferior.pid;
    TRY(capture_all_threads(dump));
    TRY(tracer_run(pid, 0, make_stacks, dump));
    /* ERROR_CHANGED makes process_dump_open try again, and that attempt finds out whether the
     * process has exited or called exec. */
    if (!dump->process.threads.count)
        return error_new(ERROR_CHANGED, "cannot read process %d: its threads keep exiting", pid);
    describe_process(dump);
    capture_add_tasks(&dump->inferior, &dump->capture.threads, &dump->tasks, &dump->process,
                      &dump->arena);
    process_dump_read_source(dump);
    dump->process.pause = dump->capture.pause + dump->capture.recapture_pause;
    if (dump->capture.kernel_hidden)
        process_dump_warn(dump,
                          "the kernel shows its frames only to root with CAP_SYS_ADMIN, if at all");
    if (dump->capture.repeat_failure)
        process_dump_warn(dump, arena_printf(&dump->arena,
                                             "Python frames of process %d may be missing or on the "
                                             "wrong thread, as a second look at it failed (%s)",
                                             pid, dump->capture.repeat_failure));
    const char *hidden = capture_explain_hidden_calls(&dump->capture, &dump->arena);
    if (hidden)
        process_dump_warn(dump, hidden);
    if (dump->capture.threads_missing)
        process_dump_warn(dump, arena_printf(&dump->arena,
                                             "process %d starts threads faster than they can be "
                                             "stopped, so the newest are missing",
                                             pid));
    return NULL;
}

static struct error *attempt_dump(struct process_dump *dump, pid_t pid,
                                  struct module_cache *module_cache)
{
    TRY(inferior_open(&dump->inferior, pid, module_cache, dump->capture.options.timeout));
    struct helper_thread *helper = capture_start_helper(&dump->capture);
    struct error *error = read_process(dump);
    helper_thread_end(helper);
    TRY(error);
    id_list children = proc_children(pid, &dump->arena);
    FOR_EACH (child, &children) {
        if (*child != getpid())
            *LIST_PUSH(&dump->arena, &dump->process.children) = *child;
    }
    dump->process.restraints = restraints_read(pid, &dump->throttling, &dump->arena);
    return NULL;
}

static struct process_dump *new_dump(const struct capture_options *options)
{
    struct process_dump *dump = must_calloc(sizeof(*dump));
    dump->process.host = proc_hostname(&dump->arena);
    dump->capture = (struct capture){.inferior = &dump->inferior,
                                     .options = *options,
                                     .arena = &dump->arena,
                                     .all_threads = true,
                                     .spare_sleepers = options->spare_sleepers};
    return dump;
}

struct error *process_dump_open_postmortem(const struct postmortem_source *postmortem,
                                           const struct capture_options *options,
                                           struct module_cache *module_cache,
                                           struct process_dump **result)
{
    struct process_dump *dump = new_dump(options);
    *result = dump;
    dump->capture.options.stop = STOP_ALL;
    dump->capture.options.timeout = CRASH_TIMEOUT;
    dump->capture.in_place = true;
    if (postmortem->core) {
        dump->capture.options.timeout = CORE_TIMEOUT;
        dump->process.host = NULL;
    }
    TRY(inferior_open_postmortem(&dump->inferior, postmortem, module_cache,
                                 dump->capture.options.timeout));
    TRY(read_process(dump));
    int64_t core_time = target_facts(dump->inferior.target)->time;
    if (core_time)
        dump->process.time = core_time;
    dump->process.pause = -1;
    return NULL;
}

struct error *process_dump_open(pid_t pid, const struct capture_options *options,
                                struct module_cache *module_cache, struct process_dump **result)
{
    for (int attempt = 1;; attempt++) {
        struct process_dump *dump = new_dump(options);
        *result = dump;
        struct error *error = attempt_dump(dump, pid, module_cache);
        if (!error || error->kind != ERROR_CHANGED || attempt == EXEC_ATTEMPTS)
            return error;
        error_free(error);
        process_dump_close(dump);
        clock_sleep(EXEC_RETRY_DELAY);
    }
}

void process_dump_scan_waits(struct process_dump *dump, struct wait_passes *passes,
                             process_list *list)
{
    dump->process = snapshot_intern_process(passes->snapshot, &dump->process);
    dump->waits = wait_passes_scan(passes, &dump->inferior, &dump->process, &dump->capture.threads,
                                   &dump->tasks);
    *LIST_PUSH(&passes->snapshot->arena, list) = dump->process;
}

void process_dump_close(struct process_dump *dump)
{
    process_dump_end_checks(dump);
    inferior_close(&dump->inferior);
    arena_clear(&dump->arena);
    free(dump);
}
