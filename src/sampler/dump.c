/* One look at every thread of a process. */
#include <uthash.h>

#include "naming.h"
#include "weave.h"

#define EXEC_ATTEMPTS 20
#define EXEC_PAUSE (2 * MILLISECOND)
/* Another sampler lets go within milliseconds. A debugger does not. */
#define TRACED_ATTEMPTS 10
#define TRACED_PAUSE (10 * MILLISECOND)
#define TASK_ATTEMPTS 4
#define TASKS_ALLOWANCE (30 * SECOND)

struct copied_text {
    const char *original, *copy;
    UT_hash_handle hh;
};

struct dump {
    pid_t pid;
    struct snapshot *snapshot;
    struct arena arena;
    struct source_pool *pool;
    struct subject subject;
    struct capture capture;
    struct process process;
    struct copied_text *texts;
};

static void warn(struct dump *dump, const char *text)
{
    *LIST_PUSH(&dump->snapshot->arena, &dump->process.warnings) = text;
}

static struct error *capture_everyone(struct dump *dump)
{
    for (int attempt = 1;; attempt++) {
        dump->capture.takes = (take_list){0};
        dump->capture.proofs = (struct module_proofs){0};
        dump->process.time = clock_wall();
        struct error *error = capture_run_apart(&dump->capture);
        if (!error || error->kind != ERROR_TRACED)
            return error;
        if (attempt == TRACED_ATTEMPTS) {
            warn(dump, arena_printf(&dump->snapshot->arena,
                                    "%s, so it was read as with --stop none", error->text));
            dump->capture.options.stop = STOP_NONE;
        }
        error_free(error);
        /* Two samplers that collide must not come back at the same moment. */
        clock_sleep(TRACED_PAUSE / 2 + clock_now() % TRACED_PAUSE);
    }
}

/* Copies a text into the snapshot. Frames share their texts, so each is copied once. */
static void keep(struct dump *dump, const char **text)
{
    struct copied_text *kept;
    if (!*text)
        return;
    HASH_FIND_PTR(dump->texts, text, kept);
    if (!kept) {
        kept = arena_alloc(&dump->arena, sizeof(*kept));
        kept->original = *text;
        kept->copy = arena_strdup(&dump->snapshot->arena, *text);
        HASH_ADD_PTR(dump->texts, original, kept);
    }
    *text = kept->copy;
}

static const struct variable_list *keep_variables(struct dump *dump,
                                                  const struct variable_list *variables)
{
    struct arena *arena = &dump->snapshot->arena;
    struct variable_list *copy = arena_alloc(arena, sizeof(*copy));
    FOR_EACH (variable, variables)
        *LIST_PUSH(arena, copy) = (struct variable){arena_strdup(arena, variable->name),
                                                    arena_strdup(arena, variable->value)};
    return copy;
}

static void keep_texts(struct dump *dump, struct thread *thread)
{
    keep(dump, &thread->name);
    keep(dump, &thread->kernel_name);
    keep(dump, &thread->native_cut);
    keep(dump, &thread->python_cut);
    FOR_EACH (frame, &thread->frames) {
        const char **texts[] = {&frame->function, &frame->full_function, &frame->qualname,
                                &frame->file,     &frame->module,        &frame->build_id};
        for (size_t i = 0; i < COUNT_OF(texts); i++)
            keep(dump, texts[i]);
        frame->locals = frame->locals ? keep_variables(dump, frame->locals) : NULL;
    }
}

static void add_thread(struct dump *dump, const struct take *take)
{
    struct arena *arena = &dump->snapshot->arena;
    struct thread *thread = LIST_PUSH(arena, &dump->process.threads);
    *thread = weave(take, dump->subject.python, arena);
    thread->inner_tid = lwp_inner_tid(dump->subject.target, thread->tid);
    if (take->python_name) {
        thread->kernel_name = thread->name;
        thread->name = take->python_name;
    }
    keep_texts(dump, thread);
}

/* False if a thread with Python frames ran meanwhile. */
static bool read_tasks(struct dump *dump, bool wary, const char **problem)
{
    struct subject *subject = &dump->subject;
    LIST(struct lwp) watched = {0};
    bool still = true;
    FOR_EACH (take, &dump->capture.takes) {
        if (!(*take)->python.frames.count)
            continue;
        struct lwp *lwp = LIST_PUSH(&dump->arena, &watched);
        *lwp = (*take)->lwp;
        lwp_watch_sleep(subject->target, lwp);
        still &= lwp->asleep;
    }
    if (still || wary)
        *problem =
            python_read_tasks(subject->python, subject->modules, dump->capture.options.locals, wary,
                              &dump->process.tasks, &dump->snapshot->arena);
    FOR_EACH (lwp, &watched)
        still = still && !lwp_has_run(subject->target, lwp);
    return still;
}

/* In a tracer, as these reads can block. */
static struct error *read_names_and_tasks(struct tracer *tracer, void *context)
{
    struct dump *dump = context;
    name_takes(&dump->subject, &dump->capture.takes, &dump->arena);
    if (!dump->capture.options.tasks)
        return NULL;
    tracer_set_limit(tracer, dump->capture.options.timeout + TASKS_ALLOWANCE);
    const char *problem = NULL;
    bool still = false;
    /* A thread that was just let go needs a moment to fall asleep again. */
    for (int attempt = 1; !still && attempt <= TASK_ATTEMPTS; attempt++) {
        clock_sleep((attempt - 1) * TRACED_PAUSE);
        still = read_tasks(dump, attempt == TASK_ATTEMPTS, &problem);
    }
    if (!still && !problem && dump->process.tasks.count)
        problem = "it ran while its asyncio tasks were read, so they are from different moments, "
                  "and a busy one can be missing or mixed";
    dump->process.tasks_read = !problem || dump->process.tasks.count;
    if (problem)
        warn(dump, arena_printf(&dump->snapshot->arena, "process %d: %s", dump->pid, problem));
    return NULL;
}

static struct error *take_dump(struct dump *dump)
{
    TRY(subject_open(&dump->subject, dump->pid, dump->pool, dump->capture.options.timeout));
    TRY(capture_everyone(dump));
    capture_unwind(&dump->capture);
    TRY(capture_retake(&dump->capture, true));
    if (dump->subject.python)
        TRY(tracer_run(dump->pid, dump->capture.options.timeout + HOLD_ALLOWANCE,
                       read_names_and_tasks, dump));
    FOR_EACH (take, &dump->capture.takes)
        names_request(dump->subject.modules, &(*take)->native);
    names_resolve(dump->subject.modules, dump->capture.options.lines);
    FOR_EACH (take, &dump->capture.takes) {
        if (take_is_whole(*take))
            add_thread(dump, *take);
    }
    /* The next attempt finds out what became of it. */
    if (!dump->process.threads.count)
        return error_new(ERROR_CHANGED, "cannot read process %d: its threads keep exiting",
                         dump->pid);
    subject_describe(&dump->subject, &dump->process, &dump->snapshot->arena);
    dump->process.pause = dump->capture.pause + dump->capture.retaken;
    if (dump->capture.kernel_hidden)
        warn(dump, "the kernel shows its frames only to root with CAP_SYS_ADMIN, if at all");
    if (dump->capture.outrun)
        warn(dump, arena_printf(&dump->snapshot->arena,
                                "process %d starts threads faster than they can be "
                                "stopped, so the newest are missing",
                                dump->pid));
    return NULL;
}

static struct error *attempt_dump(pid_t pid, const struct sampler_options *options,
                                  struct snapshot *snapshot, const char *host)
{
    struct dump dump = {
        .pid = pid, .snapshot = snapshot, .pool = source_pool_new(), .process.host = host};
    dump.capture = (struct capture){
        .subject = &dump.subject, .options = *options, .arena = &dump.arena, .everyone = true};
    struct error *error = take_dump(&dump);
    if (!error)
        *LIST_PUSH(&snapshot->arena, &snapshot->processes) = dump.process;
    HASH_CLEAR(hh, dump.texts);
    subject_close(&dump.subject);
    source_pool_free(dump.pool);
    arena_clear(&dump.arena);
    return error;
}

struct error *sampler_dump(pid_t pid, const struct sampler_options *options,
                           struct snapshot *snapshot)
{
    const char *host = census_host(&snapshot->arena);
    struct error *error = attempt_dump(pid, options, snapshot, host);
    for (int attempt = 1; error && error->kind == ERROR_CHANGED && attempt < EXEC_ATTEMPTS;
         attempt++) {
        error_free(error);
        clock_sleep(EXEC_PAUSE);
        error = attempt_dump(pid, options, snapshot, host);
    }
    if (error)
        *LIST_PUSH(&snapshot->arena, &snapshot->failures) =
            (struct failure){host, pid, error->kind, arena_strdup(&snapshot->arena, error->text)};
    return error;
}
