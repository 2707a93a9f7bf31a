/* Starts lwpstack's own threads. */
#ifndef LWPSTACK_BASE_THREAD_H
#define LWPSTACK_BASE_THREAD_H

#include <pthread.h>

#define SMALL_STACK_BYTES ((size_t)256 << 10)
#define DEFAULT_STACK_BYTES 0

/* Starts a thread that has all signals blocked, so that they go to the main thread. Returns 0, or
 * the number of the error. */
int thread_start(pthread_t *thread, size_t stack_bytes, void *(*function)(void *), void *context);

#endif
