/* Stacks that are hard to unwind: stacks SCENE. In each scene, outer calls middle, which calls the
 * scene's own function. */
#include <alloca.h>
#include <signal.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>

#include "generated_code.h"
#include "scene.h"

#define SPARE_STACK ((size_t)128 << 10)

static volatile int forever = 1;

FRAME static void park(void)
{
    say("ready");
    while (forever)
        pause();
}

static inline __attribute__((always_inline)) void inlined(void (*inner)(void))
{
    inner(); /* line: inlined */
    KEEP_FRAME();
}

FRAME static void middle(void (*inner)(void))
{
    inlined(inner); /* line: middle */
    KEEP_FRAME();
}

FRAME void outer(void (*inner)(void))
{
    middle(inner); /* line: outer */
    KEEP_FRAME();
}

#define THROUGH(scene, inner)                                                                      \
    FRAME static void scene(void)                                                                  \
    {                                                                                              \
        outer(inner);                                                                              \
        KEEP_FRAME();                                                                              \
    }

FRAME static void handler(int signal)
{
    (void)signal;
    park();
    KEEP_FRAME();
}

static void handle(int signal, void (*function)(int), int flags)
{
    stack_t spare = {.ss_size = SPARE_STACK};
    spare.ss_sp =
        mmap(NULL, SPARE_STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaltstack(&spare, NULL);
    sigaction(signal, &(struct sigaction){.sa_handler = function, .sa_flags = flags}, NULL);
}

FRAME static void signalled(void)
{
    handle(SIGUSR1, handler, 0);
    raise(SIGUSR1);
    KEEP_FRAME();
}

FRAME static void signalled_elsewhere(void)
{
    handle(SIGUSR1, handler, SA_ONSTACK);
    raise(SIGUSR1);
    KEEP_FRAME();
}

/* The fault is at the first byte of a function, so an unwinder that subtracts one from the address
 * lands in another function. */
__asm__(
    ".text\n.type trap_at_entry, %function\ntrap_at_entry:\n.cfi_startproc\n" UNDEFINED_INSTRUCTION
    "\n.cfi_endproc\n.size trap_at_entry, .-trap_at_entry");
void trap_at_entry(void);

FRAME static void trap(void)
{
    handle(SIGILL, handler, 0);
    trap_at_entry();
    KEEP_FRAME();
}

FRAME static void jump_wild(void)
{
    void (*volatile nowhere)(void) = (void (*)(void))strtoul(getenv("ADDRESS") ?: "0", NULL, 0);
    handle(SIGSEGV, handler, 0);
    nowhere();
    KEEP_FRAME();
}

FRAME static void tell_time(void)
{
    struct timespec now;
    say("ready");
    while (forever)
        clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME static void await_events(void)
{
    struct epoll_event event;
    int set = epoll_create1(0);
    say("ready");
    epoll_wait(set, &event, 1, -1);
    _exit(1);
}

FRAME static void leave_stale_frames(int depth)
{
    void (*volatile again)(int) = leave_stale_frames;
    if (depth)
        again(depth - 1);
    KEEP_FRAME();
}

/* Because of alloca, this frame is larger than its prologue says, and it is full of stale return
 * addresses. */
FRAME static void await_in_grown_frame(void)
{
    void *volatile room = alloca((size_t)forever * 4096);
    (void)room;
    await_events();
    KEEP_FRAME();
}

FRAME static void call_directly(void)
{
    leave_stale_frames(100);
    await_in_grown_frame();
    KEEP_FRAME();
}

FRAME static void await_in_handler(int signal)
{
    (void)signal;
    await_events();
    KEEP_FRAME();
}

FRAME static void signalled_to_wait(void)
{
    handle(SIGUSR1, await_in_handler, SA_ONSTACK);
    raise(SIGUSR1);
    KEEP_FRAME();
}

/* The next two functions must be compiled with frame pointers. */
FRAME static void smash_return(void)
{
    volatile uintptr_t *frame = __builtin_frame_address(0);
    frame[1] = strtoul(getenv("ADDRESS") ?: "0", NULL, 0);
    park();
    KEEP_FRAME();
}

FRAME static void loop_frames(void)
{
    volatile uintptr_t *frame = __builtin_frame_address(0);
    frame[0] = (uintptr_t)frame;
    park();
    KEEP_FRAME();
}

/* Generated code that keeps no frame pointer. */
FRAME static void run_opaque_code(void)
{
    /* sub $24, %rsp; xor %ebp, %ebp; call *%rdi. Or: stp x29, x30, [sp, #-32]!; mov x29, #0; blr x0
     */
    static const char code[] = BY_PROCESSOR("\x48\x83\xec\x18\x31\xed\xff\xd7\xcc",
                                            "\xfd\x7b\xbe\xa9\x1d\x00\x80\xd2\x00\x00\x3f\xd6");
    run_code(code, sizeof(code), park);
    KEEP_FRAME();
}

/* Generated code with no frame pointer and a frame of a megabyte, too large for a stack scan. */
FRAME static void run_vast_code(void)
{
    static const char code[] = BY_PROCESSOR("\x48\x81\xec\x08\x00\x10\x00\x31\xed\xff\xd7\xcc",
                                            "\xff\x03\x44\xd1\x1d\x00\x80\xd2\x00\x00\x3f\xd6");
    run_code(code, sizeof(code), park);
    KEEP_FRAME();
}

THROUGH(plain, park)
THROUGH(in_handler, signalled)
THROUGH(on_alternate_stack, signalled_elsewhere)
THROUGH(after_trap, trap)
THROUGH(after_wild_jump, jump_wild)
THROUGH(in_vdso, tell_time)
THROUGH(in_epoll, await_events)
THROUGH(in_grown_frame, call_directly)
THROUGH(in_epoll_on_alternate_stack, signalled_to_wait)
THROUGH(smashed, smash_return)
THROUGH(looping, loop_frames)
THROUGH(opaque, run_opaque_code)
THROUGH(dead_end, run_vast_code)

FRAME static void in_coroutine(void)
{
    static char stack[SPARE_STACK];
    static ucontext_t coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof(stack)};
    makecontext(&coroutine, plain, 0);
    setcontext(&coroutine);
}

SCENES({"plain", plain}, {"handler", in_handler}, {"alternate-stack", on_alternate_stack},
       {"trap", after_trap}, {"wild-jump", after_wild_jump}, {"vdso", in_vdso}, {"epoll", in_epoll},
       {"grown-frame", in_grown_frame}, {"epoll-alternate-stack", in_epoll_on_alternate_stack},
       {"smashed", smashed}, {"looping", looping}, {"opaque", opaque}, {"dead-end", dead_end},
       {"coroutine", in_coroutine})
