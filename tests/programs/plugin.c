/* A library that tests build twice, with different names for WORK. Both builds load at the same
 * address. */
#include <sys/random.h>

#include "scene.h"

#ifndef TURNS
#define TURNS 300000
#endif

FRAME void WORK(void)
{
#ifdef IN_KERNEL
    static char bytes[1 << 16];
    for (int i = 0; i < 4; i++)
        require(getrandom(bytes, sizeof(bytes), 0) > 0, "getrandom");
#endif
    for (volatile int i = 0; i < TURNS; i++)
        continue;
}

FRAME void run(void)
{
    WORK();
    KEEP_FRAME();
}
