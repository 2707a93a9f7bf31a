/* Waits whose memory looks like a lock of another kind. Each thread has the name of its function.
 */
#include <linux/futex.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct {
    long before;
    pthread_rwlock_t lock;
} table = {.lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};

/* It waits for work on a futex of its own, in a record that is laid out like a FILE's lock. */
static void *worker(void *owner)
{
    struct {
        int state, count;
        void *owner;
    } record = {.state = 2, .owner = owner};
    syscall(SYS_futex, &record.state, FUTEX_WAIT_PRIVATE, record.state, NULL);
    return NULL;
}

static void *writer(void *unused)
{
    pthread_rwlock_wrlock(&table.lock);
    return unused;
}

/* It yields to the writer, and so sleeps where a reader of glibc 2.17 would 8 bytes further on. */
static void *reader(void *unused)
{
    pthread_rwlock_rdlock(&table.lock);
    return unused;
}

static void start(const char *name, void *(*function)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, function, (void *)pthread_self());
    pthread_setname_np(thread, name);
}

int main(void)
{
    start("worker", worker);
    pthread_rwlock_rdlock(&table.lock);
    start("writer", writer);
    while (pthread_rwlock_tryrdlock(&table.lock) == 0)
        pthread_rwlock_unlock(&table.lock);
    start("reader", reader);
    puts("ready");
    fflush(stdout);
    pause();
}
