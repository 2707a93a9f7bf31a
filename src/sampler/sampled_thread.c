#include "sampled_thread.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

/* How long a thread that was blocked in a transfer is taken to be inside one when it runs. */
#define TRANSFER_MEMORY SECOND

struct tracked *tracked_new(const struct program *program, pid_t tid)
{
    struct tracked *thread = must_calloc(sizeof(*thread));
    thread->track = (struct track){.program = program, .tid = tid, .name = thread->name};
    thread->take.lwp.tid = tid;
    thread->counter = -1;
    thread->birth = clock_now();
    thread->name_due = thread->birth + FIRST_NAME_WAIT;
    return thread;
}

void tracked_free(struct tracked *thread)
{
    fd_close(&thread->counter);
    free(thread->exact_calls);
    free(thread);
}

void tracked_check(struct tracked *thread, struct target *target, bool always)
{
    struct take *take = &thread->take;
    take->lwp.asleep &= thread->resting;
    thread->due = !lwp_keeps_sleeping(target, &take->lwp, &thread->counter) || always;
    if (!thread->due || take->lwp.gone)
        return;
    bool was_busy = thread->track.sample.state == 'R';
    thread->resting = thread->measured = false;
    *take = (struct take){
        .lwp = {.tid = take->lwp.tid, .thread_pointer = take->lwp.thread_pointer},
        .transfers = clock_now() < thread->transfers_until,
    };
    /* A busy thread is most likely busy still. The capture reads its state if it is not. */
    if (was_busy && !take->transfers)
        memcpy(take->lwp.name, thread->kernel_name, sizeof(thread->kernel_name));
    else
        lwp_read_state(target, &take->lwp);
    /* One that has run code of its own has left that call. */
    if (take->transfers && take->lwp.user_time != thread->user_time) {
        take->transfers = false;
        thread->transfers_until = 0;
    }
}

static uint64_t hash_stack(const struct take *take)
{
    uint64_t hash = take->stack.start ^ take->lwp.registers.value[machine.pc] << 16, word;
    for (size_t at = 0; at + sizeof(word) <= take->stack.size; at += sizeof(word)) {
        memcpy(&word, take->stack.bytes + at, sizeof(word));
        hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    return hash;
}

static bool has_exact_calls(const struct tracked *thread, const struct call_stack *stack)
{
    if (stack->calls.count != thread->exact_count)
        return false;
    for (size_t i = 0; i < thread->exact_count; i++) {
        if (stack->calls.items[i].pc != thread->exact_calls[i].pc ||
            stack->calls.items[i].sp != thread->exact_calls[i].sp)
            return false;
    }
    return true;
}

void tracked_recall(struct tracked *thread, const struct modules *modules)
{
    struct take *take = &thread->take;
    if (take->native.lacked_register && thread->exact_calls &&
        thread->exact_generation == modules_generation(modules) &&
        (has_exact_calls(thread, &take->native) || hash_stack(take) == thread->exact_stack))
        take->native = (struct call_stack){.calls = {thread->exact_calls, thread->exact_count, 0},
                                           .cut = thread->exact_cut};
}

static void remember_calls(struct tracked *thread, const struct modules *modules, const char *cut)
{
    const struct take *take = &thread->take;
    size_t size = take->native.calls.count * sizeof(struct call);
    if (take->reading != READ_STOPPED || !take->lwp.asleep || !size)
        return;
    thread->exact_calls =
        memcpy(must_have(realloc(thread->exact_calls, size)), take->native.calls.items, size);
    thread->exact_count = take->native.calls.count;
    thread->exact_cut = cut;
    thread->exact_stack = hash_stack(take);
    thread->exact_generation = modules_generation(modules);
}

/* The outer frames rarely change, and comparing them is cheaper than looking them up. */
static const struct stack *keep_stack(const struct thread *woven, const struct stack *before,
                                      struct stack_table *stacks, struct arena *scratch)
{
    stack_list path = {0};
    stack_path(before, &path, scratch);
    const struct stack *stack = NULL;
    bool shared = true;
    for (size_t depth = 0; depth < woven->frames.count; depth++) {
        const struct frame *frame = &woven->frames.items[woven->frames.count - 1 - depth];
        shared = shared && depth < path.count && frame_equal(path.items[depth]->frame, frame);
        stack = shared ? path.items[depth]
                       : stack_table_push(stacks, stack, stack_table_frame(stacks, frame));
    }
    return stack;
}

/* After a stop, a timed sleep goes on under another name. */
static const char *name_call(const struct tracked *thread, const struct stack *stack)
{
    const struct lwp *lwp = &thread->take.lwp;
    if (!lwp->asleep || lwp->syscall < 0)
        return NULL;
    if (lwp->syscall == SYS_restart_syscall && stack == thread->track.sample.stack &&
        thread->track.call)
        return thread->track.call;
    return machine_call_name(lwp->syscall) ?: "system call";
}

struct sample tracked_sample(struct tracked *thread, const struct thread *woven,
                             const struct subject *subject, struct stack_table *stacks,
                             struct arena *scratch)
{
    struct take *take = &thread->take;
    thread->resting = take->reading == READ_ASLEEP;
    if (take->lwp.asleep && take->transfers &&
        lwp_stop_effect(subject->target, &take->lwp) == STOP_CUTS_SHORT) {
        thread->transfers_until = clock_now() + TRANSFER_MEMORY;
        thread->user_time = take->lwp.user_time;
    }
    struct sample sample = {
        .stack = keep_stack(woven, thread->track.sample.stack, stacks, scratch),
        .native_cut = stack_table_text(stacks, woven->native_cut),
        .python_cut = stack_table_text(stacks, woven->python_cut),
        .state = woven->state,
        .awaits_gil = woven->awaits_gil,
        .in_gc = woven->in_gc,
        .approximate = woven->approximate,
        .read_running = woven->reading == READ_RUNNING,
    };
    remember_calls(thread, subject->modules, sample.native_cut);
    thread->track.call = name_call(thread, sample.stack);
    if (sample.stack != thread->track.sample.stack || !thread->track.call)
        thread->track.wait = NULL;
    return sample;
}

void tracked_measure(struct tracked *thread, struct target *target)
{
    if (!thread->measured)
        thread->track.cpu_time =
            lwp_cpu_time(target, thread->track.tid, thread->counter) ?: thread->track.cpu_time;
    thread->measured = thread->resting;
}

void tracked_move_stacks(struct tracked *thread, struct stack_mover *mover)
{
    thread->track.sample = sample_move(mover, &thread->track.sample);
    thread->exact_cut = stack_table_text(mover->to, thread->exact_cut);
}
