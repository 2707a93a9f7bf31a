/* One look at every thread of a process. */
#include <limits.h>
#include <string.h>
#include <unistd.h>
#include <uthash.h>

#include "weave.h"

/* What a tracer may take on top of --timeout before it is killed. */
#define HOLD_ALLOWANCE (2 * SECOND)
#define OPEN_ALLOWANCE (5 * SECOND)
#define EXEC_ATTEMPTS 20
#define EXEC_PAUSE (2 * MILLISECOND)
/* Another sampler lets go within milliseconds. A debugger does not. */
#define TRACED_ATTEMPTS 10
#define TRACED_PAUSE (10 * MILLISECOND)
#define MAX_RETAKES 3

struct kept_text {
    const char *original, *copy;
    UT_hash_handle hh;
};

struct dump {
    pid_t pid;
    struct snapshot *snapshot;
    struct arena arena;
    struct subject subject;
    struct capture capture;
    module_list refuted;
    struct process process;
    struct kept_text *texts;
};

static struct error *open_work(struct tracer *tracer, void *context)
{
    (void)tracer;
    struct dump *dump = context;
    return subject_open(&dump->subject, dump->pid);
}

static struct error *capture_work(struct tracer *tracer, void *context)
{
    return capture_run(tracer, context);
}

static struct error *refresh_work(struct tracer *tracer, void *context)
{
    (void)tracer;
    return subject_refresh(context);
}

static struct error *in_tracer(struct dump *dump, tracer_work *work, void *context)
{
    return tracer_run(dump->pid, dump->capture.options.timeout + HOLD_ALLOWANCE, work, context);
}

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
        struct error *error = in_tracer(dump, capture_work, &dump->capture);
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

static bool is_taken(const struct take *take)
{
    return take->stage == TAKE_COPIED && !take->lwp.gone;
}

static bool needs_new_mappings(const struct dump *dump, const struct take *take)
{
    return take->native.met_unknown_code ||
           call_stack_is_stale(&take->native, dump->subject.modules, &dump->refuted);
}

static void unwind_copy(struct dump *dump, struct take *take)
{
    struct unwind_input input = {.lwp = &take->lwp, .stack = take->stack};
    if (is_taken(take) && take->reading != READ_RUNNING)
        take->native = unwind(dump->subject.unwinder, &input, &dump->arena);
}

/* Takes one thread again, alone, and if need be unwinds it before letting go. If that fails, what
 * there is stays: it says itself where it is cut. */
static struct error *retake(struct dump *dump, struct take *take)
{
    struct take again = {.lwp = {.tid = take->lwp.tid}, .transfers = take->transfers},
                *only = &again;
    struct capture capture = dump->capture;
    capture.takes = (take_list){&only, 1, 1};
    capture.everyone = false;
    capture.spare_sleepers &= !take_wants_stop(take, &dump->capture);
    capture.in_place =
        take->native.left_copy || needs_new_mappings(dump, take) || take->was_running;
    capture.remap = take->was_running || needs_new_mappings(dump, take);
    lwp_read_state(dump->subject.target, &again.lwp);
    struct error *error = in_tracer(dump, capture_work, &capture);
    if (error && error->kind != ERROR_TRACED)
        return error;
    if (!error && is_taken(&again) && again.reading != READ_RUNNING) {
        if (!capture.in_place)
            unwind_copy(dump, &again);
        /* The GIL has one holder, from one moment. */
        again.holds_gil &= take->holds_gil;
        *take = again;
    } else if (call_stack_is_stale(&take->native, dump->subject.modules, &dump->refuted)) {
        take->native = (struct call_stack){.cut = "its code was unloaded while it was read"};
    }
    dump->capture.pause = (int64_t)max_u64((uint64_t)dump->capture.pause, (uint64_t)capture.pause);
    error_free(error);
    return NULL;
}

/* A running thread can be caught in the few instructions where its Python frames are half linked,
 * or where its code has no unwind table. */
static bool was_caught_badly(const struct take *take)
{
    return take->reading == READ_STOPPED && take->was_running &&
           (take->python.cut || take->native.cut);
}

static struct error *unwind_everyone(struct dump *dump)
{
    struct subject *subject = &dump->subject;
    FOR_EACH (take, &dump->capture.takes)
        unwind_copy(dump, *take);
    dump->refuted = proofs_refute(&dump->capture.proofs, &dump->arena);
    struct error *error = in_tracer(dump, refresh_work, subject);
    bool exited = error && error->kind == ERROR_NO_PROCESS;
    if (error && !exited)
        return error;
    error_free(error);
    FOR_EACH (item, &dump->capture.takes) {
        struct take *take = *item;
        if (exited || !is_taken(take))
            continue;
        bool wanted = take->native.left_copy || needs_new_mappings(dump, take) ||
                      take_wants_stop(take, &dump->capture);
        for (int i = 0; i < MAX_RETAKES && (wanted || was_caught_badly(take)); i++) {
            TRY(retake(dump, take));
            wanted = false;
        }
    }
    return NULL;
}

/* Copies a text into the snapshot. Frames share their texts, so each is copied once. */
static void keep(struct dump *dump, const char **text)
{
    struct kept_text *kept;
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

static void add_thread(struct dump *dump, const struct take *take)
{
    struct arena *arena = &dump->snapshot->arena;
    struct thread *thread = LIST_PUSH(arena, &dump->process.threads);
    *thread = weave(take, dump->subject.python, arena);
    keep(dump, &thread->name);
    keep(dump, &thread->native_cut);
    keep(dump, &thread->python_cut);
    FOR_EACH (frame, &thread->frames) {
        const char **texts[] = {&frame->function, &frame->full_function, &frame->qualname,
                                &frame->file,     &frame->module,        &frame->build_id};
        for (size_t i = 0; i < COUNT_OF(texts); i++)
            keep(dump, texts[i]);
    }
}

static void describe_process(struct dump *dump)
{
    struct arena *arena = &dump->snapshot->arena;
    struct process *process = &dump->process;
    const struct target_facts *facts = target_facts(dump->subject.target);
    process->pid = facts->pid;
    process->ppid = facts->ppid;
    process->pause = dump->capture.pause;
    FOR_EACH (word, &facts->cmdline)
        *LIST_PUSH(arena, &process->cmdline) = arena_strdup(arena, *word);
    if (dump->capture.outrun)
        warn(dump, arena_printf(arena,
                                "process %d starts threads faster than they can be stopped, so "
                                "the newest are missing",
                                facts->pid));
    const struct interpreter *found = dump->subject.found;
    if (found)
        process->python_version = arena_strdup(arena, python_version(found));
    if (found && python_problem(found))
        warn(dump, arena_printf(arena, "process %d has native frames only: %s", facts->pid,
                                python_problem(found)));
    FOR_EACH (module, modules_list(dump->subject.modules)) {
        if (module_lacks_file(*module))
            warn(dump, arena_printf(
                           arena,
                           "process %d: cannot open %s, so its functions have no names and "
                           "an interpreter in it is not found; that needs root with CAP_SYS_ADMIN",
                           facts->pid, module_path(*module)));
    }
}

static struct error *take_dump(struct dump *dump)
{
    TRY(tracer_run(dump->pid, dump->capture.options.timeout + OPEN_ALLOWANCE, open_work, dump));
    TRY(capture_everyone(dump));
    TRY(unwind_everyone(dump));
    FOR_EACH (take, &dump->capture.takes)
        names_request(&(*take)->native);
    names_resolve(dump->subject.modules, dump->capture.options.lines);
    FOR_EACH (take, &dump->capture.takes) {
        if (is_taken(*take))
            add_thread(dump, *take);
    }
    /* The next attempt finds out what became of it. */
    if (!dump->process.threads.count)
        return error_new(ERROR_CHANGED, "cannot read process %d: its threads keep exiting",
                         dump->pid);
    describe_process(dump);
    return NULL;
}

static struct error *attempt_dump(pid_t pid, const struct sampler_options *options,
                                  struct snapshot *snapshot, const char *host)
{
    struct dump dump = {.pid = pid, .snapshot = snapshot, .process.host = host};
    dump.capture = (struct capture){
        .subject = &dump.subject, .options = *options, .arena = &dump.arena, .everyone = true};
    struct error *error = take_dump(&dump);
    if (!error)
        *LIST_PUSH(&snapshot->arena, &snapshot->processes) = dump.process;
    HASH_CLEAR(hh, dump.texts);
    subject_close(&dump.subject);
    arena_clear(&dump.arena);
    return error;
}

struct error *sampler_dump(pid_t pid, const struct sampler_options *options,
                           struct snapshot *snapshot)
{
    char *host = arena_alloc(&snapshot->arena, HOST_NAME_MAX + 1);
    gethostname(host, HOST_NAME_MAX);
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
