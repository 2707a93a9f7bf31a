/* A library that tests build twice, with different names for WORK. Both builds load at the same
 * address. */
#include "scene.h"

FRAME void WORK(void)
{
    for (volatile int i = 0; i < 300000; i++)
        continue;
}

FRAME void run(void)
{
    WORK();
    KEEP_FRAME();
}
