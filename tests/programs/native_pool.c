/* A library whose work crashes on a thread of OpenMP's pool. */
#include <omp.h>
#include <unistd.h>

static int *volatile nowhere;

void multiply(void)
{
#pragma omp parallel num_threads(2)
    {
        if (omp_get_thread_num() == 0)
            pause();
        usleep(100000);
        *nowhere = 1;
    }
}
