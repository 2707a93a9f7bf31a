/* Threads that wait on the C library's locks. As a program: locks SCENE. As a library, Python calls
 * its functions through ctypes. Each thread has the name of its function. */
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

pthread_mutex_t cache_mu = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t index_mu = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t *first = &cache_mu, *second = &index_mu;
static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t work_ready = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t both, never_full;
static sem_t tickets;
static pthread_t main_thread;
static struct {
    char before[256];
    pthread_mutex_t mutex;
} registry = {.mutex = PTHREAD_MUTEX_INITIALIZER};

#define START(function) start(#function, function)

static pthread_t start(const char *name, void *(*function)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, function, NULL);
    pthread_setname_np(thread, name);
    return thread;
}

static void ready(void)
{
    write(STDOUT_FILENO, "ready\n", strlen("ready\n"));
}

static struct timespec in_an_hour(void)
{
    return (struct timespec){.tv_sec = time(NULL) + 3600};
}

void lock_cache(void)
{
    pthread_mutex_lock(first);
}

void lock_index(void)
{
    pthread_mutex_lock(second);
}

void with_cache_locked(void (*callback)(void), int gate)
{
    char byte;
    lock_cache();
    ready();
    read(gate, &byte, 1);
    /* Waits until the mutex has a waiter: the main thread, which holds the GIL by then. */
    while (__atomic_load_n((int *)first, __ATOMIC_RELAXED) < 2)
        usleep(1000);
    callback();
}

static void *loader(void *unused)
{
    lock_cache();
    pthread_barrier_wait(&both);
    lock_index();
    return unused;
}

static void *saver(void *unused)
{
    lock_index();
    pthread_barrier_wait(&both);
    lock_cache();
    return unused;
}

static void *patient(void *unused)
{
    struct timespec deadline = in_an_hour();
    lock_index();
    pthread_barrier_wait(&both);
    pthread_mutex_timedlock(first, &deadline);
    return unused;
}

static void *deserter(void *unused)
{
    lock_cache();
    return unused;
}

static void *joiner(void *unused)
{
    pthread_join(main_thread, NULL);
    return unused;
}

static void *nested(void *unused)
{
    pthread_mutex_lock(&registry.mutex);
    return unused;
}

static void *reader(void *unused)
{
    pthread_rwlock_rdlock(&table_lock);
    return unused;
}

static void *writer(void *unused)
{
    pthread_rwlock_wrlock(&table_lock);
    return unused;
}

static void *idler(void *unused)
{
    pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&own);
    pthread_cond_wait(&work_ready, &own);
    return unused;
}

static void *dozer(void *unused)
{
    pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    struct timespec deadline = in_an_hour();
    pthread_mutex_lock(&own);
    pthread_cond_timedwait(&work_ready, &own, &deadline);
    return unused;
}

static void *taker(void *unused)
{
    sem_wait(&tickets);
    return unused;
}

static void *gatherer(void *unused)
{
    pthread_barrier_wait(&never_full);
    return unused;
}

static void *sleeper(void *unused)
{
    sleep(600);
    return unused;
}

static void *printer(void *unused)
{
    fputs("never\n", stderr);
    return unused;
}

static void *contender(void *unused)
{
    for (;;) {
        lock_cache();
        lock_index();
        pthread_mutex_unlock(second);
        pthread_mutex_unlock(first);
    }
    return unused;
}

static void *visitor(void *unused)
{
    lock_cache();
    usleep(100);
    pthread_mutex_unlock(first);
    return unused;
}

static void *host(void *unused)
{
    for (;;)
        pthread_join(START(visitor), NULL);
    return unused;
}

static pthread_mutex_t *make_mutex(const char *kind)
{
    pthread_mutexattr_t settings;
    pthread_mutexattr_init(&settings);
    bool shared = strcmp(kind, "shared") == 0;
    pthread_mutex_t *mutex = mmap(NULL, sizeof(pthread_mutex_t), PROT_READ | PROT_WRITE,
                                  MAP_ANONYMOUS | (shared ? MAP_SHARED : MAP_PRIVATE), -1, 0);
    pthread_mutexattr_setpshared(&settings, shared);
    if (strcmp(kind, "recursive") == 0)
        pthread_mutexattr_settype(&settings, PTHREAD_MUTEX_RECURSIVE);
    if (strcmp(kind, "robust") == 0)
        pthread_mutexattr_setrobust(&settings, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(mutex, &settings);
    return mutex;
}

static void play_all_kinds(void)
{
    pthread_barrier_init(&never_full, NULL, 2);
    pthread_rwlock_wrlock(&table_lock);
    pthread_mutex_lock(&registry.mutex);
    flockfile(stderr);
    lock_cache();
    START(deserter), START(nested), START(reader), START(writer), START(idler), START(dozer);
    START(taker), START(gatherer), START(sleeper), START(joiner), START(printer);
}

static void play_across_processes(void)
{
    if (!fork()) {
        lock_index();
        while (!__atomic_load_n((int *)first, __ATOMIC_RELAXED))
            usleep(1000);
        lock_cache();
    }
    while (!__atomic_load_n((int *)second, __ATOMIC_RELAXED))
        usleep(1000);
    lock_cache();
    ready();
    lock_index();
}

int main(int argc, char **argv)
{
    const char *scene = argv[1];
    main_thread = pthread_self();
    pthread_barrier_init(&both, NULL, 2);
    sem_init(&tickets, 0, 0);
    if (argc > 2) {
        first = make_mutex(argv[2]);
        second = make_mutex(argv[2]);
    }
    if (strcmp(scene, "kinds") == 0)
        play_all_kinds();
    if (strcmp(scene, "processes") == 0)
        play_across_processes();
    if (strcmp(scene, "opposite") == 0)
        START(loader), START(saver);
    if (strcmp(scene, "timed") == 0)
        START(loader), START(patient);
    if (strcmp(scene, "join") == 0) {
        pthread_t other = START(joiner);
        ready();
        pthread_join(other, NULL);
    }
    for (int i = 0; strcmp(scene, "contention") == 0 && i < 3; i++)
        START(contender), START(host);
    /* In the child, the thread that forked still holds the mutex under its new TID, and could
     * release it. So the mutex is not orphaned. */
    if (strcmp(scene, "held-across-fork") == 0) {
        lock_cache();
        if (fork())
            wait(NULL);
        START(deserter);
    }
    ready();
    pause();
}
