/* A FUSE server that stops answering: hung_fs SOURCE MOUNT_POINT. It serves the files of the flat
 * folder SOURCE, read-only. It must run as root, in a mount namespace of its own.
 *
 * After the line of input "open", "read" or "flush", it takes each request of that kind and answers
 * none. No signal ends the caller's wait for an open or a flush then. After the line "everything",
 * it takes no more requests, and SIGKILL ends the wait, as on NFS. It says "ignored" at the first
 * request that it leaves unanswered. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "scene.h"

#define MAX_FILES 16
#define FIRST_FILE (FUSE_ROOT_ID + 1)

static int device, folder;
static char names[MAX_FILES][256], ignored_kind[16];
static int has_ignored;
static char request[1 << 20], data[1 << 20];
static const struct fuse_in_header *const header = (const struct fuse_in_header *)request;
static const void *const body = request + sizeof(struct fuse_in_header);

static void reply(int error, const void *bytes, size_t size)
{
    struct fuse_out_header out = {sizeof(out) + size, -error, header->unique};
    writev(device, (struct iovec[]){{&out, sizeof(out)}, {(void *)bytes, size}}, 2);
}

static const char *name_of(uint64_t node)
{
    return node == FUSE_ROOT_ID ? "." : names[node - FIRST_FILE];
}

static uint64_t node_of(const char *name)
{
    int i = 0;
    while (*names[i] && strcmp(names[i], name) != 0)
        require(++i < MAX_FILES, "too many files");
    snprintf(names[i], sizeof(names[i]), "%s", name);
    return FIRST_FILE + i;
}

static struct fuse_attr attributes_of(uint64_t node)
{
    struct stat file;
    require(fstatat(folder, name_of(node), &file, 0) == 0, "stat");
    return (struct fuse_attr){.ino = node, .size = file.st_size, .mode = file.st_mode, .nlink = 1};
}

static int is_ignored(const char *kind)
{
    if (strcmp(kind, ignored_kind) != 0)
        return 0;
    if (!has_ignored++)
        say("ignored");
    return 1;
}

static void look_up(const char *name)
{
    if (faccessat(folder, name, F_OK, 0) != 0) {
        reply(ENOENT, NULL, 0);
        return;
    }
    struct fuse_entry_out entry = {.nodeid = node_of(name), .attr = attributes_of(node_of(name))};
    reply(0, &entry, sizeof(entry));
}

static void read_file(const struct fuse_read_in *range)
{
    int fd = openat(folder, name_of(header->nodeid), O_RDONLY);
    ssize_t count = pread(fd, data, range->size, (off_t)range->offset);
    require(count >= 0, "read");
    close(fd);
    reply(0, data, count);
}

static void answer_request(void)
{
    switch (header->opcode) {
    case FUSE_INIT:
        reply(0,
              &(struct fuse_init_out){.major = FUSE_KERNEL_VERSION,
                                      .minor = FUSE_KERNEL_MINOR_VERSION,
                                      .max_readahead = 1 << 17,
                                      .flags = FUSE_ASYNC_READ,
                                      .max_write = 4096},
              sizeof(struct fuse_init_out));
        break;
    case FUSE_LOOKUP:
        look_up(body);
        break;
    case FUSE_GETATTR:
        reply(0, &(struct fuse_attr_out){.attr = attributes_of(header->nodeid)},
              sizeof(struct fuse_attr_out));
        break;
    case FUSE_OPEN:
        if (!is_ignored("open"))
            reply(0, &(struct fuse_open_out){.open_flags = FOPEN_KEEP_CACHE},
                  sizeof(struct fuse_open_out));
        break;
    case FUSE_READ:
        if (!is_ignored("read"))
            read_file(body);
        break;
    case FUSE_FLUSH:
        if (!is_ignored("flush"))
            reply(0, NULL, 0);
        break;
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET:
    case FUSE_INTERRUPT:
        break;
    default:
        reply(ENOSYS, NULL, 0);
    }
}

int main(int argc, char **argv)
{
    require(argc == 3, "usage");
    char options[128];
    folder = open(argv[1], O_PATH);
    device = open("/dev/fuse", O_RDWR | O_NONBLOCK);
    snprintf(options, sizeof(options), "fd=%d,rootmode=40000,user_id=0,group_id=0", device);
    int mounted = device >= 0 && mount("hung_fs", argv[2], "fuse", MS_RDONLY, options) == 0;
    say(mounted ? "ready" : "unsupported");
    while (mounted) {
        int is_deaf = has_ignored && strcmp(ignored_kind, "everything") == 0;
        struct pollfd sources[] = {{STDIN_FILENO, POLLIN, 0}, {is_deaf ? -1 : device, POLLIN, 0}};
        poll(sources, 2, -1);
        /* Requests that came before a line of input are answered before it takes effect. */
        if (sources[1].revents) {
            if (!is_ignored("everything") && read(device, request, sizeof(request)) > 0)
                answer_request();
        } else if (scanf("%15s", ignored_kind) == 1) {
            say("understood");
        } else {
            return 0;
        }
    }
}
