#include "sampled_process.h"

#include <stdlib.h>
#include <string.h>

#include "live_waits.h"
#include "lwpstack/capture.h"
#include "run_detector.h"

/* A stack in unknown code has the mappings reread at once. This catches what shows on no stack. */
#define REREAD_EVERY SECOND
/* After a failure that may pass, such as memory that did not answer. */
#define RETRY_AFTER (5 * SECOND)
#define MAX_WARNINGS 20

/* A program, and what is known of it. It outlives its end by the rest of the tick. */
struct stint {
    struct arena arena;
    struct subject subject;
    struct program program;
    tracked_list threads; /* by `order`, so the main thread is first */
    tracked_list ended;
    struct roll_call roll_call;
    size_t listed; /* the kernel's count of threads when they were last listed */
    int64_t reread_at;
    bool announced;
};

struct follower {
    struct journal *journal;
    struct census_entry process;
    struct stint *stint, *former;
    int64_t retry_at;
    bool done;

    /* Of the current tick. */
    struct arena scratch;
    struct capture capture;
    struct error *error;
};

void journal_warn(struct journal *journal, const char *text)
{
    FOR_EACH (given, &journal->warnings) {
        if (strcmp(*given, text) == 0)
            return;
    }
    if (journal->warnings.count > MAX_WARNINGS)
        return;
    if (journal->warnings.count == MAX_WARNINGS)
        text = "further warnings are not shown";
    *LIST_PUSH(&journal->arena, &journal->warnings) = arena_strdup(&journal->arena, text);
}

struct follower *follower_new(struct journal *journal, const struct census_entry *process)
{
    struct follower *follower = must_calloc(sizeof(*follower));
    follower->journal = journal;
    follower->process = *process;
    return follower;
}

static void free_threads(tracked_list *threads)
{
    FOR_EACH (thread, threads)
        tracked_free(*thread);
    threads->count = 0;
}

static void free_stint(struct stint **item)
{
    struct stint *stint = *item;
    if (!stint)
        return;
    free_threads(&stint->threads);
    free_threads(&stint->ended);
    roll_call_close(&stint->roll_call);
    subject_close(&stint->subject);
    arena_clear(&stint->arena);
    free(stint);
    *item = NULL;
}

void follower_free(struct follower *follower)
{
    free_stint(&follower->stint);
    follower_tidy(follower);
    arena_clear(&follower->scratch);
    free(follower);
}

pid_t follower_pid(const struct follower *follower)
{
    return follower->process.pid;
}

bool follower_is_done(const struct follower *follower)
{
    return follower->done;
}

bool follower_is_alive(const struct follower *follower)
{
    return !follower->done && census_is_alive(&follower->process);
}

struct error *follower_open(struct follower *follower)
{
    struct journal *journal = follower->journal;
    int64_t start = clock_now();
    struct stint *stint = must_calloc(sizeof(*stint));
    struct error *error = subject_open(&stint->subject, follower->process.pid, journal->pool,
                                       journal->options.timeout);
    if (!error && !follower_is_alive(follower))
        error = target_error_exited(follower->process.pid);
    if (error)
        free_stint(&stint);
    follower->stint = stint;
    journal->setup_time += clock_now() - start;
    return error;
}

static int compare_births(const void *a, const void *b)
{
    return compare_u64((*(struct tracked *const *)a)->order, (*(struct tracked *const *)b)->order);
}

static void drop_gone_threads(struct stint *stint)
{
    size_t kept = 0;
    FOR_EACH (thread, &stint->threads) {
        if ((*thread)->take.lwp.gone)
            *LIST_PUSH(&stint->arena, &stint->ended) = *thread;
        else
            stint->threads.items[kept++] = *thread;
    }
    /* A birth can hide behind a death, with the count the same. */
    if (kept < stint->threads.count)
        stint->listed = 0;
    stint->threads.count = kept;
}

static struct error *add_new_threads(struct stint *stint, struct arena *scratch)
{
    struct target *target = stint->subject.target;
    if (stint->listed && stint->listed == target_count_threads(target))
        return NULL;
    tid_list tids;
    TRY(target_list_threads(target, scratch, &tids));
    stint->listed = tids.count;
    size_t known = stint->threads.count;
    FOR_EACH (tid, &tids) {
        struct tracked key = {.order = (uint32_t)(*tid - stint->subject.pid)}, *thread = &key;
        if (known &&
            bsearch(&thread, stint->threads.items, known, sizeof(struct tracked *), compare_births))
            continue;
        thread = tracked_new(&stint->program, *tid);
        thread->order = key.order;
        tracked_check(thread, target, true);
        if (!thread->take.lwp.gone) {
            *LIST_PUSH(&stint->arena, &stint->threads) = thread;
            continue;
        }
        /* A main thread that has exited stays listed. Any other will soon change the count. */
        if (*tid != stint->subject.pid)
            stint->listed = 0;
        tracked_free(thread);
    }
    if (stint->threads.count > known)
        LIST_SORT(&stint->threads, compare_births);
    return NULL;
}

static struct error *choose_threads(struct follower *follower)
{
    struct stint *stint = follower->stint;
    struct subject *subject = &stint->subject;
    bool python_changed = subject_follow_interpreter(subject);
    if (python_changed || (subject->found && python_version(subject->found) &&
                           !stint->program.process.python_version))
        stint->announced = false;
    modules_sweep(subject->modules);
    roll_call_take(&stint->roll_call, subject->target, &stint->threads,
                   python_changed || follower->journal->options.stop == STOP_ALL);
    drop_gone_threads(stint);
    TRY(add_new_threads(stint, &follower->scratch));
    FOR_EACH (thread, &stint->threads) {
        if ((*thread)->due)
            *LIST_PUSH(&follower->scratch, &follower->capture.takes) = &(*thread)->take;
    }
    return NULL;
}

static struct error *capture_threads(struct follower *follower, struct tracer *tracer)
{
    struct stint *stint = follower->stint;
    struct capture *capture = &follower->capture;
    TRY(choose_threads(follower));
    if (capture->takes.count && clock_now() >= stint->reread_at) {
        stint->reread_at = clock_now() + REREAD_EVERY;
        TRY(subject_refresh(&stint->subject));
    }
    struct error *error = capture->takes.count ? capture_run(tracer, capture) : NULL;
    if (error && error->kind == ERROR_TRACED && !capture->tracer_spent) {
        journal_warn(follower->journal,
                     arena_printf(&follower->scratch,
                                  "%s; meanwhile it is read as with --stop none", error->text));
        error_free(error);
        FOR_EACH (take, &capture->takes)
            (*take)->stage = TAKE_WANTED;
        capture->options.stop = STOP_NONE;
        error = capture_run(tracer, capture);
    }
    if (!error && (capture->takes.count || stint->ended.count || !stint->threads.count))
        error = target_check_unchanged(stint->subject.target);
    return error;
}

bool follower_capture(struct follower *follower, struct tracer *tracer)
{
    follower->capture = (struct capture){
        .options = follower->journal->options, .arena = &follower->scratch, .spare_sleepers = true};
    if (!follower->stint && !follower->done && clock_now() >= follower->retry_at)
        follower->error = follower_open(follower);
    if (!follower->stint)
        return true;
    follower->capture.subject = &follower->stint->subject;
    tracer_set_limit(tracer, follower->capture.options.timeout + HOLD_ALLOWANCE);
    follower->error = capture_threads(follower, tracer);
    return !follower->capture.tracer_spent;
}

static void announce_program(struct follower *follower)
{
    struct journal *journal = follower->journal;
    struct stint *stint = follower->stint;
    stint->announced = true;
    stint->program.id = stint->program.id ?: ++journal->programs;
    stint->program.process = (struct process){.host = journal->host};
    subject_describe(&stint->subject, &stint->program.process, &stint->arena);
    FOR_EACH (warning, &stint->program.process.warnings)
        journal_warn(journal, *warning);
    *LIST_PUSH(&journal->arena, &journal->tick.programs) = &stint->program;
}

/* Takes out of the frames what differs between processes, and would only multiply them. */
static void drop_addresses(struct journal *journal, struct stint *stint, struct thread *woven)
{
    const char *module = NULL;
    remote_addr bias = 0;
    FOR_EACH (frame, &woven->frames) {
        if (frame->module && frame->module != module) {
            module = frame->module;
            const struct load *load = program_find_load(&stint->program, module);
            if (!load) {
                struct load first = {&stint->program, stack_table_text(journal->stacks, module),
                                     frame->address - frame->offset};
                *LIST_PUSH(&stint->arena, &stint->program.loads) = first;
                *LIST_PUSH(&journal->arena, &journal->tick.loads) = first;
            }
            bias = load ? load->bias : frame->address - frame->offset;
        }
        if (frame->kind == FRAME_PYTHON ||
            (frame->module && frame->address - frame->offset == bias))
            frame->address = 0;
    }
}

static void update_thread(struct follower *follower, struct tracked *thread)
{
    struct journal *journal = follower->journal;
    struct sample sample = thread->track.sample;
    if (thread->due && take_is_whole(&thread->take)) {
        tracked_rename(thread, journal, thread->take.lwp.name);
        thread->track.read_at = journal->tick.time;
        struct thread woven =
            weave(&thread->take, follower->stint->subject.python, &follower->scratch);
        drop_addresses(journal, follower->stint, &woven);
        if (journal->inspecting && thread == follower->stint->threads.items[0])
            inspection_note_place(thread, &woven, journal->tick.time);
        sample = tracked_sample(thread, &woven, &follower->stint->subject, journal->stacks,
                                &follower->scratch);
    }
    sample.holds_gil = capture_holds_gil(&follower->capture, &thread->take);
    sample.awaits_gil &= !sample.holds_gil;
    if (thread->track.id && !thread->take.lwp.gone &&
        !sample_equal(&sample, &thread->track.sample)) {
        thread->track.sample = sample;
        *LIST_PUSH(&journal->arena, &journal->tick.changed) = &thread->track;
    }
}

static struct error *digest_takes(struct follower *follower)
{
    struct journal *journal = follower->journal;
    struct stint *stint = follower->stint;
    struct capture *capture = &follower->capture;
    capture_unwind(capture);
    FOR_EACH (thread, &stint->threads) {
        if ((*thread)->due)
            tracked_recall(*thread, stint->subject.modules);
    }
    TRY(capture_retake(capture, false));
    journal->pause =
        (int64_t)max_u64((uint64_t)journal->pause, (uint64_t)(capture->pause + capture->retaken));
    FOR_EACH (take, &capture->takes)
        names_request(stint->subject.modules, &(*take)->native);
    int64_t start = clock_now();
    names_resolve(stint->subject.modules, journal->options.lines);
    journal->setup_time += clock_now() - start;

    tracked_name_newcomers(&stint->threads, &stint->subject, &follower->scratch);
    if (!stint->announced)
        announce_program(follower);
    FOR_EACH (thread, &stint->threads)
        update_thread(follower, *thread);
    drop_gone_threads(stint);
    return NULL;
}

static void end_tracks(struct journal *journal, const tracked_list *threads)
{
    FOR_EACH (thread, threads) {
        if ((*thread)->track.id)
            *LIST_PUSH(&journal->arena, &journal->tick.ended) = &(*thread)->track;
    }
}

/* Ends the program. The next tick opens the process again, if it is still there. */
static void give_up(struct follower *follower, const struct error *error)
{
    if (follower->stint)
        end_tracks(follower->journal, &follower->stint->threads);
    follower->former = follower->stint;
    follower->stint = NULL;
    follower->done = !follower_is_alive(follower);
    follower->journal->met_exec |= !follower->done && error->kind == ERROR_CHANGED;
    if (follower->done || error->kind == ERROR_CHANGED || error->kind == ERROR_NO_PROCESS)
        return;
    follower->retry_at = clock_now() + RETRY_AFTER;
    journal_warn(follower->journal, error->remedy ? arena_printf(&follower->scratch, "%s. %s",
                                                                 error->text, error->remedy)
                                                  : error->text);
}

void follower_digest(struct follower *follower, struct error *error)
{
    struct stint *stint = follower->stint;
    error = error ?: follower->error;
    follower->error = NULL;
    if (!error && follower->capture.takes.count)
        error = digest_takes(follower);
    if (!error && stint)
        tracked_check_names(&stint->threads, &stint->subject, follower->journal,
                            &follower->scratch);
    if (stint)
        end_tracks(follower->journal, &stint->ended);
    if (error)
        give_up(follower, error);
    error_free(error);
}

void follower_tidy(struct follower *follower)
{
    if (follower->stint)
        free_threads(&follower->stint->ended);
    free_stint(&follower->former);
    arena_reuse(&follower->scratch);
}

void follower_list_tracks(const struct follower *follower, track_list *tracks, struct arena *arena)
{
    if (!follower->stint)
        return;
    FOR_EACH (thread, &follower->stint->threads)
        *LIST_PUSH(arena, tracks) = &(*thread)->track;
}

void follower_measure(struct follower *follower, bool with_children, struct usage *usage)
{
    struct census_entry now;
    if (!follower->stint || !census_look_up(follower->process.pid, &now) ||
        now.start_time != follower->process.start_time)
        return;
    usage->cpu_time += now.cpu_time - follower->process.cpu_time;
    usage->resident += now.resident;
    follower->process.cpu_time = now.cpu_time;
    if (with_children && now.children_time > follower->process.children_time) {
        usage->cpu_time += now.children_time - follower->process.children_time;
        follower->process.children_time = now.children_time;
    }
    FOR_EACH (thread, &follower->stint->threads)
        tracked_measure(*thread, follower->stint->subject.target);
}

void follower_bequeath(const struct follower *child, struct follower *other)
{
    if (child->process.ppid == other->process.pid)
        other->process.children_time += child->process.cpu_time + child->process.children_time;
}

struct error *follower_inspect(struct follower *follower, const struct inspector *inspector)
{
    struct stint *stint = follower->stint;
    if (!stint || !stint->announced || !stint->threads.count)
        return NULL;
    FOR_EACH (thread, &stint->threads)
        (*thread)->track.wait = NULL;
    return inspector ? inspect_process(&stint->subject, &stint->program, &stint->threads,
                                       follower->journal, inspector)
                     : NULL;
}

void follower_move_stacks(struct follower *follower, struct stack_mover *mover)
{
    if (!follower->stint)
        return;
    FOR_EACH (load, &follower->stint->program.loads)
        load->module = stack_table_text(mover->to, load->module);
    FOR_EACH (thread, &follower->stint->threads)
        tracked_move_stacks(*thread, mover);
}
