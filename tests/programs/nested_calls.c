/* Calls a chain of small functions for ever, so it is often in a prologue or an epilogue. */
#include "scene.h"

static volatile int count;

#define CALLER(name, callee)                                                                       \
    FRAME static void name(void)                                                                   \
    {                                                                                              \
        callee;                                                                                    \
        count++;                                                                                   \
    }

CALLER(leaf, count++)
CALLER(third, leaf())
CALLER(second, third())
CALLER(first, second())

int main(void)
{
    for (say("ready");; count++)
        first();
}
