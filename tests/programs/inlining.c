/* Sleeps in a function that is inlined into one that is inlined. A cold part gives those several
 * ranges of addresses. */
#include "scene.h"

static inline __attribute__((always_inline)) void innermost(int count)
{
    for (int i = 0; i < count; i++) {
        if (__builtin_expect(pause() == 12345, 0)) /* line: innermost */
            abort();
    }
}

static inline __attribute__((always_inline)) void middle(int count)
{
    say("ready");
    innermost(count); /* line: middle */
    say("done");
}

FRAME void outer(int count)
{
    middle(count); /* line: outer */
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    outer(argc + !argv); /* line: main */
    return 0;
}
