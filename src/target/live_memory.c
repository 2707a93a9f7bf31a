/* Reads the memory of a live process, which stops no thread. It uses process_vm_readv, or else
 * /proc/PID/mem: gVisor and some seccomp filters refuse that call, and Yama refuses it to a tracer
 * that is no ancestor of the process. */
#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "backend.h"
#include "lwpstack/base_ancestor.h"
#include "lwpstack/base_watchdog.h"
#include "lwpstack/target_elf.h"

#define MAX_BATCH 256

struct memory_file {
    pid_t tid;
    int fd, cause; /* `cause` is the errno of a failure */
};

static void open_memory_file(void *context)
{
    struct memory_file *file = context;
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/mem", file->tid);
    file->fd = BLOCKING(open(path, O_RDONLY | O_CLOEXEC));
    file->cause = errno;
}

static bool may_try_readv(void)
{
    static bool known, fatal;
    fatal = known ? fatal : seccomp_call_is_fatal(SYS_process_vm_readv);
    known = true;
    return !fatal;
}

bool live_open_memory(struct target *target, remote_addr address)
{
    remote_addr word;
    if (may_try_readv()) {
        if (target_read(target, address, &word, sizeof(word)))
            return true;
        if (errno == ESRCH || errno == EFAULT)
            return false;
    }
    struct memory_file file = {.tid = target->live_tid};
    open_memory_file(&file);
    target->needs_ancestor = file.fd < 0 && file.cause == EACCES && ancestor_pid();
    if (target->needs_ancestor)
        ancestor_read(open_memory_file, &file, sizeof(file));
    target->memory_fd = file.fd;
    errno = file.cause;
    return file.fd >= 0;
}

/* Unlike process_vm_readv, the file gives access to a device's registers, which a read can change.
 */
static bool is_device_memory(const struct mapping *mapping)
{
    static const char *const plain_memory[] = {"/dev/shm/", "/dev/zero", "/dev/hugepages/"};
    static const char *const devices[] = {"/dev/", "/sys/", "anon_inode:"};
    return mapping && text_starts_with_any(mapping->path, devices, COUNT_OF(devices)) &&
           !text_starts_with_any(mapping->path, plain_memory, COUNT_OF(plain_memory));
}

/* The file belongs to the exec image, and reads as empty once that has gone. */
static size_t read_memory_file(struct target *target, remote_addr from, void *to, size_t size)
{
    remote_addr end = from;
    for (const struct mapping *mapping;
         end - from < size && !is_device_memory(mapping = target_mapping_at(target, end));)
        end = mapping ? mapping->end : page_start(end, MIN_PAGE_BYTES) + MIN_PAGE_BYTES;
    size = min_u64(size, end - from);
    ssize_t count = size ? BLOCKING(pread(target->memory_fd, to, size, (off_t)from)) : 0;
    errno = EFAULT;
    return count > 0 ? (size_t)count : 0;
}

/* Leaves errno set to the reason for a short read. If the thread that is read through has exited
 * (ESRCH), the read is tried again through another thread. */
size_t live_read_some(struct target *target, remote_addr from, void *to, size_t size)
{
    if (target->memory_fd >= 0)
        return read_memory_file(target, from, to, size);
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
        size_t batch = min_u64((size_t)(end - next), target->memory_fd >= 0 ? 1 : MAX_BATCH);
        for (size_t i = 0; i < batch; i++) {
            local[i] = (struct iovec){next[i].to, next[i].size};
            remote[i] = (struct iovec){(void *)(uintptr_t)next[i].from, next[i].size};
        }
        ssize_t result =
            target->memory_fd >= 0
                ? -1
                : BLOCKING(process_vm_readv(target->live_tid, local, batch, remote, batch, 0));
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
