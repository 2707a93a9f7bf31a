/* A FUSE file system that answers slowly, as an object store does. If the kernel says that the
 * caller was interrupted, the request fails with EINTR.
 *
 * Usage: slow_fs FOLDER DELAY_IN_MICROSECONDS
 *
 * It has one file, "file", which reads as zeros and discards what is written. Nothing is cached.
 * The mount is in a namespace of its own, so it ends with this process. For each line of input, the
 * program prints how many requests it has delayed, and how many of those were interrupted. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sched.h>
#include <stdint.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>

#include "scene.h"

#define FILE_NODE 2
#define FILE_SIZE (1 << 30)
#define MAX_DATA (128 << 10)
#define MAX_DELAYED 64
#define SECOND 1000000000LL

struct request {
    struct fuse_in_header header;
    union {
        char name[256];
        struct fuse_read_in read;
        struct fuse_write_in write;
        struct fuse_interrupt_in interrupt;
    };
};

/* The requests that wait for their answer, oldest first. */
static struct {
    struct request request;
    int64_t due;
} delayed[MAX_DELAYED];
static int delayed_count, device;
static long total_delayed, total_interrupted;

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static void reply(const struct request *request, int error, const void *body, size_t size)
{
    struct fuse_out_header header = {(uint32_t)(sizeof(header) + size), -error,
                                     request->header.unique};
    struct iovec parts[] = {{&header, sizeof(header)}, {(void *)body, size}};
    /* The kernel has forgotten the request of a caller that was killed. */
    require(writev(device, parts, 2) > 0 || errno == ENOENT, "reply");
}

#define REPLY_WITH(request, type, ...) reply(request, 0, &(type){__VA_ARGS__}, sizeof(type))

static struct fuse_attr attributes_of(uint64_t node)
{
    if (node == FILE_NODE)
        return (struct fuse_attr){
            .ino = node, .size = FILE_SIZE, .mode = S_IFREG | 0666, .nlink = 1};
    return (struct fuse_attr){.ino = node, .mode = S_IFDIR | 0755, .nlink = 2};
}

static void answer(const struct request *request)
{
    static char zeros[MAX_DATA];
    switch (request->header.opcode) {
    case FUSE_INIT:
        REPLY_WITH(request, struct fuse_init_out, .major = FUSE_KERNEL_VERSION,
                   .minor = FUSE_KERNEL_MINOR_VERSION, .max_write = MAX_DATA);
        break;
    case FUSE_LOOKUP:
        if (strcmp(request->name, "file") == 0)
            REPLY_WITH(request, struct fuse_entry_out, .nodeid = FILE_NODE,
                       .attr = attributes_of(FILE_NODE));
        else
            reply(request, ENOENT, NULL, 0);
        break;
    case FUSE_GETATTR:
        REPLY_WITH(request, struct fuse_attr_out, .attr = attributes_of(request->header.nodeid));
        break;
    case FUSE_OPEN:
        REPLY_WITH(request, struct fuse_open_out, .open_flags = FOPEN_DIRECT_IO);
        break;
    case FUSE_READ:
        reply(request, 0, zeros, request->read.size);
        break;
    case FUSE_WRITE:
        REPLY_WITH(request, struct fuse_write_out, .size = request->write.size);
        break;
    case FUSE_FLUSH:
    case FUSE_RELEASE:
        reply(request, 0, NULL, 0);
        break;
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET:
        break;
    default:
        reply(request, ENOSYS, NULL, 0);
    }
}

static void remove_delayed(int index)
{
    delayed_count--;
    memmove(delayed + index, delayed + index + 1,
            (size_t)(delayed_count - index) * sizeof(*delayed));
}

static void interrupt(uint64_t unique)
{
    for (int i = 0; i < delayed_count; i++) {
        if (delayed[i].request.header.unique == unique) {
            reply(&delayed[i].request, EINTR, NULL, 0);
            remove_delayed(i);
            total_interrupted++;
            return;
        }
    }
}

static void take_request(int64_t delay)
{
    static union {
        struct request request;
        char bytes[2 * MAX_DATA];
    } input;
    if (read(device, &input, sizeof(input)) < 0) {
        require(errno == EAGAIN || errno == ENOENT, "read a request");
        return;
    }
    switch (input.request.header.opcode) {
    case FUSE_INTERRUPT:
        interrupt(input.request.interrupt.unique);
        break;
    case FUSE_LOOKUP:
    case FUSE_GETATTR:
    case FUSE_OPEN:
    case FUSE_READ:
    case FUSE_WRITE:
    case FUSE_FLUSH:
        require(delayed_count < MAX_DELAYED, "too many requests");
        delayed[delayed_count].request = input.request;
        delayed[delayed_count++].due = now() + delay;
        total_delayed++;
        break;
    default:
        answer(&input.request);
    }
}

static int mount_privately(const char *folder)
{
    char options[128];
    device = open("/dev/fuse", O_RDWR | O_NONBLOCK);
    snprintf(options, sizeof(options),
             "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other,max_read=%d", device, MAX_DATA);
    return device >= 0 && unshare(CLONE_NEWNS) == 0 &&
           mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
           mount("slow_fs", folder, "fuse", MS_NOSUID | MS_NODEV, options) == 0;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    if (!mount_privately(argv[1])) {
        say(strerror(errno));
        return 1;
    }
    say("ready");
    for (int64_t delay = atoll(argv[2]) * 1000;;) {
        int64_t left = delayed_count ? delayed[0].due - now() : SECOND;
        if (left <= 0) {
            answer(&delayed[0].request);
            remove_delayed(0);
            continue;
        }
        struct pollfd inputs[] = {{device, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
        ppoll(inputs, 2, &(struct timespec){left / SECOND, left % SECOND}, NULL);
        if (inputs[0].revents)
            take_request(delay);
        if (inputs[1].revents && !await_line())
            return 0;
        if (inputs[1].revents)
            dprintf(STDOUT_FILENO, "%ld %ld\n", total_delayed, total_interrupted);
    }
}
