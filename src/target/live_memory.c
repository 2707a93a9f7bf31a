/* Reads the memory of a live process with process_vm_readv, which stops no thread. */
#include <errno.h>
#include <sys/uio.h>

#include "backend.h"
#include "lwpstack/base_watchdog.h"

#define MAX_BATCH 256

/* Leaves errno set to the reason for a short read. If the thread that is read through has exited
 * (ESRCH), the read is tried again through another thread. */
size_t live_read_some(struct target *target, remote_addr from, void *to, size_t size)
{
    struct iovec local = {to, size}, remote = {(void *)(uintptr_t)from, size};
    for (int attempt = 0; attempt < 8; attempt++) {
        ssize_t count = BLOCKING(process_vm_readv(target->live_tid, &local, 1, &remote, 1, 0));
        if (count >= 0) {
            errno = EFAULT;
            return (size_t)count;
        }
        if (errno != ESRCH)
            return 0;
        if (!live_find_thread(target))
            break;
    }
    errno = ESRCH;
    return 0;
}

void live_read_many(struct target *target, struct remote_read *reads, size_t count)
{
    struct iovec local[MAX_BATCH], remote[MAX_BATCH];
    for (struct remote_read *next = reads, *end = reads + count; next < end;) {
        size_t batch = min_u64((size_t)(end - next), MAX_BATCH);
        for (size_t i = 0; i < batch; i++) {
            local[i] = (struct iovec){next[i].to, next[i].size};
            remote[i] = (struct iovec){(void *)(uintptr_t)next[i].from, next[i].size};
        }
        ssize_t result =
            BLOCKING(process_vm_readv(target->live_tid, local, batch, remote, batch, 0));
        for (size_t left = result < 0 ? 0 : (size_t)result; batch && left >= next->size; batch--) {
            left -= next->size;
            next->done = true;
            next++;
        }
        /* The kernel stops at the first read that fails. Retry that one alone, then go on. */
        if (batch) {
            next->done = target_read(target, next->from, next->to, next->size);
            next++;
        }
    }
}
