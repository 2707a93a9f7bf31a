#include <signal.h>

#include "lwpstack/base.h"

void signal_take_default(int number)
{
    sigset_t only, before;
    sigemptyset(&only);
    sigaddset(&only, number);
    signal(number, SIG_DFL);
    raise(number);
    pthread_sigmask(SIG_UNBLOCK, &only, &before);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
