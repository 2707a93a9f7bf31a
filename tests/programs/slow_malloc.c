/* A library to preload into lwpstack. It makes one malloc in a tracer take STALL_MS milliseconds:
 * the first, or with STALL_HOLDING the first while a thread is seized. It says "stalled" on
 * standard error then. If that malloc never returns and the heap is used again, it says so and
 * exits with 99. */
#include <dlfcn.h>
#include <linux/ptrace.h>
#include <stdarg.h>
#include <sys/syscall.h>

#include "scene.h"

/* The allocators of AddressSanitizer, if it is loaded, and of glibc. dlsym would call malloc. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__interceptor_malloc(size_t size) __attribute__((weak));
void __interceptor_free(void *block) __attribute__((weak));
void *__libc_malloc(size_t size);
void __libc_free(void *block);
/* NOLINTEND(bugprone-reserved-identifier) */

static long (*real_ptrace)(int, ...);
static pid_t lwpstack;
static volatile pid_t stalling;
static volatile int has_stalled;
static volatile pid_t holder;

__attribute__((constructor)) static void initialize(void)
{
    real_ptrace = dlsym(RTLD_NEXT, "ptrace");
    lwpstack = getpid();
}

static void complain(const char *text)
{
    syscall(SYS_write, STDERR_FILENO, text, strlen(text));
}

/* Another thread of lwpstack, as in `top`, may use the heap while a tracer lives. */
static void check_heap(void)
{
    if (stalling && syscall(SYS_kill, stalling, 0) != 0) {
        complain("the heap is used after a malloc was cut short\n");
        _exit(99);
    }
}

long ptrace(int request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    pid_t tid = va_arg(arguments, pid_t);
    void *address = va_arg(arguments, void *), *data = va_arg(arguments, void *);
    va_end(arguments);
    holder = request == PTRACE_DETACH ? 0 : getpid();
    return real_ptrace(request, tid, address, data);
}

void *malloc(size_t size)
{
    check_heap();
    if (lwpstack && getpid() != lwpstack && !has_stalled &&
        (holder == getpid() || !getenv("STALL_HOLDING"))) {
        has_stalled = 1;
        stalling = getpid();
        complain("stalled\n");
        long left = strtol(getenv("STALL_MS") ?: "0", NULL, 10);
        struct timespec span = {left / 1000, left % 1000 * 1000000};
        while (syscall(SYS_nanosleep, &span, &span) != 0)
            continue;
        stalling = 0;
    }
    return __interceptor_malloc ? __interceptor_malloc(size) : __libc_malloc(size);
}

void free(void *block)
{
    check_heap();
    (__interceptor_free ?: __libc_free)(block);
}
