/* See base_thread.h. */
#include "lwpstack/base_thread.h"

#include <signal.h>

int thread_start(pthread_t *thread, size_t stack_bytes, void *(*function)(void *), void *context)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (stack_bytes != DEFAULT_STACK_BYTES)
        pthread_attr_setstacksize(&attributes, stack_bytes);
    sigset_t all, old_mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old_mask);
    int cause = pthread_create(thread, &attributes, function, context);
    pthread_sigmask(SIG_SETMASK, &old_mask, NULL);
    pthread_attr_destroy(&attributes);
    return cause;
}
