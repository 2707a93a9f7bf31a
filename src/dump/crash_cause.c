/* Explains a crash: which thread received which signal, and why. If a signal handler raised the
 * fatal signal, as Python's faulthandler does, the original signal and its stack are reported. */
#include <signal.h>
#include <string.h>

#include "process_dump.h"

/* Linux normally maps nothing below this address, so a fault there comes from a null pointer. */
#define NULL_OFFSET_MAX_BYTES (UINT64_C(64) << 10)
/* How far from the stack pointer a fault can be and still count as a stack overflow. */
#define OVERFLOW_MAX_BYTES (UINT64_C(64) << 10)
#define MESSAGE_MAX_BYTES 1000

static const struct signal_cause {
    int number, code;
    const char *text;
} signal_causes[] = {
    {SIGSEGV, SEGV_MAPERR, "nothing is mapped there"},
    {SIGSEGV, SEGV_ACCERR, "that memory does not allow this access"},
    {SIGSEGV, SI_KERNEL, "a protection fault, as from a wild pointer, which gives no address"},
    {SIGBUS, BUS_ADRALN, "a misaligned access"},
    {SIGBUS, BUS_ADRERR,
     "the mapped file has no such page, as when it was truncated or its disk is full"},
    {SIGBUS, BUS_MCEERR_AR, "a hardware error in memory"},
    {SIGBUS, BUS_MCEERR_AO, "a hardware error in memory"},
    {SIGBUS, SI_KERNEL, "a wild stack or frame pointer"},
    {SIGFPE, FPE_INTDIV, "an integer division by zero, or one that overflows"},
    {SIGFPE, FPE_FLTDIV, "a floating-point division by zero"},
    {SIGFPE, FPE_FLTOVF, "a floating-point overflow"},
    {SIGFPE, FPE_FLTUND, "a floating-point underflow"},
    {SIGFPE, FPE_FLTRES, "an inexact floating-point result"},
    {SIGFPE, FPE_FLTINV, "an invalid floating-point operation"},
    {SIGILL, ILL_ILLOPN,
     "an instruction that this processor lacks, or a trap that the compiler put in"},
    {SIGILL, ILL_ILLOPC, "an instruction that this processor lacks"},
    {SIGTRAP, TRAP_BRKPT, "a trap that the compiler put in, or a breakpoint with no debugger"},
};

/* Whether si_addr is valid. A code of 0 or less means that a process sent the signal. */
static bool has_address(const struct signal_info *signal)
{
    int number = signal->number;
    return signal->code > 0 && signal->code != SI_KERNEL &&
           (number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE);
}

static bool is_self_sent(const struct process_dump *dump, const struct signal_info *signal)
{
    const struct target_facts *facts = target_facts(dump->inferior.target);
    return signal->code <= 0 && signal->sender == (facts->inner_pid ?: facts->pid);
}

/* The unsigned arithmetic wraps around, so one comparison tests both sides of the stack pointer. */
static bool is_near_sp(const struct signal_info *signal)
{
    return signal->address - signal->sp + OVERFLOW_MAX_BYTES < 2 * OVERFLOW_MAX_BYTES;
}

/* Whether the fault is below the top of the stack, or the stack pointer has left mapped memory.
 * An overflow hits the guard page just below the stack. A fault above the top is a buffer
 * overrun. */
static bool is_below_stack(const struct process_dump *dump, const struct signal_info *signal)
{
    const struct mapping *stack = target_mapping_at(dump->inferior.target, signal->sp);
    return !stack || signal->address < stack->end;
}

/* Returns why the signal was sent, in words, or NULL if that is unknown. */
static const char *describe_cause(struct process_dump *dump, const struct signal_info *signal)
{
    if (is_self_sent(dump, signal))
        return signal->number == SIGABRT ? "the process aborted itself"
                                         : "the process raised it itself";
    if (signal->code <= 0)
        return signal->sender > 0 ? arena_printf(&dump->arena, "process %d sent it", signal->sender)
                                  : NULL;
    if (signal->number == SIGSEGV && has_address(signal)) {
        if (signal->address == signal->pc)
            return "a jump to where there is no code";
        if (signal->address < NULL_OFFSET_MAX_BYTES)
            return "a null pointer was followed";
        if (is_near_sp(signal) && is_below_stack(dump, signal))
            return "the stack overflowed";
    }
    for (size_t i = 0; i < COUNT_OF(signal_causes); i++) {
        if (signal_causes[i].number == signal->number && signal_causes[i].code == signal->code)
            return signal_causes[i].text;
    }
    return NULL;
}

/* Returns the first line of the message that glibc printed before it aborted, or NULL. glibc's
 * __abort_msg points to a 32-bit size, which the text follows. */
static const char *read_abort_message(struct process_dump *dump)
{
    static const char *const name = "__abort_msg";
    struct target *target = dump->inferior.target;
    FOR_EACH (module, modules_list(dump->inferior.modules)) {
        remote_addr variable = 0, message;
        char text[MESSAGE_MAX_BYTES + 1] = "";
        if (text_starts_with(text_basename(module_path(*module)), "libc"))
            module_find_symbols(*module, &name, 1, true, &variable);
        if (variable && target_read(target, variable, &message, sizeof(message)) && message)
            target_read_some(target, message + sizeof(uint32_t), text, MESSAGE_MAX_BYTES);
        if (*text && *text != '\n')
            return arena_strndup(&dump->arena, text, strcspn(text, "\n"));
    }
    return NULL;
}

/* Returns the signal that interrupted `frames[index]` and went to a handler. The result's
 * `number` is 0 if no such signal is found. */
static struct signal_info find_handled_signal(const struct process_dump *dump,
                                              const struct native_frame *frames, size_t index)
{
    struct target *target = dump->inferior.target;
    const struct fatal_signal *fatal_signal = &target_facts(target)->fatal_signal;
    const struct signal_info *last = &fatal_signal->signal;
    for (size_t i = 0; i < MAX_HANDLED_SIGNALS; i++) {
        const struct signal_info *handled = &fatal_signal->handled[i];
        /* Frame 0 has no handler running above it, but can still match. A signal is normally
         * blocked during its own handler, so if the handler raises it again, it arrives once the
         * handler has returned, at the original pc and sp. */
        if (handled->pc == frames[index].pc && handled->sp == frames[index].sp &&
            (index || handled->number == last->number))
            return *handled;
    }
    /* Without the watcher's list of handled signals, as in a core file, the only record of the
     * earlier signal is the signal frame that the kernel pushed on the stack. */
    if (target_facts(target)->knows_handled_signals || !is_self_sent(dump, last))
        return (struct signal_info){0};
    remote_addr context = 0;
    if (index == 0)
        context = target_find_stale_sigframe(target, last);
    else if (frames[index - 1].signal_return)
        context = frames[index - 1].sp + arch.sigframe_context;
    return context ? target_read_saved_fault(target, context, last->number)
                   : (struct signal_info){0};
}

/* If the fatal `*signal` is only the consequence of an earlier signal that went to a handler,
 * replaces `*signal` with the earlier one, drops the handler's frames from `stack`, and returns
 * true. With nested handlers, the outermost signal is chosen. */
static bool rewind_to_first_signal(struct process_dump *dump, struct native_stack *stack,
                                   struct signal_info *signal)
{
    bool self_sent = is_self_sent(dump, signal);
    if (!self_sent && signal->code != SI_KERNEL)
        return false;
    for (size_t i = stack->frames.count; i-- > 0;) {
        if (!stack->frames.items[i].interrupted)
            continue;
        struct signal_info first = find_handled_signal(dump, stack->frames.items, i);
        if (!first.number)
            continue;
        dump->process.crash.final = (i > 0 || self_sent) ? signal->number : 0;
        stack->frames.items += i;
        stack->frames.count -= i;
        stack->frames.capacity = stack->frames.count;
        *signal = first;
        return true;
    }
    return false;
}

static bool is_in_signal_handler(const struct native_stack *stack)
{
    FOR_EACH (frame, &stack->frames) {
        if (frame->signal_return)
            return true;
    }
    return false;
}

void process_dump_read_crash(struct process_dump *dump)
{
    const struct fatal_signal *fatal_signal = &target_facts(dump->inferior.target)->fatal_signal;
    struct signal_info signal = fatal_signal->signal;
    bool raised_by_handler = false;
    struct thread_capture **threads = dump->capture.threads.items;
    for (size_t i = 0; signal.number && i < dump->capture.threads.count; i++) {
        struct thread_capture *captured = threads[i];
        if (captured->lwp.tid != fatal_signal->tid)
            continue;
        memmove(threads + 1, threads, i * sizeof(struct thread_capture *));
        threads[0] = captured;
        /* A rewound stack is no longer that of any syscall that the thread was in. */
        if (rewind_to_first_signal(dump, &captured->native, &signal))
            captured->lwp.stopped_asleep = captured->lwp.asleep = false;
        else
            raised_by_handler =
                is_self_sent(dump, &signal) && is_in_signal_handler(&captured->native);
    }
    struct crash *crash = &dump->process.crash;
    crash->number = signal.number;
    crash->tid = fatal_signal->tid;
    crash->has_address = has_address(&signal);
    crash->address = crash->has_address ? signal.address : 0;
    crash->cause = NULL;
    if (raised_by_handler)
        crash->cause =
            "the handler of an earlier signal raised it; what sent that one is not known";
    else if (signal.number)
        crash->cause = describe_cause(dump, &signal);
    bool aborted = signal.number == SIGABRT && is_self_sent(dump, &signal);
    crash->message = aborted ? read_abort_message(dump) : NULL;
}
