/* The large transfers of the soak test's job. One thread sends blocks through a pipe, a Unix socket
 * and a TCP connection, and reads blocks from the kernel. Another receives and checks every byte.
 * Neither takes a signal, so without a tracer each of their calls moves its whole block. */
#ifndef SOAK_TRANSFERS_H
#define SOAK_TRANSFERS_H

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "scene.h"

#define BLOCK_BYTES ((size_t)192 << 10)
#define BLOCK_WORDS (BLOCK_BYTES / sizeof(uint64_t))
/* A block is larger than its channel's buffers, so the sender has to wait in mid-transfer. */
#define SOCKET_BUFFER_BYTES (32 << 10)

enum {
    PIPE,
    UNIX_SOCKET,
    TCP_SOCKET,
    CHANNELS
};
enum {
    READ_END,
    WRITE_END
};

static int channels[CHANNELS][2], urandom, zero;
/* A cut is counted before its block is. */
static atomic_long blocks_sent, blocks_received, transfers, cuts;

static void connect_over_tcp(int ends[2])
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ends[WRITE_END] = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 1) == 0 &&
                getsockname(listener, (struct sockaddr *)&address, &size) == 0 &&
                connect(ends[WRITE_END], (struct sockaddr *)&address, size) == 0,
            "connect");
    ends[READ_END] = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    setsockopt(ends[WRITE_END], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    close(listener);
}

static void open_channels(void)
{
    require(pipe2(channels[PIPE], O_CLOEXEC) == 0, "pipe");
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channels[UNIX_SOCKET]) == 0,
            "socketpair");
    connect_over_tcp(channels[TCP_SOCKET]);
    setsockopt(channels[UNIX_SOCKET][WRITE_END], SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BUFFER_BYTES},
               sizeof(int));
    urandom = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
    zero = open("/dev/zero", O_RDONLY | O_CLOEXEC);
}

static ssize_t receive_all(int descriptor, void *bytes, size_t size)
{
    return recv(descriptor, bytes, size, MSG_WAITALL);
}

/* A read of a pipe returns what is there, so here only a failed read is a cut. */
static ssize_t read_all(int descriptor, void *bytes, size_t size)
{
    size_t done = 0;
    for (ssize_t result; done < size; done += (size_t)result) {
        result = read(descriptor, (char *)bytes + done, size - done);
        if (result <= 0)
            return done ? (ssize_t)done : result;
    }
    return (ssize_t)done;
}

static ssize_t write_once(int descriptor, void *bytes, size_t size)
{
    return write(descriptor, bytes, size);
}

static ssize_t get_random(int unused, void *bytes, size_t size)
{
    (void)unused;
    return getrandom(bytes, size, 0);
}

/* Moves one block. If the call is cut short, this counts the cut and moves the rest. */
static void transfer(ssize_t (*call)(int, void *, size_t), int descriptor, void *block)
{
    for (size_t done = 0; done < BLOCK_BYTES;) {
        ssize_t result = call(descriptor, (char *)block + done, BLOCK_BYTES - done);
        require(result > 0 || (result < 0 && errno == EINTR), "a transfer failed");
        done += result > 0 ? (size_t)result : 0;
        cuts += done < BLOCK_BYTES;
    }
    transfers++;
}

/* Each word of a channel is its own number, so a lost or repeated byte is noticed. */
static void send_blocks(void)
{
    static uint64_t block[BLOCK_WORDS];
    for (size_t i = 0, first = (size_t)blocks_sent * BLOCK_WORDS; i < BLOCK_WORDS; i++)
        block[i] = first + i;
    for (int channel = 0; channel < CHANNELS; channel++)
        transfer(write_once, channels[channel][WRITE_END], block);
    transfer(read, urandom, block);
    transfer(get_random, -1, block);
    transfer(read, zero, block);
    for (size_t i = 0; i < BLOCK_WORDS; i++)
        require(block[i] == 0, "/dev/zero left a byte unwritten");
    blocks_sent++;
}

static void receive_blocks(void)
{
    static uint64_t block[BLOCK_WORDS];
    for (int channel = 0; channel < CHANNELS; channel++) {
        memset(block, 0xff, sizeof(block));
        transfer(channel == PIPE ? read_all : receive_all, channels[channel][READ_END], block);
        for (size_t i = 0, first = (size_t)blocks_received * BLOCK_WORDS; i < BLOCK_WORDS; i++)
            require(block[i] == first + i, "a wrong byte was received");
    }
    blocks_received++;
}

#endif
