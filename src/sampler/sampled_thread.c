/* Prepares a thread's capture, and turns the result into a sample. See sampled_thread.h. */
#include "sampled_thread.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#define USAGE_INTERVAL (500 * MILLISECOND)

struct sampled_thread *sampled_thread_new(const struct program *program, pid_t tid)
{
    struct sampled_thread *thread = must_calloc(sizeof(*thread));
    thread->track = (struct thread_track){.program = program, .tid = tid, .name = thread->name};
    thread->captured.lwp.tid = tid;
    thread->schedstat_fd = thread->return_breakpoint = -1;
    thread->first_seen = clock_now();
    thread->name_check_due = thread->first_seen + FIRST_NAME_CHECK_DELAY;
    return thread;
}

void sampled_thread_free(struct sampled_thread *thread)
{
    fd_close(&thread->schedstat_fd);
    fd_close(&thread->return_breakpoint);
    free(thread->stopped_frames);
    free(thread);
}

/* Whether a thread in a long call has only waited for a processor. Its CPU time grows when it loses
 * one, and at the scheduler's ticks. A processor can do without those, but its timer still fires.
 */
static bool has_only_queued(const struct sampled_thread *thread, const struct inferior *inferior)
{
    const struct lwp *lwp = &thread->captured.lwp;
    return thread->captured.in_long_call && !lwp->gone && lwp->running_time &&
           lwp->running_time == thread->usage.running &&
           !inferior_has_new_sample(inferior, lwp->tid);
}

void sampled_thread_mark_due(struct sampled_thread *thread, const struct inferior *inferior,
                             bool always)
{
    struct target *target = inferior->target;
    struct thread_capture *captured = &thread->captured;
    if (!thread->read_asleep)
        captured->lwp.asleep = false;
    bool sleeps = lwp_still_sleeps(target, &captured->lwp, &thread->schedstat_fd);
    thread->due = always || (!sleeps && !has_only_queued(thread, inferior));
    if (captured->lwp.running_time)
        thread->usage = (struct cpu_usage){captured->lwp.running_time, captured->lwp.queued_time};
    if (!thread->due || captured->lwp.gone)
        return;
    bool was_busy = thread->track.sample.state == 'R';
    thread->read_asleep = thread->cpu_time_current = false;
    *captured = (struct thread_capture){
        .lwp = {.tid = captured->lwp.tid,
                .thread_pointer = captured->lwp.thread_pointer,
                .running_time = captured->lwp.running_time},
    };
    /* A thread that was running most likely still is, so its state is not read here. If the thread
     * turns out not to be running, the capture reads the state. */
    if (was_busy)
        memcpy(captured->lwp.name, thread->kernel_name, sizeof(thread->kernel_name));
    else
        lwp_read_state(target, &captured->lwp);
}

void sampled_thread_check_identity(struct sampled_thread *thread)
{
    if (lwp_has_exited(thread->schedstat_fd))
        thread->captured.lwp.gone = true;
}

/* Hashes the copied stack memory, its address and the program counter. */
static uint64_t hash_stack(const struct thread_capture *captured)
{
    uint64_t hash = captured->stack.start ^ (captured->lwp.registers.value[arch.pc] << 16);
    uint64_t word;
    for (size_t at = 0; at + sizeof(word) <= captured->stack.size; at += sizeof(word)) {
        memcpy(&word, captured->stack.bytes + at, sizeof(word));
        hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    return hash;
}

static bool matches_stopped_frames(const struct sampled_thread *thread,
                                   const struct native_stack *stack)
{
    if (stack->frames.count != thread->stopped_frame_count)
        return false;
    for (size_t i = 0; i < thread->stopped_frame_count; i++) {
        if (stack->frames.items[i].pc != thread->stopped_frames[i].pc ||
            stack->frames.items[i].sp != thread->stopped_frames[i].sp)
            return false;
    }
    return true;
}

void sampled_thread_reuse_stopped_stack(struct sampled_thread *thread,
                                        const struct modules *modules)
{
    struct thread_capture *captured = &thread->captured;
    if (captured->native.lacked_register && thread->stopped_frames &&
        thread->stopped_generation == modules_generation(modules) &&
        (matches_stopped_frames(thread, &captured->native) ||
         hash_stack(captured) == thread->stopped_stack_hash))
        captured->native = (struct native_stack){
            .frames = {.items = thread->stopped_frames, .count = thread->stopped_frame_count},
            .truncated = thread->stopped_truncated};
}

static void save_stopped_stack(struct sampled_thread *thread, const struct modules *modules,
                               const char *truncated)
{
    const struct thread_capture *captured = &thread->captured;
    size_t size = captured->native.frames.count * sizeof(struct native_frame);
    bool is_exact = captured->read_method == READ_STOPPED || captured->native.confirmed;
    if (!is_exact || !captured->lwp.asleep || !size)
        return;
    thread->stopped_frames = check_allocation(realloc(thread->stopped_frames, size));
    memcpy(thread->stopped_frames, captured->native.frames.items, size);
    thread->stopped_frame_count = captured->native.frames.count;
    thread->stopped_truncated = truncated;
    thread->stopped_stack_hash = hash_stack(captured);
    thread->stopped_generation = modules_generation(modules);
}

/* Interns the merged stack, reusing the outer frames that it shares with the previous stack
 * `before`. Outer frames rarely change, and comparing them is cheaper than a hash table lookup. */
static const struct stack *intern_stack(const struct thread *merged, const struct stack *before,
                                        struct stack_table *stacks, struct arena *scratch)
{
    stack_list path = {0};
    stack_path(before, &path, scratch);
    const struct stack *stack = NULL;
    bool unchanged = true;
    for (size_t depth = 0; depth < merged->frames.count; depth++) {
        const struct frame *frame = &merged->frames.items[merged->frames.count - 1 - depth];
        unchanged = unchanged && depth < path.count && frame_equal(path.items[depth]->frame, frame);
        stack = unchanged
                    ? path.items[depth]
                    : stack_table_push(stacks, stack, stack_table_intern_frame(stacks, frame));
    }
    return stack;
}

/* Returns the name of the syscall that the thread sleeps in, or NULL. A timed sleep resumes as
 * restart_syscall after a stop, so the earlier name is kept while the stack is the same. */
static const char *syscall_name(const struct sampled_thread *thread, const struct stack *stack)
{
    const struct lwp *lwp = &thread->captured.lwp;
    if (!lwp->asleep || lwp->syscall < 0)
        return NULL;
    if (lwp->syscall == SYS_restart_syscall && stack == thread->track.sample.stack &&
        thread->track.syscall)
        return thread->track.syscall;
    return arch_syscall_name(lwp->syscall) ?: "system call";
}

/* A select or a poll of no descriptors is a sleep. */
static enum wait_class classify_wait(const struct sampled_thread *thread,
                                     const struct sample *sample)
{
    const char *name = thread->track.syscall;
    const struct lwp *lwp = &thread->captured.lwp;
    if (!name || sample->state == 'R')
        return WAIT_CLASS_UNKNOWN;
    if (lwp->syscall == SYS_restart_syscall)
        return sample->stack == thread->track.sample.stack ? thread->track.sample.wait_class
                                                           : WAIT_CLASS_UNKNOWN;
    if ((strstr(name, "select") && !(int)lwp->arguments[0]) ||
        (text_ends_with(name, "poll") && !lwp->arguments[1]))
        return WAIT_CLASS_SLEEP;
    return wait_class_of_syscall(name);
}

struct sample sampled_thread_sample(struct sampled_thread *thread, const struct thread *merged,
                                    const struct inferior *inferior, struct stack_table *stacks,
                                    struct arena *scratch)
{
    struct thread_capture *captured = &thread->captured;
    thread->read_asleep = captured->read_method == READ_ASLEEP;
    struct sample sample = {
        .stack = intern_stack(merged, thread->track.sample.stack, stacks, scratch),
        .native_truncated = stack_table_intern_text(stacks, merged->native_truncated),
        .python_truncated = stack_table_intern_text(stacks, merged->python_truncated),
        .state = merged->state,
        .awaits_gil = merged->awaits_gil,
        .in_gc = merged->in_gc,
        .approximate = merged->approximate,
        .read_running = !thread_capture_has_registers(captured),
    };
    save_stopped_stack(thread, inferior->modules, sample.native_truncated);
    thread->track.syscall = syscall_name(thread, sample.stack);
    sample.wait_class = classify_wait(thread, &sample);
    if (sample.stack != thread->track.sample.stack || !thread->track.syscall)
        thread->track.wait = NULL;
    return sample;
}

void sampled_thread_report_usage(struct sampled_thread *thread, struct sampler_context *context,
                                 bool last)
{
    struct cpu_usage *usage = &thread->usage, *reported = &thread->reported_usage;
    if (!thread->track.id || usage->running <= reported->running ||
        (context->tick.time < thread->usage_due && !last))
        return;
    /* The first report has no usage, and only says that the thread is measured from now on. */
    if (!reported->running)
        *reported = *usage;
    thread->track.usage = (struct cpu_usage){usage->running - reported->running,
                                             max_i64(usage->queued - reported->queued, 0)};
    *reported = *usage;
    thread->usage_due = context->tick.time + USAGE_INTERVAL;
    *LIST_PUSH(&context->arena, &context->tick.measured) = &thread->track;
}

void sampled_thread_measure(struct sampled_thread *thread, struct target *target)
{
    if (!thread->cpu_time_current) {
        int64_t cpu_time = lwp_cpu_time(target, thread->track.tid, thread->schedstat_fd);
        if (cpu_time)
            thread->track.cpu_time = cpu_time;
    }
    thread->cpu_time_current = thread->read_asleep;
}

void sampled_thread_copy_stacks(struct sampled_thread *thread, struct stack_copier *copier)
{
    thread->track.sample = sample_copy(copier, &thread->track.sample);
    thread->stopped_truncated = stack_table_intern_text(copier->to, thread->stopped_truncated);
}
