/* Sleeps in a signal handler that has a large frame and runs on an alternate stack. lwpstack copies
 * only the first 16 KiB of such a stack, so the handler's return address is in no copy. */
#include <signal.h>

#include "scene.h"

static volatile int forever = 1;

FRAME static void handler(int signal)
{
    volatile char buffer[64 << 10];
    buffer[0] = (char)signal;
    say("ready");
    while (forever && buffer[0])
        pause();
}

FRAME static void signalled(void)
{
    raise(SIGUSR1);
    KEEP_FRAME();
}

int main(void)
{
    static char stack[256 << 10];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    signalled();
    return 0;
}
