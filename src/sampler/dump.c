/* One look at every thread of a process. */
#include "dump.h"

#include <stdlib.h>

#include "naming.h"
#include "weave.h"

#define EXEC_ATTEMPTS 20
#define EXEC_PAUSE (2 * MILLISECOND)
/* Another sampler lets go within milliseconds. A debugger does not. */
#define TRACED_ATTEMPTS 10
#define TRACED_PAUSE (10 * MILLISECOND)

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
    name_takes(&dump->subject, &dump->capture.takes, &dump->arena);
    if (dump->capture.options.details)
        read_details(dump);
    if (dump->capture.options.tasks && dump->subject.python)
        dump_read_tasks(dump, tracer);
    return NULL;
}

static struct error *attempt_dump(struct dump *dump, pid_t pid, struct source_pool *pool)
{
    const struct sampler_options *options = &dump->capture.options;
    TRY(subject_open(&dump->subject, pid, pool, options->timeout));
    TRY(capture_everyone(dump));
    capture_unwind(&dump->capture);
    TRY(capture_retake(&dump->capture, true));
    if (dump->subject.python || options->details)
        TRY(tracer_run(pid, options->timeout + HOLD_ALLOWANCE, read_the_rest, dump));
    FOR_EACH (take, &dump->capture.takes)
        names_request(dump->subject.modules, &(*take)->native);
    names_resolve(dump->subject.modules, options->lines);
    add_threads(dump);
    /* The next attempt finds out what became of it. */
    if (!dump->process.threads.count)
        return error_new(ERROR_CHANGED, "cannot read process %d: its threads keep exiting", pid);
    subject_describe(&dump->subject, &dump->process, &dump->arena);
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

struct error *dump_take(pid_t pid, const struct sampler_options *options, struct source_pool *pool,
                        struct dump **taken)
{
    for (int attempt = 1;; attempt++) {
        struct dump *dump = *taken = must_calloc(sizeof(*dump));
        dump->process.host = census_host(&dump->arena);
        dump->capture = (struct capture){.subject = &dump->subject,
                                         .options = *options,
                                         .arena = &dump->arena,
                                         .everyone = true};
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
