/* A library for LD_PRELOAD that keeps a program from reaching main until a line of input comes. */
#include "scene.h"

__attribute__((constructor)) FRAME static void before_main(void)
{
    say("ready");
    await_line();
    KEEP_FRAME();
}
