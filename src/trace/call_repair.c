/* Implements call_repair.h. */
#include "call_repair.h"

#include <errno.h>
#include <sys/ptrace.h>

#include "lwpstack/procfs.h"
#include "registers.h"
#include "tracee_signals.h"

/* Requests of Linux 3.11, which old C libraries do not name. */
#define PTRACE_REQUEST_GETSIGMASK 0x420a
#define PTRACE_REQUEST_SETSIGMASK 0x420b
/* A file server or a driver can return EINTR of its own accord. After this many such failures in a
 * row, the program gets the error. */
#define MAX_FAILURES 8

void call_repair_clear(struct call_repair *repair)
{
    short_transfer_clear(&repair->transfer);
    *repair = (struct call_repair){0};
}

void call_repair_keep_result(struct call_repair *repair)
{
    repair->phase = REPAIR_FINISHED;
}

void call_repair_doubt_argument(struct call_repair *repair)
{
    repair->doubts_argument = true;
}

bool call_repair_needs_watcher(const struct call_repair *repair)
{
    return repair->transfer.done || repair->blocks || repair->surplus_signal;
}

static bool is_interruption(int64_t result)
{
    return result == -EINTR || syscall_result_repeats(result);
}

static void set_deadline(struct call_repair *repair)
{
    repair->deadline = repair->timeout.length ? clock_now() + repair->timeout.length : 0;
}

static bool may_have_been_cut(const struct regset *registers)
{
    struct system_call call;
    return regset_decode_call(registers, &call) &&
           (call_was_interrupted(&call) || short_transfer_is_possible(&call));
}

/* Starts a repair for a thread of which may_have_been_cut is true, if the call really was cut. */
static void start(struct call_repair *repair, pid_t tid, struct regset *registers)
{
    struct system_call call;
    bool has_arguments = !repair->doubts_argument && regset_recover_argument(tid, registers);
    regset_decode_call(registers, &call);
    enum transfer_verdict verdict =
        has_arguments ? short_transfer_start(&repair->transfer, tid, &call) : TRANSFER_STAYS_CUT;
    if (!call_was_interrupted(&call) && verdict == TRANSFER_IS_OVER)
        return;
    repair->call = call;
    repair->failed = verdict == TRANSFER_STAYS_CUT || !call_can_be_repeated(&call);
    repair->phase = repair->failed ? REPAIR_FINISHED : REPAIR_PENDING;
    if (repair->failed)
        return;
    repair->registers = *registers;
    repair->timeout = call_timeout_read(tid, &call);
    set_deadline(repair);
}

/* Ends the repair, and gives the program its registers with this result. */
static void finish(struct call_repair *repair, pid_t tid, int64_t result, struct regset *registers)
{
    bool looks_cut = result == -EINTR || repair->transfer.done < repair->transfer.length;
    *registers = repair->registers;
    arch_set_call_result(registers, result);
    regset_store(tid, registers);
    call_repair_clear(repair);
    repair->phase = looks_cut ? REPAIR_FINISHED : REPAIR_NONE;
}

/* Gives a stopped thread the registers that it should go on with if the watcher dies: it repeats a
 * call that has done nothing, and returns from one that has done a part. */
static void store_safe_registers(const struct call_repair *repair, pid_t tid, enum repair_stop stop)
{
    struct regset registers = repair->registers;
    /* Only a kernel that has yet to settle the call knows whether a handler has SA_RESTART. */
    if (arch.settles_calls_early && stop == REPAIR_AT_EXIT &&
        syscall_result_repeats(repair->call.result))
        return;
    /* The kernel is sure to act on a code for restarting only where it delivers signals. */
    if (repair->transfer.done)
        arch_set_call_result(&registers, repair->call.result);
    else if (stop == REPAIR_AT_EXIT)
        arch_rewind_to_call(&registers, &repair->call);
    else
        arch_set_call_result(&registers, -ERESTARTNOHAND);
    regset_store(tid, &registers);
}

static void handle_signal(struct call_repair *repair, pid_t tid, int *signal,
                          struct regset *registers)
{
    SCOPED_ARENA(arena);
    if (*signal == repair->surplus_signal) {
        *signal = repair->surplus_signal = 0;
        return;
    }
    if (repair->phase == REPAIR_FINISHED ||
        (repair->phase == REPAIR_NONE && !may_have_been_cut(registers)))
        return;
    const char *status = procfs_read(&arena, tid, "status", NULL) ?: "";
    uint64_t ignored = tracee_ignored_signals(status) & procfs_signal_bit(*signal);
    if (!ignored && repair->phase == REPAIR_PENDING)
        finish(repair, tid, repair->call.result, registers);
    if (ignored && repair->phase == REPAIR_NONE)
        start(repair, tid, registers);
    /* The signal is dropped, since another thread could still install a handler for it. */
    if (repair->phase == REPAIR_PENDING) {
        repair->signals |= ignored;
        *signal = 0;
    }
}

/* A call to a file server starts from nothing each time, and so does a timeout that the watcher
 * cannot read. If signals came often enough, such a call would never end. So the signals that have
 * interrupted it are blocked until it returns. */
static void block_signals(struct call_repair *repair, pid_t tid)
{
    if (repair->timeout.known || !repair->signals || (repair->transfer.done && !repair->failures) ||
        ptrace(PTRACE_REQUEST_GETSIGMASK, tid, sizeof(repair->own_mask), &repair->own_mask) != 0)
        return;
    uint64_t mask = repair->own_mask | repair->signals;
    repair->blocks = ptrace(PTRACE_REQUEST_SETSIGMASK, tid, sizeof(mask), &mask) == 0;
}

static void unblock_signals(struct call_repair *repair, pid_t tid)
{
    if (repair->blocks)
        ptrace(PTRACE_REQUEST_SETSIGMASK, tid, sizeof(repair->own_mask), &repair->own_mask);
    repair->blocks = false;
}

/* Takes in the result of the repeated call, or of a part. Returns whether there is more to do. */
static bool add_result(struct call_repair *repair, pid_t tid, int64_t result, bool interrupted)
{
    struct short_transfer *transfer = &repair->transfer;
    bool is_part = transfer->done;
    if (!is_part)
        repair->call.result = result;
    if (is_interruption(result)) {
        if (result == -EINTR && !interrupted && !repair->timeout.known)
            repair->failures++;
        return repair->failures < MAX_FAILURES;
    }
    /* A repeated connect that times out says that an earlier one is in progress. */
    if (result == -EALREADY && call_decode_timeout(&repair->call).source == TIMEOUT_OF_CONNECTING)
        repair->call.result = -EINPROGRESS;
    if (result < 0 && is_part)
        repair->call.result = short_transfer_result_after(transfer, result);
    if (result <= 0)
        return false;
    repair->failures = 0;
    if (repair->timeout.per_part)
        set_deadline(repair);
    if (!is_part)
        return short_transfer_start(transfer, tid, &repair->call) == TRANSFER_GOES_ON;
    repair->call.result += result;
    return short_transfer_advance(transfer, tid, (uint64_t)result);
}

static void handle_exit(struct call_repair *repair, pid_t tid, bool interrupted,
                        struct regset *registers)
{
    struct system_call returned;
    arch_decode_call(registers, &returned);
    int64_t result = returned.result;
    unblock_signals(repair, tid);
    repair->phase = REPAIR_PENDING;
    repair->signalled = is_interruption(result) && !interrupted;
    if (!add_result(repair, tid, result, interrupted)) {
        int surplus =
            repair->transfer.done ? short_transfer_surplus_signal(&repair->transfer, result) : 0;
        finish(repair, tid, repair->call.result, registers);
        repair->surplus_signal = surplus;
    } else if (repair->deadline && clock_now() >= repair->deadline) {
        finish(repair, tid, (int64_t)repair->transfer.done ?: repair->timeout.result, registers);
    }
}

/* Job control interrupts the calls of a program that is not traced, too. */
static void handle_group_stop(struct call_repair *repair, pid_t tid, struct regset *registers)
{
    if (repair->phase == REPAIR_PENDING)
        finish(repair, tid, repair->call.result, registers);
    else if (may_have_been_cut(registers))
        repair->phase = REPAIR_FINISHED;
}

void call_repair_handle_stop(struct call_repair *repair, pid_t tid, enum repair_stop stop,
                             bool interrupted, int *signal, struct regset *registers)
{
    repair->failed = repair->signalled = false;
    switch (stop) {
    case REPAIR_AT_SIGNAL:
        handle_signal(repair, tid, signal, registers);
        break;
    case REPAIR_AT_INTERRUPT:
        repair->failures = 0;
        if (repair->phase == REPAIR_NONE && may_have_been_cut(registers))
            start(repair, tid, registers);
        break;
    case REPAIR_AT_GROUP_STOP:
        handle_group_stop(repair, tid, registers);
        break;
    case REPAIR_AT_ENTRY:
        if (repair->phase != REPAIR_PENDING) {
            call_repair_clear(repair);
            break;
        }
        repair->phase = REPAIR_IN_CALL;
        block_signals(repair, tid);
        break;
    case REPAIR_AT_EXIT:
        handle_exit(repair, tid, interrupted, registers);
        break;
    case REPAIR_AT_OTHER:
        call_repair_clear(repair);
        break;
    }
    repair->doubts_argument = false;
    if (repair->phase != REPAIR_PENDING)
        return;
    store_safe_registers(repair, tid, stop);
    /* To a client, the thread is still in the program's own call. */
    *registers = repair->registers;
    arch_set_call_result(registers, -ERESTARTNOHAND);
}

bool call_repair_prepare_resume(const struct call_repair *repair, pid_t tid)
{
    if (repair->phase == REPAIR_PENDING && repair->transfer.done) {
        struct system_call part = short_transfer_next_part(&repair->transfer, &repair->call);
        struct regset registers = repair->registers;
        arch_rewind_to_call(&registers, &part);
        regset_store(tid, &registers);
    }
    return repair->phase != REPAIR_NONE;
}

/* A thread that was moved back to its call would get no EINTR from a handler that runs now. */
void call_repair_prepare_detach(struct call_repair *repair, pid_t tid)
{
    if (arch.settles_calls_early && repair->phase == REPAIR_PENDING &&
        repair->call.result == -EINTR && tracee_gets_signal(tid, 0))
        finish(repair, tid, -EINTR, &(struct regset){0});
}
