/* Timers on a thread's CPU time, and the samples that they take.
 *
 * A timer is periodic and is disabled by hand. PERF_EVENT_IOC_REFRESH would make it fire only once,
 * but on some releases of Linux 6.16 and 6.17 that request on a timer hangs the whole machine. */
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "perf_event.h"

/* In a virtual machine an interrupt can take tens of microseconds, so a shorter period would leave
 * the thread no time to run. */
#define PERIOD (50 * MICROSECOND)
/* A whole sample must be smaller than 64 KiB. The buffer has room for one, and for some records of
 * new mappings. */
#define STACK_BYTES ((size_t)60 << 10)
#define STACK_BUFFER_BYTES ((size_t)64 << 10)
/* With less room than this in the buffer, the record of a new mapping may have been dropped. */
#define MMAP_RECORD_ROOM 1024

/* An open timer takes a descriptor and some locked memory, and opening one takes as long as a stop.
 * So up to this many stay open between uses. */
#define MAX_IDLE_TIMERS 32

static int open_timers;

bool perf_timer_open(struct perf_timer *timer, enum perf_timer_kind kind, pid_t tid)
{
    if (timer->ring)
        return true;
    struct perf_event_attr event = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = PERIOD,
        .sample_type = PERF_SAMPLE_REGS_USER,
        .sample_regs_user = arch_perf_register_mask,
        .exclude_kernel = kind == PERF_TIMER_USER_MODE || perf_access() != PERF_ACCESS_KERNEL,
    };
    size_t page = (size_t)getpagesize(), buffer_size = page;
    if (kind == PERF_TIMER_STACK) {
        event.sample_type |= PERF_SAMPLE_STACK_USER;
        event.sample_stack_user = STACK_BYTES;
        event.mmap = event.mmap_data = true;
        buffer_size = max_u64(STACK_BUFFER_BYTES, page);
    }
    int fd = perf_event_open_disabled(&event, tid);
    if (fd < 0)
        return false;
    void *ring = mmap(NULL, page + buffer_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (ring == MAP_FAILED) {
        fd_close(&fd);
        return false;
    }
    *timer =
        (struct perf_timer){.ring = ring, .ring_size = page + buffer_size, .fd = fd, .kind = kind};
    open_timers++;
    return true;
}

static uint64_t head_of(const struct perf_timer *timer)
{
    const struct perf_event_mmap_page *control = timer->ring;
    return __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE);
}

bool perf_timer_start(struct perf_timer *timer, pid_t tid, int signal)
{
    struct perf_event_mmap_page *control = timer->ring;
    bool was_started = timer->started;
    timer->started = true;
    if (!perf_send_signal(timer->fd, signal ? tid : (pid_t)syscall(SYS_gettid), signal ?: SIGCHLD))
        return false;
    __atomic_store_n(&control->data_tail, head_of(timer), __ATOMIC_RELEASE);
    return was_started || ioctl(timer->fd, PERF_EVENT_IOC_ENABLE, 0) == 0;
}

void perf_timer_stop(struct perf_timer *timer)
{
    if (timer->started)
        ioctl(timer->fd, PERF_EVENT_IOC_DISABLE, 0);
    timer->started = false;
}

void perf_timer_close(struct perf_timer *timer)
{
    if (!timer->ring)
        return;
    perf_timer_stop(timer);
    munmap(timer->ring, timer->ring_size);
    close(timer->fd);
    *timer = (struct perf_timer){0};
    open_timers--;
}

void perf_timer_put_aside(struct perf_timer *timer)
{
    if (open_timers > MAX_IDLE_TIMERS)
        perf_timer_close(timer);
    perf_timer_stop(timer);
}

/* Copies from the ring buffer, in which a record can wrap around. */
static void copy_from_ring(const struct perf_timer *timer, uint64_t position, void *to, size_t size)
{
    size_t page = (size_t)getpagesize();
    const uint8_t *buffer = (const uint8_t *)timer->ring + page;
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)to)[i] = buffer[(position + i) & (timer->ring_size - page - 1)];
}

static uint64_t tail_of(const struct perf_timer *timer)
{
    return ((const struct perf_event_mmap_page *)timer->ring)->data_tail;
}

/* Advances `*position` to a record of that type, past any others. */
static bool find_record(const struct perf_timer *timer, uint32_t type, uint64_t *position,
                        struct perf_event_header *header)
{
    for (uint64_t head = head_of(timer); *position < head; *position += header->size) {
        copy_from_ring(timer, *position, header, sizeof(*header));
        if (header->type == type)
            return true;
    }
    return false;
}

bool perf_timer_fired(const struct perf_timer *timer)
{
    uint64_t position = tail_of(timer);
    struct perf_event_header header;
    return find_record(timer, PERF_RECORD_SAMPLE, &position, &header);
}

bool perf_timer_saw_mapping(const struct perf_timer *timer, remote_addr address)
{
    uint64_t position = tail_of(timer);
    size_t room = timer->ring_size - (size_t)getpagesize() - (head_of(timer) - position);
    struct {
        struct perf_event_header header;
        uint32_t pid, tid;
        uint64_t start, size;
    } record;
    for (; find_record(timer, PERF_RECORD_MMAP, &position, &record.header);
         position += record.header.size) {
        copy_from_ring(timer, position, &record, sizeof(record));
        if (address - record.start < record.size)
            return true;
    }
    return room < MMAP_RECORD_ROOM;
}

bool perf_timer_saw_progress(const struct perf_timer *timer)
{
    uint64_t position = tail_of(timer), first[2 + MAX_REGISTERS], later[COUNT_OF(first)];
    struct perf_event_header header;
    for (int count = 0; find_record(timer, PERF_RECORD_SAMPLE, &position, &header);
         position += header.size) {
        size_t size = min_u64(header.size, sizeof(first));
        copy_from_ring(timer, position, count++ ? later : first, size);
        if (count > 1 && memcmp(first, later, size) != 0)
            return true;
    }
    return false;
}

/* Returns the stack that follows the registers: its size, its bytes, and how many of them could be
 * read. The buffer of such a timer holds one sample, which starts at its beginning. */
static struct region read_stack(const struct perf_timer *timer, uint64_t position, remote_addr sp)
{
    const uint8_t *buffer = (const uint8_t *)timer->ring + getpagesize();
    struct reader record = reader_of(buffer, head_of(timer));
    uint64_t size = reader_uint_at(&record, position, sizeof(size));
    const uint8_t *bytes = buffer + record.at;
    uint64_t valid = size ? reader_uint_at(&record, record.at + size, sizeof(size)) : 0;
    return (struct region){.start = sp, .size = min_u64(valid, size), .bytes = bytes};
}

struct perf_sample perf_timer_sample(const struct perf_timer *timer)
{
    uint64_t position = tail_of(timer), words[1 + MAX_REGISTERS];
    struct perf_event_header header;
    if (!find_record(timer, PERF_RECORD_SAMPLE, &position, &header))
        return (struct perf_sample){0};
    position += sizeof(header);
    copy_from_ring(timer, position, words, sizeof(words));
    struct reader values = reader_of(words, sizeof(words));
    if (reader_uint(&values, sizeof(uint64_t)) != PERF_SAMPLE_REGS_ABI_64)
        return (struct perf_sample){0};
    struct perf_sample sample = arch_decode_perf_registers(
        &values, (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL);
    if (timer->kind == PERF_TIMER_STACK)
        sample.stack = read_stack(timer, position + values.at, sample.registers.value[arch.sp]);
    return sample;
}

int64_t perf_timer_cpu_time(const struct perf_timer *timer)
{
    int64_t elapsed;
    return read(timer->fd, &elapsed, sizeof(elapsed)) == sizeof(elapsed) ? elapsed : 0;
}
