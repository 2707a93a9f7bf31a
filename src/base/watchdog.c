/* Ends a tracer that is out of time, but only inside a BLOCKING call. See base_watchdog.h. */
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lwpstack/base_watchdog.h"

/* The value of `crossings` once the tracer may be killed. It is odd, as during any call. */
#define CLAIMED UINT64_MAX
/* How long a cancelled tracer that holds threads may still take to release them itself. */
#define RELEASE_TIME (150 * MILLISECOND)
#define CHILD_STACK_BYTES (256 << 10)

/* It is volatile because the compiler assumes that clone runs no function of this file. */
static _Thread_local struct watchdog *volatile current;
static _Atomic int64_t cancelled_at; /* 0 unless tracers are cancelled */

struct watchdog *watchdog_install(struct watchdog *watchdog)
{
    struct watchdog *previous = current;
    current = watchdog;
    return previous;
}

bool watchdog_is_installed(void)
{
    return current;
}

void watchdog_set_cancelled(bool cancelled)
{
    if (!cancelled)
        cancelled_at = 0;
    else if (!cancelled_at)
        cancelled_at = clock_now();
}

bool watchdog_is_cancelled(void)
{
    return cancelled_at;
}

static bool is_out_of_time(const struct watchdog *watchdog)
{
    int64_t now = watchdog->now, deadline = watchdog->deadline, cancelled = cancelled_at;
    if (cancelled && (!watchdog->holds_threads || now >= cancelled + RELEASE_TIME))
        return true;
    return deadline && now >= deadline;
}

/* AddressSanitizer warns about _exit on a stack that it does not know. */
static void exit_tracer(void)
{
    syscall(SYS_exit_group, 0);
}

void watchdog_enter_call(void)
{
    if (!current)
        return;
    /* Outside a call, only the tracer writes to the count. */
    atomic_store_explicit(&current->crossings, current->crossings + 1, memory_order_release);
    if (is_out_of_time(current))
        exit_tracer();
}

void watchdog_leave_call(void)
{
    if (!current)
        return;
    uint64_t seen = current->crossings;
    if (seen == CLAIMED || !atomic_compare_exchange_strong(&current->crossings, &seen, seen + 1))
        exit_tracer();
}

bool watchdog_claim(struct watchdog *watchdog)
{
    /* The exchange fails if the tracer has left the call, and perhaps moved its deadline. */
    uint64_t seen = watchdog->crossings;
    if (seen == CLAIMED)
        return true;
    return seen % 2 && is_out_of_time(watchdog) &&
           atomic_compare_exchange_strong(&watchdog->crossings, &seen, CLAIMED);
}

bool watchdog_in_call(const struct watchdog *watchdog)
{
    return watchdog->crossings % 2;
}

struct child_call {
    void (*function)(void *);
    void *context;
    bool returned;
};

static int child_main(void *argument)
{
    struct child_call *call = argument;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    call->function(call->context);
    call->returned = true;
    return 0;
}

static void run_in_child(struct child_call *call)
{
    _Alignas(max_align_t) char stack[CHILD_STACK_BYTES];
    struct watchdog *watchdog = watchdog_install(NULL);
    /* SIGKILL does end the wait of CLONE_VFORK. */
    pid_t pid =
        clone(child_main, stack + sizeof(stack), CLONE_VM | CLONE_FILES | CLONE_VFORK, call);
    watchdog_install(watchdog);
    if (pid < 0) {
        call->function(call->context);
        return;
    }
    waitpid(pid, NULL, __WALL);
    if (!call->returned)
        kill(getpid(), SIGKILL);
}

void watchdog_run_killably(void (*function)(void *), void *context)
{
    if (current && current->holds_threads)
        run_in_child(&(struct child_call){.function = function, .context = context});
    else
        function(context);
}

#ifdef __SANITIZE_ADDRESS__
/* AddressSanitizer calls these at each malloc and free. They enforce the rule of BLOCKING. */
void __sanitizer_malloc_hook(const volatile void *block, size_t size);
void __sanitizer_free_hook(const volatile void *block);

void __sanitizer_free_hook(const volatile void *block)
{
    (void)block;
    static const char text[] = "Sanitizer: the heap is used inside BLOCKING\n";
    if (current && watchdog_in_call(current) && write(STDERR_FILENO, text, sizeof(text) - 1))
        __builtin_trap();
}

void __sanitizer_malloc_hook(const volatile void *block, size_t size)
{
    (void)size;
    __sanitizer_free_hook(block);
}
#endif
