/* C frames to put between Python frames, through ctypes. */
#include <signal.h>

#include "scene.h"

FRAME void cross_over(void (*back)(void))
{
    back();
    KEEP_FRAME();
}

FRAME void cross_twice(void (*back)(void))
{
    cross_over(back);
    KEEP_FRAME();
}

FRAME void block_in_c(void)
{
    say("ready");
    pause();
    KEEP_FRAME();
}

static void (*handler_back)(void);

FRAME static void cross_handler(int signal)
{
    (void)signal;
    handler_back();
    KEEP_FRAME();
}

FRAME void cross_by_signal(void (*back)(void))
{
    static char stack[1 << 20];
    handler_back = back;
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = cross_handler, .sa_flags = SA_ONSTACK},
              NULL);
    raise(SIGUSR1);
    KEEP_FRAME();
}

FRAME void smash_and_block(void)
{
    void *volatile *frame = __builtin_frame_address(0);
    frame[1] = (void *)0x4141414141414141;
    block_in_c();
    KEEP_FRAME();
}
