/* Two sleeping threads. It uses only what every C library has, so that it builds with musl. */
#include "scene.h"

FRAME static void park(void)
{
    pause();
    KEEP_FRAME();
}

FRAME static void *in_thread(void *unused)
{
    say("ready");
    park();
    return unused;
}

int main(void)
{
    start_thread_on(in_thread, NULL);
    park();
    return 0;
}
