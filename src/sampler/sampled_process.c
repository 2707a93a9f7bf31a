/* One process's part of each tick: choosing threads, capturing them, and listing what changed. See
 * sampled_process.h. */
#include "sampled_process.h"

#include <stdlib.h>
#include <string.h>

#include "exec_image.h"
#include "live_waits.h"
#include "lwpstack/capture.h"

/* The mappings are reread at once when a stack has a frame in unknown code. Rereading them at this
 * interval too catches the changes that no stack reveals. */
#define REREAD_MAPS_INTERVAL SECOND
/* How long to wait before reopening a process after a failure that may be temporary, such as a read
 * of its memory that timed out. */
#define RETRY_DELAY (5 * SECOND)
#define WARNINGS_INTERVAL (200 * MILLISECOND)
#define MAX_WARNINGS 20

struct sampled_process {
    struct sampler_context *context;
    struct proc_info process; /* its CPU times are the baseline for sampled_process_measure */
    /* `image` is NULL while the process is not open. `ended_image` is one that ended in this
     * tick. */
    struct exec_image *image, *ended_image;
    int64_t retry_at;
    bool done, was_refused;

    /* The state of the current tick. */
    struct arena scratch;
    struct capture capture;
    struct error *error; /* from sampled_process_capture, for sampled_process_symbolize */
};

void sampler_context_warn(struct sampler_context *context, const char *text)
{
    FOR_EACH (warning, &context->warnings) {
        if (strcmp(*warning, text) == 0)
            return;
    }
    if (context->warnings.count > MAX_WARNINGS)
        return;
    if (context->warnings.count == MAX_WARNINGS)
        text = "further warnings are not shown";
    *LIST_PUSH(&context->arena, &context->warnings) = arena_strdup(&context->arena, text);
}

struct sampled_process *sampled_process_new(struct sampler_context *context,
                                            const struct proc_info *process)
{
    struct sampled_process *sampled = must_calloc(sizeof(*sampled));
    sampled->context = context;
    sampled->process = *process;
    return sampled;
}

void sampled_process_free(struct sampled_process *sampled)
{
    exec_image_free(&sampled->image);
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

bool sampled_process_was_refused(const struct sampled_process *sampled)
{
    return sampled->was_refused;
}

bool sampled_process_is_alive(const struct sampled_process *sampled)
{
    return !sampled->done && proc_is_alive(&sampled->process);
}

struct error *sampled_process_open(struct sampled_process *sampled)
{
    struct sampler_context *context = sampled->context;
    int64_t start = clock_now();
    struct exec_image *image = must_calloc(sizeof(*image));
    struct error *error = inferior_open(&image->inferior, sampled->process.pid,
                                        context->module_cache, context->options.timeout);
    if (!error && !sampled_process_is_alive(sampled))
        error = target_error_exited(sampled->process.pid);
    if (error)
        exec_image_free(&image);
    sampled->image = image;
    context->setup_time += clock_now() - start;
    return error;
}

/* Updates the list of threads, and puts those that are due into the capture. */
static struct error *choose_threads(struct sampled_process *sampled)
{
    struct exec_image *image = sampled->image;
    struct inferior *inferior = &image->inferior;
    bool python_changed = inferior_follow_interpreter(inferior);
    if (python_changed || (inferior->any_python && python_version(inferior->any_python) &&
                           !image->program.process.python_version))
        image->described = false;
    modules_free_unmapped(inferior->modules);
    run_detector_mark_due(&image->run_detector, inferior, &image->threads,
                          python_changed || sampled->context->options.stop == STOP_ALL);
    exec_image_drop_gone_threads(image);
    TRY(exec_image_add_new_threads(image, &sampled->scratch));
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
    if (capture->threads.count && clock_now() >= image->reread_maps_at) {
        image->reread_maps_at = clock_now() + REREAD_MAPS_INTERVAL;
        TRY(inferior_refresh(&image->inferior));
    }
    short_bursts_prepare(image, sampled->context);
    int64_t start = clock_now();
    struct error *error = capture->threads.count ? capture_run(tracer, capture) : NULL;
    error = error ?: short_bursts_look_again(image, capture, tracer, start, sampled->context);
    if (error && error->kind == ERROR_TRACED && !capture->tracer_must_exit) {
        sampler_context_warn(sampled->context,
                             arena_printf(&sampled->scratch,
                                          "%s; meanwhile it is read as with --stop none",
                                          error->text));
        error_free(error);
        FOR_EACH (captured, &capture->threads)
            (*captured)->stage = CAPTURE_PENDING;
        capture->options.stop = STOP_NONE;
        error = capture_run(tracer, capture);
    }
    FOR_EACH (thread, &image->threads) {
        if ((*thread)->due)
            sampled_thread_check_identity(*thread);
    }
    if (!error && (capture->threads.count || image->ended.count || !image->threads.count))
        error = target_check_unchanged(image->inferior.target);
    return error;
}

bool sampled_process_capture(struct sampled_process *sampled, struct tracer *tracer)
{
    sampled->capture = (struct capture){.options = sampled->context->options,
                                        .arena = &sampled->scratch,
                                        .is_tick = true,
                                        .interval = sampled->context->interval,
                                        .spare_sleepers = true};
    if (!sampled->image && !sampled->done && clock_now() >= sampled->retry_at)
        sampled->error = sampled_process_open(sampled);
    if (!sampled->image)
        return true;
    sampled->capture.inferior = &sampled->image->inferior;
    tracer_set_timeout(tracer, sampled->capture.options.timeout + TRACER_EXTRA_TIME);
    sampled->error = capture_threads(sampled, tracer);
    return !sampled->capture.tracer_must_exit;
}

static void add_program_to_tick(struct sampled_process *sampled)
{
    struct sampler_context *context = sampled->context;
    struct exec_image *image = sampled->image;
    image->described = true;
    if (!image->program.id) {
        image->program.id = ++context->last_program_id;
        image->described_at = clock_now();
    }
    image->program.process = (struct process){.host = context->host};
    inferior_describe(&image->inferior, &image->program.process, &image->arena);
    *LIST_PUSH(&context->arena, &context->tick.programs) = &image->program;
}

/* A module gives its warnings only once it has been on a stack. */
static void add_warnings(struct sampled_process *sampled)
{
    text_list warnings = inferior_warnings(&sampled->image->inferior, &sampled->scratch);
    FOR_EACH (warning, &warnings)
        sampler_context_warn(sampled->context, *warning);
    const char *hidden = capture_explain_hidden_calls(&sampled->capture, &sampled->scratch);
    if (hidden)
        sampler_context_warn(sampled->context, hidden);
    sampled->image->check_warnings_at = clock_now() + WARNINGS_INTERVAL;
}

/* Zeroes the frames' absolute addresses, which differ between processes and would only multiply the
 * interned frames. A native frame's address can be recovered from its offset and the module's load
 * bias, which is recorded here. A frame with another bias keeps its address. */
static void drop_addresses(struct sampler_context *context, struct exec_image *image,
                           struct thread *merged)
{
    const char *module = NULL;
    remote_addr bias = 0;
    FOR_EACH (frame, &merged->frames) {
        if (frame->module && frame->module != module) {
            module = frame->module;
            const struct module_load *load = program_find_load(&image->program, module);
            if (!load) {
                struct module_load first = {.program = &image->program,
                                            .module =
                                                stack_table_intern_text(context->stacks, module),
                                            .bias = frame->address - frame->offset};
                *LIST_PUSH(&image->arena, &image->program.loads) = first;
                *LIST_PUSH(&context->arena, &context->tick.loads) = first;
            }
            bias = load ? load->bias : frame->address - frame->offset;
        }
        if (frame->kind == FRAME_PYTHON ||
            (frame->module && frame->address - frame->offset == bias))
            frame->address = 0;
    }
}

/* Updates the thread's sample, and adds its track to the tick if the sample has changed. */
static void update_thread(struct sampled_process *sampled, struct sampled_thread *thread)
{
    struct sampler_context *context = sampled->context;
    struct sample sample = thread->track.sample;
    if (thread->due && thread_capture_is_complete(&thread->captured)) {
        sampled_thread_update_name(thread, context, thread->captured.lwp.name);
        thread->track.last_ran = context->tick.time;
        thread->captured.first_lines = context->options.first_lines;
        struct thread merged =
            merge_stacks(&thread->captured, sampled->image->inferior.python, &sampled->scratch);
        drop_addresses(context, sampled->image, &merged);
        if (context->tracks_progress && thread == sampled->image->threads.items[0])
            live_waits_note_place(thread, &merged, context->tick.time);
        sample = sampled_thread_sample(thread, &merged, &sampled->image->inferior, context->stacks,
                                       &sampled->scratch);
    }
    sample.holds_gil = capture_holds_gil(&sampled->capture, &thread->captured);
    if (sample.holds_gil)
        sample.awaits_gil = false;
    if (thread->track.id && !thread->captured.lwp.gone &&
        !sample_equal(&sample, &thread->track.sample)) {
        thread->track.sample = sample;
        *LIST_PUSH(&context->arena, &context->tick.changed) = &thread->track;
    }
}

static void reuse_stopped_stacks(void *context)
{
    struct exec_image *image = context;
    FOR_EACH (thread, &image->threads) {
        if ((*thread)->due)
            sampled_thread_reuse_stopped_stack(*thread, image->inferior.modules);
    }
}

static struct error *check_recaptured_threads(void *context)
{
    struct exec_image *image = context;
    FOR_EACH (thread, &image->threads) {
        if ((*thread)->due && (*thread)->captured.read_later)
            sampled_thread_check_identity(*thread);
    }
    return NULL;
}

static struct error *make_samples(struct sampled_process *sampled)
{
    struct sampler_context *context = sampled->context;
    struct exec_image *image = sampled->image;
    struct capture *capture = &sampled->capture;
    TRY(capture_finish(capture,
                       &(struct finish_options){.after_unwind = reuse_stopped_stacks,
                                                .before_symbolize = check_recaptured_threads,
                                                .context = image}));
    int64_t pause = capture->pause + capture->recapture_pause;
    if (pause > context->pause)
        context->pause = pause;
    context->setup_time += capture->symbolize_time;

    sampled_threads_name_new(&image->threads, &image->inferior, &sampled->scratch);
    if (!image->described || clock_now() >= image->check_warnings_at)
        add_warnings(sampled);
    if (!image->described)
        add_program_to_tick(sampled);
    FOR_EACH (thread, &image->threads)
        update_thread(sampled, *thread);
    exec_image_drop_gone_threads(image);
    return NULL;
}

static void end_tracks(struct sampler_context *context, const sampled_thread_list *threads)
{
    FOR_EACH (thread, threads) {
        sampled_thread_report_usage(*thread, context, true);
        if ((*thread)->track.id)
            *LIST_PUSH(&context->arena, &context->tick.ended) = &(*thread)->track;
    }
}

/* Ends the exec image and its tracks because of `error`. If the process is still alive, it is
 * opened again: in the next tick after an exec, or after RETRY_DELAY if reading it failed. */
static void end_image(struct sampled_process *sampled, const struct error *error)
{
    if (sampled->image) {
        end_tracks(sampled->context, &sampled->image->threads);
        FOR_EACH (track, &sampled->image->tasks.tracks)
            *LIST_PUSH(&sampled->context->arena, &sampled->context->tick.ended) = *track;
    }
    sampled->ended_image = sampled->image;
    sampled->image = NULL;
    sampled->done = !sampled_process_is_alive(sampled);
    sampled->was_refused = error->kind == ERROR_PERMISSION;
    if (!sampled->done && error->kind == ERROR_CHANGED)
        sampled->context->saw_exec = true;
    if (sampled->done || error->kind == ERROR_CHANGED || error->kind == ERROR_NO_PROCESS)
        return;
    sampled->retry_at = clock_now() + RETRY_DELAY;
    const char *text = error->text;
    if (error->remedy)
        text = arena_printf(&sampled->scratch, "%s. %s", error->text, error->remedy);
    sampler_context_warn(sampled->context, text);
}

void sampled_process_symbolize(struct sampled_process *sampled, struct error *error)
{
    struct exec_image *image = sampled->image;
    if (!error)
        error = sampled->error;
    sampled->error = NULL;
    size_t known_frames = sampled->context->stacks->frames.count;
    if (!error && sampled->capture.threads.count)
        error = make_samples(sampled);
    if (!error && image)
        sampled_threads_recheck_names(&image->threads, &image->inferior, sampled->context,
                                      &sampled->scratch);
    if (!error && image && image->described && sampled->context->options.tasks)
        sampled_tasks_update(&image->tasks, &image->program, &image->inferior, &image->threads,
                             sampled->context, &sampled->scratch);
    if (!error && image) {
        sampled_sources_note(image, sampled->context, known_frames);
        FOR_EACH (thread, &image->threads)
            sampled_thread_report_usage(*thread, sampled->context, false);
    }
    if (image)
        end_tracks(sampled->context, &image->ended);
    if (error)
        end_image(sampled, error);
    error_free(error);
}

void sampled_process_end_tick(struct sampled_process *sampled)
{
    if (sampled->image)
        exec_image_free_ended_threads(sampled->image);
    exec_image_free(&sampled->ended_image);
    arena_reuse(&sampled->scratch);
}

void sampled_process_report_last_usage(struct sampled_process *sampled)
{
    for (size_t i = 0; sampled->image && i < sampled->image->threads.count; i++)
        sampled_thread_report_usage(sampled->image->threads.items[i], sampled->context, true);
}

void sampled_process_list_tracks(const struct sampled_process *sampled, track_list *tracks,
                                 struct arena *arena)
{
    if (!sampled->image)
        return;
    FOR_EACH (thread, &sampled->image->threads)
        *LIST_PUSH(arena, tracks) = &(*thread)->track;
    FOR_EACH (track, &sampled->image->tasks.tracks)
        *LIST_PUSH(arena, tracks) = *track;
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
    return image && image->described && image->threads.count ? image : NULL;
}

void sampled_process_copy_stacks(struct sampled_process *sampled, struct stack_copier *copier)
{
    if (!sampled->image)
        return;
    FOR_EACH (load, &sampled->image->program.loads)
        load->module = stack_table_intern_text(copier->to, load->module);
    FOR_EACH (thread, &sampled->image->threads)
        sampled_thread_copy_stacks(*thread, copier);
    sampled_tasks_copy_stacks(&sampled->image->tasks, copier);
}
