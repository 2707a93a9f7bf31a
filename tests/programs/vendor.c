/* A library with a static function between two exported ones. HIDDEN can rename it. */
#include "scene.h"

#ifndef HIDDEN
#define HIDDEN vendor_hidden
#endif

FRAME void vendor_inner(void (*back)(void))
{
    volatile char buffer[200];
    buffer[0] = 0;
    back();
    buffer[1] = buffer[0];
}

FRAME static void HIDDEN(void (*back)(void))
{
    vendor_inner(back);
    KEEP_FRAME();
}

FRAME void vendor_entry(void (*back)(void))
{
    /* Leaves stale return addresses where the next frames will be. */
    char text[40];
    snprintf(text, sizeof(text), "%f %d", 1.5, getpid());
    HIDDEN(back);
    KEEP_FRAME();
}
