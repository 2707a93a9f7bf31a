/* Threads and processes that start, exit, exec and get stuck: lifecycle SCENE. Most scenes answer
 * each input line with a count of their progress. The environment variables IDLE and BUSY add that
 * many sleeping and spinning threads. */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "scene.h"

static atomic_long progress;
static volatile int forever = 1;

static long setting(const char *name)
{
    return strtol(getenv(name) ?: "0", NULL, 10);
}

static void answer(void)
{
    say("ready");
    while (await_line())
        dprintf(STDOUT_FILENO, "%ld\n", (long)progress);
}

FRAME static void *idle(void *unused)
{
    while (forever)
        pause();
    return unused;
}

FRAME static void *spin(void *unused)
{
    while (forever)
        progress++;
    return unused;
}

static void start_crowd(void)
{
    for (long i = setting("IDLE"); i > 0; i--)
        start_thread_on(idle, NULL);
    for (long i = setting("BUSY"); i > 0; i--)
        start_thread_on(spin, NULL);
}

static void crowd(void)
{
    start_crowd();
    answer();
}

FRAME static void *stuck(void *unused)
{
    if (vfork() == 0) { /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
        /* NOLINTBEGIN(clang-analyzer-unix.Vfork) */
        say("ready");
        await_line();
        /* NOLINTEND(clang-analyzer-unix.Vfork) */
        _exit(0);
    }
    say("resumed");
    return unused;
}

static void vfork_parent(void)
{
    start_crowd();
    pthread_join(start_thread_on(stuck, NULL), NULL);
    answer();
}

FRAME static void *brief(void *unused)
{
    progress++;
    return unused;
}

FRAME static void *churn_on(void *unused)
{
    while (forever)
        pthread_join(start_thread_on(brief, NULL), NULL);
    return unused;
}

static void churn(void)
{
    for (int i = 0; i < 3; i++)
        start_thread_on(churn_on, NULL);
    answer();
}

/* Each thread starts its successor before it exits, so at least one exists at every moment. */
FRAME static void *relay_on(void *unused)
{
    pthread_detach(start_thread_on(relay_on, NULL));
    progress++;
    return unused;
}

static void relay(void)
{
    start_crowd();
    pthread_detach(start_thread_on(relay_on, NULL));
    answer();
}

/* Two threads take turns in inside(). Only a dump that mixes two moments can show both there. */
static atomic_int turn;

FRAME static void inside(int me)
{
    for (int i = 0; i < 200000; i++)
        KEEP_FRAME();
    progress += me;
}

FRAME static void *take_turns(void *argument)
{
    int me = argument != NULL;
    while (forever) {
        if (turn != me) {
            sched_yield();
            continue;
        }
        inside(me);
        turn = !me;
    }
    return NULL;
}

static void turns(void)
{
    start_thread_on(take_turns, NULL);
    start_crowd();
    start_thread_on(take_turns, &turn);
    answer();
}

FRAME static void *keep_yielding(void *unused)
{
    while (forever)
        sched_yield();
    return unused;
}

/* Two threads hand one processor to each other, as MPI's ranks do on a machine with too few. */
static void yielding(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    require(sched_setaffinity(0, sizeof(one), &one) == 0, "sched_setaffinity");
    start_thread_on(keep_yielding, NULL);
    start_thread_on(keep_yielding, NULL);
    answer();
}

static void *exec_again(void *unused)
{
    usleep((useconds_t)setting("LIFE_US"));
    execl("/proc/thread-self/exe", "lifecycle", "exec", NULL);
    return unused;
}

static void exec_loop(void)
{
    say("ready");
    start_crowd();
    pthread_join(start_thread_on(exec_again, NULL), NULL);
}

static atomic_int first_sleeper;

static void *idle_first(void *unused)
{
    first_sleeper = gettid();
    return idle(unused);
}

static int is_traced(void)
{
    char path[64], status[4096] = "";
    snprintf(path, sizeof(path), "/proc/self/task/%d/status", first_sleeper);
    int fd = open(path, O_RDONLY);
    require(read(fd, status, sizeof(status) - 1) > 0, "read");
    close(fd);
    return !strstr(status, "TracerPid:\t0\n");
}

/* Exits, or calls exec if EXEC is set, once the first sleeper is traced and this one is not yet. */
static void *act_when_traced(void *unused)
{
    while (!is_traced())
        continue;
    if (getenv("EXEC"))
        execl("/proc/thread-self/exe", "lifecycle", "crowd", NULL);
    _exit(7);
    return unused;
}

static void when_traced(void)
{
    start_thread_on(idle_first, NULL);
    while (!first_sleeper)
        sched_yield();
    start_crowd();
    start_thread_on(act_when_traced, NULL);
    answer();
}

FRAME static void *survivor(void *unused)
{
    answer();
    return unused;
}

static void main_exits(void)
{
    start_thread_on(survivor, NULL);
    pthread_exit(NULL);
}

FRAME static void *load_on(void *unused)
{
    for (int i = 0; forever; i++) {
        void *library = dlopen(getenv(i % 2 ? "FIRST" : "SECOND"), RTLD_NOW);
        require(library != NULL, "dlopen");
        void (*run)(void) = (void (*)(void))dlsym(library, "run");
        if (i % 2) {
            run(); /* line: first */
            progress++;
        } else {
            run(); /* line: second */
            progress += 2;
        }
        dlclose(library);
    }
    return unused;
}

static void reload(void)
{
    start_thread_on(load_on, NULL);
    answer();
}

static void (*_Atomic loaded_run)(void);

FRAME static void *run_what_is_loaded(void *unused)
{
    for (int i = 0; forever; i++) {
        while (!loaded_run)
            continue;
        if (i % 2) {
            loaded_run(); /* line: first, loaded by another */
            progress++;
        } else {
            loaded_run(); /* line: second, loaded by another */
            progress += 2;
        }
        loaded_run = NULL;
    }
    return unused;
}

FRAME static void *load_for_another(void *unused)
{
    for (int i = 0; forever; i++) {
        void *library = dlopen(getenv(i % 2 ? "FIRST" : "SECOND"), RTLD_NOW);
        require(library != NULL, "dlopen");
        loaded_run = (void (*)(void))dlsym(library, "run");
        while (loaded_run)
            usleep(50);
        dlclose(library);
    }
    return unused;
}

static void reload_for_another(void)
{
    start_thread_on(run_what_is_loaded, NULL);
    start_thread_on(load_for_another, NULL);
    answer();
}

#define TRAP_STACK ((size_t)256 << 10)

/* Registers its stack with a userfaultfd that nobody serves, and drops one page. Any read of that
 * page then blocks for ever. */
FRAME static void *trap_reader(void *stack)
{
    size_t page_size = (size_t)getpagesize();
    char room[3 * page_size];
    void *page = room + page_size - (size_t)room % page_size;
    int faults = (int)syscall(SYS_userfaultfd, 0);
    struct uffdio_api api = {.api = UFFD_API};
    struct uffdio_register range = {{(size_t)stack, TRAP_STACK}, UFFDIO_REGISTER_MODE_MISSING, 0};
    madvise(page, page_size, MADV_DONTNEED);
    if (ioctl(faults, UFFDIO_API, &api) != 0 || ioctl(faults, UFFDIO_REGISTER, &range) != 0)
        say("unsupported");
    answer();
    KEEP_FRAME();
    return NULL;
}

static void blocked_memory(void)
{
    pthread_t thread;
    pthread_attr_t attributes;
    void *stack = mmap(NULL, TRAP_STACK, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, TRAP_STACK);
    pthread_create(&thread, &attributes, trap_reader, stack);
    pthread_join(thread, NULL);
}

static void not_dumpable(void)
{
    prctl(PR_SET_DUMPABLE, 0);
    answer();
}

/* Queued signals are numbered, so the handler sees one that is lost or doubled. */
static void count_signal(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    (void)context;
    if (info->si_value.sival_int != progress++)
        _exit(3);
}

static void *send_signals(void *receiver)
{
    for (int sent = 0; forever; sent++) {
        while (sent - progress > 16)
            continue;
        require(pthread_sigqueue(*(pthread_t *)receiver, SIGRTMIN, (union sigval){sent}) == 0,
                "send");
    }
    return NULL;
}

static void signals(void)
{
    static pthread_t receiver;
    sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = count_signal, .sa_flags = SA_SIGINFO},
              NULL);
    receiver = start_thread_on(idle, NULL);
    start_crowd();
    start_thread_on(send_signals, &receiver);
    answer();
}

/* NOLINTNEXTLINE(misc-no-recursion) */
FRAME static void descend(int depth)
{
    if (depth)
        descend(depth - 1);
    else
        answer();
    KEEP_FRAME();
}

static void deep_stack(void)
{
    descend(1100000);
}

SCENES({"deep-stack", deep_stack}, {"crowd", crowd}, {"vfork", vfork_parent}, {"churn", churn},
       {"relay", relay}, {"turns", turns}, {"exec", exec_loop}, {"act-when-traced", when_traced},
       {"main-exits", main_exits}, {"reload", reload}, {"reload-for-another", reload_for_another},
       {"blocked-memory", blocked_memory}, {"not-dumpable", not_dumpable}, {"signals", signals},
       {"yielding", yielding})
