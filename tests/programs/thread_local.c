/* Sleeps in the allocation that the first use of a library's thread-local variable makes:
 * thread_local LIBRARY. With -DLIBRARY, this file is that library. */
#include <dlfcn.h>

#include "scene.h"

#ifdef LIBRARY

/* This is too large for the room that the dynamic loader keeps in each thread. */
__thread char buffer[1 << 16];

void use_variable(void)
{
    buffer[0]++;
}

#else

/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__libc_malloc(size_t size);

static volatile int sleeps;

void *malloc(size_t size)
{
    while (sleeps)
        pause();
    return __libc_malloc(size);
}

/* glibc 2.17 allocates the variable with this. */
void *__libc_memalign(size_t alignment, size_t size)
{
    void *memory = malloc(size + alignment);
    return (char *)memory + -(size_t)memory % alignment;
}
/* NOLINTEND(bugprone-reserved-identifier) */

FRAME static void call_library(void (*function)(void))
{
    say("ready");
    sleeps = 1;
    function();
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    require(library != NULL, "dlopen");
    call_library(dlsym(library, "use_variable"));
    return 0;
}

#endif
