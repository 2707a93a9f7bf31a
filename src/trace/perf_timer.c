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

/* The buffer of a stream has room for at least so many samples. */
#define STREAM_SAMPLES 6
/* An open timer takes a descriptor and some locked memory, and opening one takes as long as a stop.
 * So up to this many stay open between uses. */
#define MAX_IDLE_TIMERS 32

static int open_timers;

static struct perf_event_attr describe_timer(enum perf_timer_kind kind, int64_t period,
                                             size_t stack_bytes)
{
    return (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = (uint64_t)period,
        .sample_type = PERF_SAMPLE_REGS_USER | (stack_bytes ? PERF_SAMPLE_STACK_USER : 0),
        .sample_regs_user = arch.perf_registers,
        .sample_stack_user = (uint32_t)stack_bytes,
        .mmap = stack_bytes > 0,
        .mmap_data = kind == PERF_TIMER_STACK,
        .exclude_kernel = kind == PERF_TIMER_USER_MODE || perf_access() != PERF_ACCESS_KERNEL,
    };
}

static bool open_timer(struct perf_timer *timer, enum perf_timer_kind kind, pid_t tid,
                       struct perf_event_attr *event, size_t buffer_size)
{
    size_t page = (size_t)getpagesize(), ring_size = page + max_u64(buffer_size, page);
    int fd = perf_event_open_disabled(event, tid);
    if (fd < 0)
        return false;
    void *ring = mmap(NULL, ring_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (ring == MAP_FAILED) {
        fd_close(&fd);
        return false;
    }
    *timer = (struct perf_timer){.ring = ring,
                                 .ring_size = ring_size,
                                 .fd = fd,
                                 .kind = kind,
                                 .stack_bytes = event->sample_stack_user};
    open_timers += kind != PERF_TIMER_STREAM;
    return true;
}

bool perf_timer_open(struct perf_timer *timer, enum perf_timer_kind kind, pid_t tid)
{
    if (timer->ring)
        return true;
    bool has_stack = kind == PERF_TIMER_STACK;
    struct perf_event_attr event = describe_timer(kind, PERIOD, has_stack ? STACK_BYTES : 0);
    return open_timer(timer, kind, tid, &event, has_stack ? STACK_BUFFER_BYTES : 0);
}

bool perf_timer_start_stream(struct perf_timer *timer, pid_t tid, int64_t period,
                             size_t stack_bytes)
{
    if (stack_bytes > STACK_BYTES)
        return false;
    size_t buffer_size = STACK_BUFFER_BYTES;
    while (buffer_size < STREAM_SAMPLES * (stack_bytes + MMAP_RECORD_ROOM))
        buffer_size *= 2;
    struct perf_event_attr event =
        describe_timer(PERF_TIMER_STREAM, period, stack_bytes & ~(sizeof(uint64_t) - 1));
    /* Nobody polls the buffer, and each attempt to wake a reader costs the thread an interrupt. */
    event.watermark = true;
    event.wakeup_watermark = (uint32_t)buffer_size;
    if (!open_timer(timer, PERF_TIMER_STREAM, tid, &event, buffer_size))
        return false;
    timer->started = ioctl(timer->fd, PERF_EVENT_IOC_ENABLE, 0) == 0;
    if (!timer->started)
        perf_timer_close(timer);
    return timer->started;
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
    open_timers -= timer->kind != PERF_TIMER_STREAM;
    *timer = (struct perf_timer){0};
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
    size_t capacity = timer->ring_size - page, at = position & (capacity - 1);
    size_t first = min_u64(size, capacity - at);
    memcpy(mempcpy(to, buffer + at, first), buffer, size - first);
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

/* Decodes the registers of the sample at `*position`, and advances that past them. */
static struct perf_sample read_registers(const struct perf_timer *timer, uint64_t *position)
{
    struct {
        struct perf_event_header header;
        uint64_t words[1 + MAX_REGISTERS];
    } record;
    copy_from_ring(timer, *position, &record, sizeof(record));
    struct reader values = reader_of(record.words, sizeof(record.words));
    if (reader_uint(&values, sizeof(uint64_t)) != PERF_SAMPLE_REGS_ABI_64)
        return (struct perf_sample){0};
    struct perf_sample sample = {.registers = arch_decode_perf_registers(&values)};
    sample.in_syscall =
        (record.header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL &&
        arch_entered_by_syscall(&sample.registers);
    *position += sizeof(record.header) + values.at;
    return sample;
}

struct perf_sample perf_timer_sample(const struct perf_timer *timer)
{
    uint64_t position = tail_of(timer);
    struct perf_event_header header;
    if (!find_record(timer, PERF_RECORD_SAMPLE, &position, &header))
        return (struct perf_sample){0};
    struct perf_sample sample = read_registers(timer, &position);
    if (timer->kind == PERF_TIMER_STACK && sample.registers.known)
        sample.stack = read_stack(timer, position, sample.registers.value[arch.sp]);
    return sample;
}

bool perf_timer_has_new_sample(const struct perf_timer *timer)
{
    return head_of(timer) != timer->seen;
}

/* Like read_stack, for a sample that can wrap around. */
static struct region copy_stack(const struct perf_timer *timer, uint64_t position, remote_addr sp,
                                struct arena *arena)
{
    uint64_t size, valid;
    copy_from_ring(timer, position, &size, sizeof(size));
    copy_from_ring(timer, position + sizeof(size) + size, &valid, sizeof(valid));
    size = min_u64(min_u64(size, valid), timer->stack_bytes);
    uint8_t *bytes = arena_reserve(arena, size);
    copy_from_ring(timer, position + sizeof(size), bytes, size);
    return (struct region){.start = sp, .size = size, .bytes = bytes};
}

struct perf_sample perf_timer_latest_sample(struct perf_timer *timer, struct arena *arena)
{
    struct perf_event_mmap_page *control = timer->ring;
    uint64_t head = timer->seen = head_of(timer), latest = head;
    size_t room = timer->ring_size - (size_t)getpagesize() - (head - tail_of(timer));
    bool is_doubtful = room < timer->stack_bytes + MMAP_RECORD_ROOM;
    struct perf_event_header header;
    for (uint64_t position = tail_of(timer); position < head; position += header.size) {
        copy_from_ring(timer, position, &header, sizeof(header));
        if (header.type == PERF_RECORD_SAMPLE)
            latest = position;
        else if (header.type == PERF_RECORD_MMAP)
            is_doubtful = true;
    }
    /* The latest sample stays in the buffer, as it also serves the next tick if that comes first.
     */
    __atomic_store_n(&control->data_tail, is_doubtful ? head : latest, __ATOMIC_RELEASE);
    if (is_doubtful || latest == head)
        return (struct perf_sample){0};
    struct perf_sample sample = read_registers(timer, &latest);
    if (sample.registers.known)
        sample.stack = copy_stack(timer, latest, sample.registers.value[arch.sp], arena);
    return sample;
}

int64_t perf_timer_cpu_time(const struct perf_timer *timer)
{
    int64_t elapsed;
    return read(timer->fd, &elapsed, sizeof(elapsed)) == sizeof(elapsed) ? elapsed : 0;
}
