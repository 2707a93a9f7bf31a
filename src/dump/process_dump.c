/* One look at every thread of a process. */
#include "process_dump.h"

#include <stdlib.h>

#include "lwpstack/capture.h"

#define EXEC_ATTEMPTS 20
#define EXEC_PAUSE (2 * MILLISECOND)
/* Another sampler lets go within milliseconds. A debugger does not. */
#define TRACED_ATTEMPTS 10
#define TRACED_PAUSE (10 * MILLISECOND)
/* Nothing that could work on waits for these. */
#define TIME_FOR_CRASH (10 * SECOND)
#define TIME_FOR_CORE (10 * MINUTE)

void dump_warn(struct dump *dump, const char *text)
{
    *LIST_PUSH(&dump->arena, &dump->process.warnings) = text;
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
            dump_warn(dump, arena_printf(&dump->arena, "%s, so it was read as with --stop none",
                                         error->text));
            dump->capture.options.stop = STOP_NONE;
        }
        error_free(error);
        /* Two samplers that collide must not come back at the same moment. */
        clock_sleep(TRACED_PAUSE / 2 + clock_now() % TRACED_PAUSE);
    }
}

static void add_threads(struct dump *dump)
{
    take_list *takes = &dump->capture.takes;
    size_t kept = 0;
    FOR_EACH (item, takes) {
        const struct take *take = *item;
        if (!take_is_whole(take))
            continue;
        takes->items[kept++] = *item;
        struct thread *thread = LIST_PUSH(&dump->arena, &dump->process.threads);
        *thread = weave(take, dump->subject.python, &dump->arena);
        thread->name = *thread->name || !dump->process.core ? thread->name : NULL;
        thread->crashed = thread->tid == dump->process.crash.tid;
        thread->inner_tid = lwp_inner_tid(dump->subject.target, thread->tid);
        if (take->python_name) {
            thread->kernel_name = thread->name;
            thread->name = take->python_name;
        }
    }
    takes->count = kept;
}

static void read_details(struct dump *dump)
{
    struct details *details = arena_alloc(&dump->arena, sizeof(*details));
    target_read_details(dump->subject.target, details, &dump->arena);
    FOR_EACH (module, modules_list(dump->subject.modules))
        *LIST_PUSH(&dump->arena, &details->modules) = module_describe(*module);
    dump->process.details = details;
}

/* In a tracer, as these reads can block. */
static struct error *read_the_rest(struct tracer *tracer, void *context)
{
    struct dump *dump = context;
    dump_read_crash(dump);
    name_takes(&dump->subject, &dump->capture.takes, &dump->arena);
    if (dump->capture.options.details)
        read_details(dump);
    if (dump->capture.options.tasks && dump->subject.python)
        dump_read_tasks(dump, tracer);
    return NULL;
}

static void describe_program(struct dump *dump)
{
    struct module *program =
        modules_find(dump->subject.modules, target_facts(dump->subject.target)->entry);
    subject_describe(&dump->subject, &dump->process, &dump->arena);
    dump->process.executable = program ? module_path(program) : NULL;
    dump->process.executable_base = program ? module_link_address(program) : 0;
}

/* What follows once the stacks are unwound. */
static struct error *complete(struct dump *dump)
{
    const struct sampler_options *options = &dump->capture.options;
    pid_t pid = dump->subject.pid;
    if (dump->subject.python || options->details || dump->subject.remains)
        TRY(tracer_run(pid, options->timeout + HOLD_ALLOWANCE, read_the_rest, dump));
    FOR_EACH (take, &dump->capture.takes)
        names_request(dump->subject.modules, &(*take)->native);
    names_resolve(dump->subject.modules, options->lines);
    add_threads(dump);
    /* The next attempt finds out what became of it. */
    if (!dump->process.threads.count)
        return error_new(ERROR_CHANGED, "cannot read process %d: its threads keep exiting", pid);
    describe_program(dump);
    dump->process.pause = dump->capture.pause + dump->capture.retaken;
    if (dump->capture.kernel_hidden)
        dump_warn(dump, "the kernel shows its frames only to root with CAP_SYS_ADMIN, if at all");
    if (dump->capture.outrun)
        dump_warn(dump, arena_printf(&dump->arena,
                                     "process %d starts threads faster than they can be "
                                     "stopped, so the newest are missing",
                                     pid));
    return NULL;
}

static struct error *attempt_dump(struct dump *dump, pid_t pid, struct source_pool *pool)
{
    TRY(subject_open(&dump->subject, pid, pool, dump->capture.options.timeout));
    TRY(capture_everyone(dump));
    capture_unwind(&dump->capture);
    TRY(capture_retake(&dump->capture, true));
    return complete(dump);
}

static struct dump *dump_new(const struct sampler_options *options)
{
    struct dump *dump = must_calloc(sizeof(*dump));
    dump->process.host = census_host(&dump->arena);
    dump->capture = (struct capture){.subject = &dump->subject,
                                     .options = *options,
                                     .arena = &dump->arena,
                                     .everyone = true,
                                     .spare_sleepers = options->spare_sleepers};
    return dump;
}

struct error *dump_take_remains(const struct remains *remains,
                                const struct sampler_options *options, struct source_pool *pool,
                                struct dump **taken)
{
    struct dump *dump = *taken = dump_new(options);
    dump->capture.options.stop = STOP_ALL;
    dump->capture.options.timeout = remains->core ? TIME_FOR_CORE : TIME_FOR_CRASH;
    dump->capture.in_place = true;
    dump->process.core = remains->core;
    dump->process.host = remains->core ? NULL : dump->process.host;
    TRY(subject_open_remains(&dump->subject, remains, pool, dump->capture.options.timeout));
    TRY(capture_everyone(dump));
    TRY(complete(dump));
    dump->process.time = target_facts(dump->subject.target)->core_time ?: dump->process.time;
    dump->process.pause = -1;
    return NULL;
}

struct error *dump_take(pid_t pid, const struct sampler_options *options, struct source_pool *pool,
                        struct dump **taken)
{
    for (int attempt = 1;; attempt++) {
        struct dump *dump = *taken = dump_new(options);
        struct error *error = attempt_dump(dump, pid, pool);
        if (!error || error->kind != ERROR_CHANGED || attempt == EXEC_ATTEMPTS)
            return error;
        error_free(error);
        dump_close(dump);
        clock_sleep(EXEC_PAUSE);
    }
}

void dump_close(struct dump *dump)
{
    subject_close(&dump->subject);
    arena_clear(&dump->arena);
    free(dump);
}
