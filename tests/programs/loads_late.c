/* Spins in before_loading until a line of input comes. It then loads the library, says "loaded" and
 * spins in a function that the library calls: loads_late LIBRARY [altstack]. With "altstack", that
 * function is a signal handler whose large frame is on an alternate stack, so the library's frames
 * are found only by unwinding in place. Each further line is answered with a count that rises. */
#include <dlfcn.h>
#include <poll.h>
#include <signal.h>

#include "scene.h"

static volatile long count;

static void spin_until_line(void)
{
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) == 0) {
        for (int i = 0; i < 1000000; i++)
            count++;
    }
    if (!await_line())
        _exit(0);
}

FRAME static void before_loading(void)
{
    say("ready");
    spin_until_line();
    KEEP_FRAME();
}

FRAME static void after_loading(int signal)
{
    volatile char buffer[64 << 10];
    buffer[0] = (char)signal;
    say("loaded");
    for (;;) {
        spin_until_line();
        dprintf(STDOUT_FILENO, "%ld\n", ++count);
    }
}

static void call_directly(void)
{
    after_loading(0);
}

static void call_on_alternate_stack(void)
{
    static char stack[256 << 10];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = after_loading, .sa_flags = SA_ONSTACK},
              NULL);
    raise(SIGUSR1);
}

int main(int argc, char **argv)
{
    before_loading();
    void *library = dlopen(argv[1], RTLD_NOW);
    require(library != NULL, argv[1]);
    void (*entry)(void (*)(void)) = dlsym(library, "vendor_entry");
    entry(argc > 2 ? call_on_alternate_stack : call_directly);
    return 0;
}
