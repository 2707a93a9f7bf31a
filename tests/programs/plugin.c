/* A library that tests build twice, with different names for WORK. Both builds load at the same
 * address. */
#include "scene.h"

#ifndef TURNS
#define TURNS 300000
#endif

FRAME void WORK(void)
{
    for (volatile int i = 0; i < TURNS; i++)
        continue;
}

FRAME void run(void)
{
    WORK();
    KEEP_FRAME();
}
