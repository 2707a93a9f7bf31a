/* Sleeps in epoll_wait, where no stop is harmless, below the remains of an earlier and deeper call.
 */
#include <sys/epoll.h>

#include "scene.h"

FRAME static void earlier_inner(void)
{
    say("ready");
    KEEP_FRAME();
}

FRAME static void earlier_outer(void)
{
    volatile char buffer[100];
    buffer[0] = 0;
    earlier_inner();
    buffer[1] = buffer[0];
}

FRAME static void wait_for_work(int epoll)
{
    struct epoll_event event;
    require(epoll_wait(epoll, &event, 1, -1) >= 0, "epoll_wait");
}

int main(void)
{
    int epoll = epoll_create1(0);
    earlier_outer();
    wait_for_work(epoll);
    return 1;
}
