/* Preloaded, it keeps a program from starting until a line of input has come. */
#include "scene.h"

__attribute__((constructor)) FRAME static void before_main(void)
{
    say("ready");
    await_line();
    KEEP_FRAME();
}
