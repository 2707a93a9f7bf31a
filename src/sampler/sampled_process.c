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

struct sampled_process {
    struct sampler_context *shared;
    struct proc_info process;
    struct exec_image *image, *former;
    int64_t retry_at;
    bool done;

    /* Of the current tick. */
    struct arena scratch;
    struct capture capture;
    struct error *error;
};

void sampler_warn(struct sampler_context *shared, const char *text)
{
    FOR_EACH (given, &shared->warnings) {
        if (strcmp(*given, text) == 0)
            return;
    }
    if (shared->warnings.count > MAX_WARNINGS)
        return;
    if (shared->warnings.count == MAX_WARNINGS)
        text = "further warnings are not shown";
    *LIST_PUSH(&shared->arena, &shared->warnings) = arena_strdup(&shared->arena, text);
}

struct sampled_process *sampled_process_new(struct sampler_context *shared,
                                            const struct proc_info *process)
{
    struct sampled_process *sampled = must_calloc(sizeof(*sampled));
    sampled->shared = shared;
    sampled->process = *process;
    return sampled;
}

static void free_threads(sampled_thread_list *threads)
{
    FOR_EACH (thread, threads)
        sampled_thread_free(*thread);
    threads->count = 0;
}

static void free_image(struct exec_image **item)
{
    struct exec_image *image = *item;
    if (!image)
        return;
    free_threads(&image->threads);
    free_threads(&image->ended);
    run_detector_close(&image->run_detector);
    inferior_close(&image->inferior);
    arena_clear(&image->arena);
    free(image);
    *item = NULL;
}

void sampled_process_free(struct sampled_process *sampled)
{
    free_image(&sampled->image);
    sampled_process_end_tick(sampled);
    arena_clear(&sampled->scratch);
    free(sampled);
}

pid_t sampled_process_pid(const struct sampled_process *sampled)
{
    return sampled->process.pid;
}

bool sampled_process_is_done(const struct sampled_process *sampled)
{
    return sampled->done;
}

bool sampled_process_is_alive(const struct sampled_process *sampled)
{
    return !sampled->done && proc_is_alive(&sampled->process);
}

struct error *sampled_process_open(struct sampled_process *sampled)
{
    struct sampler_context *shared = sampled->shared;
    int64_t start = clock_now();
    struct exec_image *image = must_calloc(sizeof(*image));
    struct error *error = inferior_open(&image->inferior, sampled->process.pid, shared->debug_info,
                                        shared->options.timeout);
    if (!error && !sampled_process_is_alive(sampled))
        error = target_error_exited(sampled->process.pid);
    if (error)
        free_image(&image);
    sampled->image = image;
    shared->setup_time += clock_now() - start;
    return error;
}

static int compare_births(const void *a, const void *b)
{
    return compare_u64((*(struct sampled_thread *const *)a)->order,
                       (*(struct sampled_thread *const *)b)->order);
}

static void drop_gone_threads(struct exec_image *image)
{
    size_t kept = 0;
    FOR_EACH (thread, &image->threads) {
        if ((*thread)->captured.lwp.gone)
            *LIST_PUSH(&image->arena, &image->ended) = *thread;
        else
            image->threads.items[kept++] = *thread;
    }
    /* A birth can hide behind a death, with the count the same. */
    if (kept < image->threads.count)
        image->listed = 0;
    image->threads.count = kept;
}

static struct error *add_new_threads(struct exec_image *image, struct arena *scratch)
{
    struct target *target = image->inferior.target;
    if (image->listed && image->listed == target_count_threads(target))
        return NULL;
    id_list tids;
    TRY(target_list_threads(target, scratch, &tids));
    image->listed = tids.count;
    size_t known = image->threads.count;
    FOR_EACH (tid, &tids) {
        struct sampled_thread key = {.order = (uint32_t)(*tid - image->inferior.pid)},
                              *thread = &key;
        if (known && bsearch(&thread, image->threads.items, known, sizeof(struct sampled_thread *),
                             compare_births))
            continue;
        thread = sampled_thread_new(&image->program, *tid);
        thread->order = key.order;
        sampled_thread_check(thread, target, true);
        if (!thread->captured.lwp.gone) {
            *LIST_PUSH(&image->arena, &image->threads) = thread;
            continue;
        }
        /* A main thread that has exited stays listed. Any other will soon change the count. */
        if (*tid != image->inferior.pid)
            image->listed = 0;
        sampled_thread_free(thread);
    }
    if (image->threads.count > known)
        LIST_SORT(&image->threads, compare_births);
    return NULL;
}

static struct error *choose_threads(struct sampled_process *sampled)
{
    struct exec_image *image = sampled->image;
    struct inferior *inferior = &image->inferior;
    bool python_changed = inferior_follow_interpreter(inferior);
    if (python_changed || (inferior->found && python_version(inferior->found) &&
                           !image->program.process.python_version))
        image->announced = false;
    modules_free_unmapped(inferior->modules);
    run_detector_mark_due(&image->run_detector, inferior->target, &image->threads,
                          python_changed || sampled->shared->options.stop == STOP_ALL);
    drop_gone_threads(image);
    TRY(add_new_threads(image, &sampled->scratch));
    FOR_EACH (thread, &image->threads) {
        if ((*thread)->due)
            *LIST_PUSH(&sampled->scratch, &sampled->capture.threads) = &(*thread)->captured;
    }
    return NULL;
}

static struct error *capture_threads(struct sampled_process *sampled, struct tracer *tracer)
{
    struct exec_image *image = sampled->image;
    struct capture *capture = &sampled->capture;
    TRY(choose_threads(sampled));
    if (capture->threads.count && clock_now() >= image->reread_at) {
        image->reread_at = clock_now() + REREAD_EVERY;
        TRY(inferior_refresh(&image->inferior));
    }
    struct error *error = capture->threads.count ? capture_run(tracer, capture) : NULL;
    if (error && error->kind == ERROR_TRACED && !capture->tracer_must_exit) {
        sampler_warn(sampled->shared,
                     arena_printf(&sampled->scratch, "%s; meanwhile it is read as with --stop none",
                                  error->text));
        error_free(error);
        FOR_EACH (captured, &capture->threads)
            (*captured)->stage = CAPTURE_PENDING;
        capture->options.stop = STOP_NONE;
        error = capture_run(tracer, capture);
    }
    if (!error && (capture->threads.count || image->ended.count || !image->threads.count))
        error = target_check_unchanged(image->inferior.target);
    return error;
}

bool sampled_process_capture(struct sampled_process *sampled, struct tracer *tracer)
{
    sampled->capture = (struct capture){
        .options = sampled->shared->options, .arena = &sampled->scratch, .spare_sleepers = true};
    if (!sampled->image && !sampled->done && clock_now() >= sampled->retry_at)
        sampled->error = sampled_process_open(sampled);
    if (!sampled->image)
        return true;
    sampled->capture.inferior = &sampled->image->inferior;
    tracer_set_timeout(tracer, sampled->capture.options.timeout + TRACER_EXTRA_TIME);
    sampled->error = capture_threads(sampled, tracer);
    return !sampled->capture.tracer_must_exit;
}

static void announce_program(struct sampled_process *sampled)
{
    struct sampler_context *shared = sampled->shared;
    struct exec_image *image = sampled->image;
    image->announced = true;
    image->program.id = image->program.id ?: ++shared->programs;
    image->program.process = (struct process){.host = shared->host};
    inferior_describe(&image->inferior, &image->program.process, &image->arena);
    FOR_EACH (warning, &image->program.process.warnings)
        sampler_warn(shared, *warning);
    *LIST_PUSH(&shared->arena, &shared->tick.programs) = &image->program;
}

/* Takes out of the frames what differs between processes, and would only multiply them. */
static void drop_addresses(struct sampler_context *shared, struct exec_image *image,
                           struct thread *merged)
{
    const char *module = NULL;
    remote_addr bias = 0;
    FOR_EACH (frame, &merged->frames) {
        if (frame->module && frame->module != module) {
            module = frame->module;
            const struct module_load *load = program_find_load(&image->program, module);
            if (!load) {
                struct module_load first = {&image->program,
                                            stack_table_text(shared->stacks, module),
                                            frame->address - frame->offset};
                *LIST_PUSH(&image->arena, &image->program.loads) = first;
                *LIST_PUSH(&shared->arena, &shared->tick.loads) = first;
            }
            bias = load ? load->bias : frame->address - frame->offset;
        }
        if (frame->kind == FRAME_PYTHON ||
            (frame->module && frame->address - frame->offset == bias))
            frame->address = 0;
    }
}

static void update_thread(struct sampled_process *sampled, struct sampled_thread *thread)
{
    struct sampler_context *shared = sampled->shared;
    struct sample sample = thread->track.sample;
    if (thread->due && thread_capture_is_complete(&thread->captured)) {
        sampled_thread_rename(thread, shared, thread->captured.lwp.name);
        thread->track.last_ran = shared->tick.time;
        struct thread merged =
            merge_stacks(&thread->captured, sampled->image->inferior.python, &sampled->scratch);
        drop_addresses(shared, sampled->image, &merged);
        if (shared->inspecting && thread == sampled->image->threads.items[0])
            live_waits_note_location(thread, &merged, shared->tick.time);
        sample = sampled_thread_sample(thread, &merged, &sampled->image->inferior, shared->stacks,
                                       &sampled->scratch);
    }
    sample.holds_gil = capture_holds_gil(&sampled->capture, &thread->captured);
    sample.awaits_gil &= !sample.holds_gil;
    if (thread->track.id && !thread->captured.lwp.gone &&
        !sample_equal(&sample, &thread->track.sample)) {
        thread->track.sample = sample;
        *LIST_PUSH(&shared->arena, &shared->tick.changed) = &thread->track;
    }
}

static void recall_exact_stacks(void *context)
{
    struct exec_image *image = context;
    FOR_EACH (thread, &image->threads) {
        if ((*thread)->due)
            sampled_thread_recall(*thread, image->inferior.modules);
    }
}

static struct error *digest_takes(struct sampled_process *sampled)
{
    struct sampler_context *shared = sampled->shared;
    struct exec_image *image = sampled->image;
    struct capture *capture = &sampled->capture;
    TRY(capture_finish(
        capture, &(struct finish_options){.after_unwind = recall_exact_stacks, .context = image}));
    shared->pause = (int64_t)max_u64((uint64_t)shared->pause,
                                     (uint64_t)(capture->pause + capture->recapture_pause));
    shared->setup_time += capture->symbolize_time;

    sampled_thread_name_newcomers(&image->threads, &image->inferior, &sampled->scratch);
    if (!image->announced)
        announce_program(sampled);
    FOR_EACH (thread, &image->threads)
        update_thread(sampled, *thread);
    drop_gone_threads(image);
    return NULL;
}

static void end_tracks(struct sampler_context *shared, const sampled_thread_list *threads)
{
    FOR_EACH (thread, threads) {
        if ((*thread)->track.id)
            *LIST_PUSH(&shared->arena, &shared->tick.ended) = &(*thread)->track;
    }
}

/* Ends the program. The next tick opens the process again, if it is still there. */
static void give_up(struct sampled_process *sampled, const struct error *error)
{
    if (sampled->image)
        end_tracks(sampled->shared, &sampled->image->threads);
    sampled->former = sampled->image;
    sampled->image = NULL;
    sampled->done = !sampled_process_is_alive(sampled);
    sampled->shared->met_exec |= !sampled->done && error->kind == ERROR_CHANGED;
    if (sampled->done || error->kind == ERROR_CHANGED || error->kind == ERROR_NO_PROCESS)
        return;
    sampled->retry_at = clock_now() + RETRY_AFTER;
    sampler_warn(sampled->shared, error->remedy ? arena_printf(&sampled->scratch, "%s. %s",
                                                               error->text, error->remedy)
                                                : error->text);
}

void sampled_process_symbolize(struct sampled_process *sampled, struct error *error)
{
    struct exec_image *image = sampled->image;
    error = error ?: sampled->error;
    sampled->error = NULL;
    if (!error && sampled->capture.threads.count)
        error = digest_takes(sampled);
    if (!error && image)
        sampled_thread_check_names(&image->threads, &image->inferior, sampled->shared,
                                   &sampled->scratch);
    if (image)
        end_tracks(sampled->shared, &image->ended);
    if (error)
        give_up(sampled, error);
    error_free(error);
}

void sampled_process_end_tick(struct sampled_process *sampled)
{
    if (sampled->image)
        free_threads(&sampled->image->ended);
    free_image(&sampled->former);
    arena_reuse(&sampled->scratch);
}

void sampled_process_list_tracks(const struct sampled_process *sampled, track_list *tracks,
                                 struct arena *arena)
{
    if (!sampled->image)
        return;
    FOR_EACH (thread, &sampled->image->threads)
        *LIST_PUSH(arena, tracks) = &(*thread)->track;
}

void sampled_process_measure(struct sampled_process *sampled, bool with_children,
                             struct resource_usage *usage)
{
    struct proc_info now;
    if (!sampled->image || !proc_read_info(sampled->process.pid, &now) ||
        now.start_time != sampled->process.start_time)
        return;
    usage->cpu_time += now.cpu_time - sampled->process.cpu_time;
    usage->resident += now.resident;
    sampled->process.cpu_time = now.cpu_time;
    if (with_children && now.children_time > sampled->process.children_time) {
        usage->cpu_time += now.children_time - sampled->process.children_time;
        sampled->process.children_time = now.children_time;
    }
    FOR_EACH (thread, &sampled->image->threads)
        sampled_thread_measure(*thread, sampled->image->inferior.target);
}

void sampled_process_credit_child_cpu(const struct sampled_process *child,
                                      struct sampled_process *other)
{
    if (child->process.ppid == other->process.pid)
        other->process.children_time += child->process.cpu_time + child->process.children_time;
}

struct exec_image *sampled_process_image(const struct sampled_process *sampled)
{
    struct exec_image *image = sampled->image;
    return image && image->announced && image->threads.count ? image : NULL;
}

void sampled_process_copy_stacks(struct sampled_process *sampled, struct stack_copier *copier)
{
    if (!sampled->image)
        return;
    FOR_EACH (load, &sampled->image->program.loads)
        load->module = stack_table_text(copier->to, load->module);
    FOR_EACH (thread, &sampled->image->threads)
        sampled_thread_copy_stacks(*thread, copier);
}
