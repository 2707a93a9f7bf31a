/* The utilities that all other folders use: errors, arenas, lists, interning, byte parsing, text
 * and time. Nothing here knows about processes.
 *
 * Throughout lwpstack, a function that takes an arena allocates its result there, and times and
 * durations are int64_t nanoseconds, unless a comment says otherwise. */
#ifndef LWPSTACK_BASE_H
#define LWPSTACK_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* An address in the target, the process that is being read. It is never a C pointer. */
typedef uint64_t remote_addr;

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))
/* Makes a local variable a scope guard: `function` gets its address when the scope ends. */
#define CLEANUP(function) __attribute__((cleanup(function)))

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline int64_t min_i64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max_i64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* Returns -1, 0 or 1, for use in qsort's comparison functions. */
static inline int compare_u64(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

/* Errors (error.c). A function that can fail returns NULL on success, or else an error that its
 * caller must free or pass on. */

enum error_kind {
    ERROR_SYSTEM,     /* a system call failed, or no other kind fits */
    ERROR_USAGE,      /* lwpstack was invoked wrongly */
    ERROR_NO_PROCESS, /* the target does not exist, or has exited */
    ERROR_PERMISSION,
    ERROR_UNSUPPORTED, /* lwpstack cannot read this kind of target or file */
    ERROR_TIMEOUT,
    ERROR_TRACED,  /* something else is attached to the target with ptrace */
    ERROR_CHANGED, /* the target called exec while it was read */
};

struct error {
    enum error_kind kind;
    char *text;   /* "what failed: why" */
    char *remedy; /* what to do about it, or NULL */
};

struct error *error_new(enum error_kind kind, const char *format, ...) PRINTF_LIKE(2, 3)
    __attribute__((returns_nonnull));
/* Returns an ERROR_SYSTEM whose text is the formatted message, a colon, and strerror(errno). */
struct error *error_from_errno(const char *format, ...) PRINTF_LIKE(1, 2)
    __attribute__((returns_nonnull));
/* Sets or replaces the remedy, and returns `error`. */
struct error *error_set_remedy(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3)
    __attribute__((returns_nonnull));
/* Accepts NULL. */
void error_free(struct error *error);
/* Returns the kind's name in JSON, such as "no-process". */
const char *error_kind_name(enum error_kind kind);

/* Returns from the enclosing function if the expression yields an error. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        struct error *failure_ = (call);                                                           \
        if (failure_)                                                                              \
            return failure_;                                                                       \
    } while (0)

/* Memory (arena.c). Allocation never fails: when memory runs out lwpstack exits, which also resumes
 * any thread that it has stopped. */

/* Returns its argument, the result of an allocation, or exits if that is NULL. */
void *check_allocation(void *allocated) __attribute__((returns_nonnull));
/* Sets a function for check_allocation to call before it exits. It must not use the heap. */
void set_out_of_memory_hook(void (*hook)(void));
/* Returns zeroed memory, which the caller frees with free(). */
void *must_calloc(size_t size) __attribute__((returns_nonnull));

/* A bump allocator. Allocations are not freed one by one: all live until the arena is cleared. A
 * zeroed arena is empty and ready for use. */
struct arena {
    struct arena_block *blocks;
    char *next, *end; /* the free part of the current block */
};

/* Returns zeroed memory, aligned to 16 bytes. */
void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull));
/* Like arena_alloc, but does not zero the memory. For buffers that are about to be filled. */
void *arena_reserve(struct arena *arena, size_t size) __attribute__((returns_nonnull));
/* Copies exactly `length` bytes, even past a NUL, and appends a NUL. */
char *arena_strndup(struct arena *arena, const char *text, size_t length);
/* Returns NULL if `text` is NULL. */
char *arena_strdup(struct arena *arena, const char *text);
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
/* Frees all that was allocated. The arena can then be used again. */
void arena_clear(struct arena *arena);
/* Like arena_clear, but keeps one block, which saves a malloc when the arena is next used. */
void arena_reuse(struct arena *arena);
/* Returns a copy of a full array with twice the room, and updates `*capacity`. */
void *arena_grow(struct arena *arena, void *items, size_t *capacity, size_t item_size);

/* Declares a local arena that is cleared when its scope ends. */
#define SCOPED_ARENA(name) struct arena name CLEANUP(arena_clear) = {0}

/* Lists. */

/* The type of a growable array whose items are in an arena. A zeroed list is empty. */
#define LIST(type)                                                                                 \
    struct {                                                                                       \
        typeof(type) *items;                                                                       \
        size_t count, capacity;                                                                    \
    }

/* Appends a zeroed item and returns a pointer to it. Pointers to the other items become stale, as
 * the array may move. */
#define LIST_PUSH(arena, list)                                                                     \
    ({                                                                                             \
        typeof(list) list_ = (list);                                                               \
        if (list_->count == list_->capacity)                                                       \
            list_->items =                                                                         \
                arena_grow(arena, list_->items, &list_->capacity, sizeof(typeof(*list_->items)));  \
        typeof(list_->items) item_ = &list_->items[list_->count++];                                \
        __builtin_memset(item_, 0, sizeof(typeof(*item_)));                                        \
        item_;                                                                                     \
    })

/* Returns a shallow copy of a list, with no spare capacity, as the copy will not grow. */
#define LIST_COPY(arena, list)                                                                     \
    ({                                                                                             \
        typeof(list) copy_ = (list);                                                               \
        size_t size_ = copy_.count * sizeof(typeof(*copy_.items));                                 \
        copy_.items =                                                                              \
            size_ ? __builtin_memcpy(arena_reserve(arena, size_), copy_.items, size_) : NULL;      \
        copy_.capacity = copy_.count;                                                              \
        copy_;                                                                                     \
    })

#define LIST_SORT(list, compare)                                                                   \
    do {                                                                                           \
        if ((list)->count > 1)                                                                     \
            qsort((list)->items, (list)->count, sizeof(typeof(*(list)->items)), compare);          \
    } while (0)

/* Loops over a list, with `item` declared as a pointer to each item in turn. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is a name being declared. */
#define FOR_EACH(item, list)                                                                       \
    for (__auto_type item = (list)->items; (item) && (item) < (list)->items + (list)->count;       \
         (item)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Hashing (hash_index.c). */

/* Mixes a word into a running hash, and returns the new hash. */
static inline uint64_t hash_mix(uint64_t hash, uint64_t word)
{
    unsigned __int128 product = (unsigned __int128)(hash ^ word ^ UINT64_C(0x243f6a8885a308d3)) *
                                UINT64_C(0x9e3779b97f4a7c15);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t hash_bytes(const void *bytes, size_t size);

/* Finds items by their hashes; the caller owns the items and compares them. It is for tables of
 * millions, where uthash takes several cache misses for each search. A zeroed index is empty. */
struct hash_index {
    struct hash_slot *slots;
    size_t count, capacity;
};

void hash_index_add(struct hash_index *index, uint64_t hash, void *item);
/* Returns the next item with this hash, or NULL. `*probes` starts as 0. */
void *hash_index_next(const struct hash_index *index, uint64_t hash, size_t *probes);
void hash_index_clear(struct hash_index *index);

/* Loops over the items that have this hash, with `item` declared as a pointer to each in turn. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type, and `item` a name being declared. */
#define FOR_EACH_MATCH(type, item, index, hash)                                                    \
    for (size_t probes_ = 0, once_ = 1; once_; once_ = 0)                                          \
        for (type * item; (item = hash_index_next(index, hash, &probes_));)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Interning (intern.c). */

/* Stores each distinct string of bytes once, so that equal values have equal addresses. Every call
 * on one table must pass the same arena. A zeroed table is empty. */
struct intern_table {
    struct hash_index index;
};

/* Returns the table's copy of the bytes, and makes that copy if there is none yet. */
const void *intern_bytes(struct intern_table *table, struct arena *arena, const void *bytes,
                         size_t size);
/* Like intern_bytes, for a C string. Returns NULL if `text` is NULL. */
const char *intern_text(struct intern_table *table, struct arena *arena, const char *text);
bool intern_has(const struct intern_table *table, const void *bytes, size_t size);
size_t intern_count(const struct intern_table *table);
/* Frees the table's index. Call it before clearing the arena, which holds the entries. */
void intern_clear(struct intern_table *table);

/* File descriptors, signals and filters (fd_close.c, signal.c, seccomp.c). */

/* Closes `*fd` unless it is negative, and sets it to -1. Preserves errno. */
void fd_close(int *fd);

/* Raises a signal with its default action, even if it is blocked, so that it kills or stops this
 * process. The previous handler is not restored. */
void signal_raise_default(int number);

/* Returns a name such as "SIGSEGV" for a signal that dumps core, and "signal N" for any other. */
const char *signal_name(int number, struct arena *arena);

/* Whether a seccomp filter answers this system call by killing the caller, as systemd's do. */
bool seccomp_call_is_fatal(long number);

/* Archives and compressed files (packing.c). */

struct packing {
    const char *description; /* as in "compressed with zstd" */
    const char *unpack;      /* a command that, given the file, writes the contents to a pipe */
};

/* Returns how a file that begins with these bytes is packed, or NULL. 512 of them are enough. */
const struct packing *packing_of(const void *bytes, size_t size);

/* Parsing binary data (reader.c). */

/* A bounds-checked cursor over bytes that it does not own. */
struct reader {
    const uint8_t *bytes;
    size_t size;
    size_t at;   /* the offset of the next read */
    bool failed; /* a read went past the end, and returned 0 */
};

struct reader reader_of(const void *bytes, size_t size);
/* Whether bytes remain and no read has failed. */
bool reader_has_more(const struct reader *reader);
/* Reads the next little-endian integer of `width` bytes, from 1 to 8. */
uint64_t reader_uint(struct reader *reader, size_t width);
/* Like reader_uint, but reads at `offset`. The cursor moves to just after that integer. */
uint64_t reader_uint_at(struct reader *reader, size_t offset, size_t width);

/* Like reader_uint for one byte, and fast enough for a whole line table. */
static inline uint8_t reader_byte(struct reader *reader)
{
    if (reader->at < reader->size)
        return reader->bytes[reader->at++];
    reader->failed = true;
    return 0;
}

/* Reads an integer in DWARF's encoding of variable length. */
static inline uint64_t reader_leb128(struct reader *reader, bool is_signed)
{
    uint64_t value = 0, byte = 0x80;
    unsigned shift = 0;
    while (byte & 0x80) {
        byte = reader_byte(reader);
        if (shift < 64) {
            value |= (byte & 0x7f) << shift;
            shift += 7;
        }
    }
    if (is_signed && byte & 0x40 && shift < 64)
        value |= UINT64_MAX << shift;
    return value;
}

/* Text (text.c). A string from a target can hold any bytes, so it may not be valid UTF-8. */

typedef LIST(const char *) text_list;

bool text_starts_with(const char *text, const char *prefix);
/* `text` may be NULL, which starts with nothing. No prefix may be empty. */
bool text_starts_with_any(const char *text, const char *const *prefixes, size_t count);
bool text_ends_with(const char *text, const char *suffix);
/* Either argument may be NULL, which equals only NULL. */
bool text_equal(const char *a, const char *b);
/* Returns a pointer to the part of `path` after its last slash. */
const char *text_basename(const char *path);
/* Whether the path has these whole components, such as "gevent/libev", anywhere in it. A relative
 * path, as in a bundle, can begin with them. */
bool text_has_components(const char *path, const char *components);
/* Whether a host's name or address, which a port may follow, stands for the machine itself. */
bool text_is_loopback(const char *address);
/* Returns the words with a space between each two. */
const char *text_join(struct arena *arena, const text_list *words);
/* Formats bytes as lower-case hexadecimal, two digits each. */
const char *text_hex(struct arena *arena, const void *bytes, size_t size);
/* Mixes `text`, which may be NULL, into a running hash, and returns the new hash. */
uint64_t text_hash(uint64_t hash, const char *text);
/* Decodes the first character of `bytes`, which must not be empty, and returns its length. If it is
 * not valid UTF-8, returns 0 and stores the first byte in `*code_point`. */
size_t text_decode(const char *bytes, size_t size, uint32_t *code_point);
/* Rounds `length` down to a boundary between UTF-8 characters. It reads text[length]. */
size_t text_char_boundary(const char *text, size_t length);
/* Encodes a character as one to four bytes of UTF-8, with no NUL, and returns their number. */
size_t text_encode(uint32_t code_point, char *to);
/* Whether a terminal would act on this character instead of showing it. */
bool text_is_control(uint32_t code_point);
/* Writes `text` with control characters and invalid bytes escaped. Returns the number of terminal
 * columns used. */
size_t text_print(FILE *out, const char *text);
/* Returns what text_print would write, as a string. */
const char *text_printable(struct arena *arena, const char *text);
/* Returns `text` itself if it is valid UTF-8, or else a copy with each invalid byte as \xNN. */
const char *text_to_utf8(struct arena *arena, const char *text);

/* Time (clock.c), in nanoseconds. */

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

struct timespec;

/* Reads the monotonic clock. */
int64_t clock_now(void);
/* Reads the wall clock: the time since the Unix epoch. */
int64_t clock_wall(void);
struct timespec clock_timespec(int64_t time);
/* Returns early if a signal handler runs. A tracer can end here, as in BLOCKING. */
void clock_sleep(int64_t duration);
/* Formats a wall time in UTC, as in "2026-01-31T12:00:00.000Z". */
const char *clock_format(struct arena *arena, int64_t wall_time);
/* Formats a wall time for a zone that is `utc_offset` ahead of UTC, as in
 * "2026-01-31 13:00:00.000 +01:00". */
const char *clock_format_local(struct arena *arena, int64_t wall_time, int64_t utc_offset);
/* Returns how far the local time zone is ahead of UTC at present. */
int64_t clock_utc_offset(void);
/* Formats a duration, as in "250 ms", "12.5 s" or "3 h 12 min". */
const char *clock_format_duration(struct arena *arena, int64_t duration);

/* A time of day, with or without a date and a zone. */
struct time_of_day {
    int64_t time; /* since the epoch if `has_date`, else since midnight; the zone is not applied */
    bool has_date, has_zone;
    int64_t utc_offset; /* 0 unless `has_zone` */
};

/* Parses [YYYY-MM-DD ]HH:MM[:SS[.fff]][Z|+HH:MM], and also whatever clock_format and
 * clock_format_local write. Returns false if `text` is anything else. */
bool clock_parse_time_of_day(const char *text, struct time_of_day *parsed);
/* Parses "250ms", "5s", "2m", "1h" or a bare number of seconds, up to ten years. Returns false if
 * `text` is anything else. */
bool clock_parse_duration(const char *text, int64_t *duration);

#endif
