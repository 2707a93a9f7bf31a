/* Raising a signal with its default action, and signals' names. */
#include <signal.h>

#include "lwpstack/base.h"

void signal_raise_default(int number)
{
    sigset_t this_signal, old_mask;
    sigemptyset(&this_signal);
    sigaddset(&this_signal, number);
    signal(number, SIG_DFL);
    raise(number);
    /* If the signal was blocked, it is pending, and is delivered here. */
    pthread_sigmask(SIG_UNBLOCK, &this_signal, &old_mask);
    pthread_sigmask(SIG_SETMASK, &old_mask, NULL);
}

const char *signal_name(int number, struct arena *arena)
{
    /* The signals whose default action is to dump core. */
    static const char *const names[] = {
        [SIGQUIT] = "SIGQUIT", [SIGILL] = "SIGILL", [SIGTRAP] = "SIGTRAP", [SIGABRT] = "SIGABRT",
        [SIGBUS] = "SIGBUS",   [SIGFPE] = "SIGFPE", [SIGSEGV] = "SIGSEGV", [SIGXCPU] = "SIGXCPU",
        [SIGXFSZ] = "SIGXFSZ", [SIGSYS] = "SIGSYS"};
    if ((unsigned)number < COUNT_OF(names) && names[number])
        return names[number];
    return arena_printf(arena, "signal %d", number);
}
