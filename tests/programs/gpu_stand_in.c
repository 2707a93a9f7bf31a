/* Stands in for the CUDA runtime and NCCL: it has functions with their names that wait as they do,
 * by spinning or asleep. It uses no GPU. */
#include <pthread.h>
#include <unistd.h>

static volatile int done;

static __attribute__((noinline)) int spin(void)
{
    while (!done)
        continue;
    return done;
}

int cudaStreamSynchronize(void)
{
    return spin() + 1;
}

int cuCtxSynchronize(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t finished = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&mutex);
    while (!done)
        pthread_cond_wait(&finished, &mutex);
    return pthread_mutex_unlock(&mutex) + 1;
}

int ncclGroupEnd(void)
{
    while (!done)
        usleep(1000);
    return done;
}

/* NCCL has a thread like this one for as long as a communicator exists. */
void *ncclProxyService(void *unused)
{
    while (!done)
        pause();
    return unused;
}

void start_proxy(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, ncclProxyService, NULL);
}
