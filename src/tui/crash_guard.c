/* See crash_guard.h. The kernel kills at once for a fault whose signal is blocked, so these signals
 * need handlers, and cannot go to the signalfd that takes the others. */
#include "crash_guard.h"

#include <stdatomic.h>

#include "lwpstack/tui.h"

#define HANDLER_STACK_BYTES (64 << 10)
#define MAX_THREADS 2

static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGSYS, SIGTRAP};
static struct sigaction earlier[COUNT_OF(crash_signals)];

void crash_guard_remove(void)
{
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        sigaction(crash_signals[i], &earlier[i], NULL);
}

/* The signal stays pending until the handler returns, so a core shows the place of the fault. */
static void restore_and_die(int signal)
{
    tui_restore_terminal();
    crash_guard_remove();
    raise(signal);
}

void crash_guard_install(void)
{
    struct sigaction action = {.sa_handler = restore_and_die, .sa_flags = SA_ONSTACK};
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++) {
        sigaction(crash_signals[i], NULL, &earlier[i]);
        if (earlier[i].sa_handler != SIG_IGN)
            sigaction(crash_signals[i], &action, NULL);
    }
}

void crash_guard_cover_thread(void)
{
    static char stacks[MAX_THREADS][HANDLER_STACK_BYTES];
    static atomic_size_t used;
    stack_t current;
    size_t index = used++;
    if (index < MAX_THREADS && sigaltstack(NULL, &current) == 0 && current.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = stacks[index], .ss_size = HANDLER_STACK_BYTES}, NULL);
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        sigaddset(&signals, crash_signals[i]);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}
