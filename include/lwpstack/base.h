/* Errors, arenas, lists, byte parsing, text and time. Nothing here knows about processes. */
#ifndef LWPSTACK_BASE_H
#define LWPSTACK_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* An address in the target. It is never a C pointer. */
typedef uint64_t remote_addr;

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))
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

/* -1, 0 or 1, as qsort wants it. */
static inline int compare_u64(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

/* Errors. A fallible function returns NULL, or an error that its caller owns. */

enum error_kind {
    ERROR_SYSTEM,
    ERROR_USAGE,
    ERROR_NO_PROCESS,
    ERROR_PERMISSION,
    ERROR_UNSUPPORTED,
    ERROR_TIMEOUT,
    ERROR_TRACED,  /* another tracer holds the target */
    ERROR_CHANGED, /* the target called exec while it was read */
};

struct error {
    enum error_kind kind;
    char *text;   /* "what failed: why" */
    char *remedy; /* what to do about it, or NULL */
};

struct error *error_new(enum error_kind kind, const char *format, ...) PRINTF_LIKE(2, 3)
    __attribute__((returns_nonnull));
/* An ERROR_SYSTEM whose reason is errno's. */
struct error *error_from_errno(const char *format, ...) PRINTF_LIKE(1, 2)
    __attribute__((returns_nonnull));
/* Sets the remedy and returns `error`. */
struct error *error_advise(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3)
    __attribute__((returns_nonnull));
void error_free(struct error *error);
const char *error_kind_name(enum error_kind kind);

#define TRY(call)                                                                                  \
    do {                                                                                           \
        struct error *failure_ = (call);                                                           \
        if (failure_)                                                                              \
            return failure_;                                                                       \
    } while (0)

/* Memory. Running out of it ends lwpstack, which also releases any held thread. */

void *must_have(void *allocated) __attribute__((returns_nonnull));
void *must_calloc(size_t size) __attribute__((returns_nonnull));

/* All that an arena hands out lives until it is cleared. A zeroed arena is empty and ready. */
struct arena {
    struct arena_block *blocks;
    char *next, *end;
};

void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull));
/* The same without zeroing, for buffers that are about to be filled. */
void *arena_reserve(struct arena *arena, size_t size) __attribute__((returns_nonnull));
char *arena_strndup(struct arena *arena, const char *text, size_t length);
/* NULL gives NULL. */
char *arena_strdup(struct arena *arena, const char *text);
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
void arena_clear(struct arena *arena);
/* The same, but it keeps some memory for the next round of use. */
void arena_reuse(struct arena *arena);
void *arena_grow(struct arena *arena, void *items, size_t *capacity, size_t item_size);

#define SCOPED_ARENA(name) struct arena name CLEANUP(arena_clear) = {0}

/* A growing array in an arena. LIST_PUSH gives a pointer to a new zeroed item, and may move the
 * others. */
#define LIST(type)                                                                                 \
    struct {                                                                                       \
        typeof(type) *items;                                                                       \
        size_t count, capacity;                                                                    \
    }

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

#define LIST_SORT(list, compare)                                                                   \
    do {                                                                                           \
        if ((list)->count > 1)                                                                     \
            qsort((list)->items, (list)->count, sizeof(typeof(*(list)->items)), compare);          \
    } while (0)

/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is a name being declared. */
#define FOR_EACH(item, list)                                                                       \
    for (__auto_type item = (list)->items; (item) && (item) < (list)->items + (list)->count;       \
         (item)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Keeps each distinct run of bytes once, in an arena that stays the same. Zeroed, it is empty. */
struct intern_table {
    struct interned_bytes *index;
};

const void *intern_bytes(struct intern_table *table, struct arena *arena, const void *bytes,
                         size_t size);
/* NULL gives NULL. */
const char *intern_text(struct intern_table *table, struct arena *arena, const char *text);
size_t intern_count(const struct intern_table *table);
/* This must come before its arena is cleared. */
void intern_clear(struct intern_table *table);

/* Closes `*fd` unless it is negative, and makes it -1. */
void fd_close(int *fd);

/* Has the signal end or stop us, even if it is blocked. Its action stays the default one. */
void signal_raise_default(int number);

/* As in: SIGSEGV. */
const char *signal_name(int number, struct arena *arena);

/* Parsing bytes. Reading past the end gives zeros and sets `failed`. */

struct reader {
    const uint8_t *bytes;
    size_t size, at;
    bool failed;
};

struct reader reader_of(const void *bytes, size_t size);
bool reader_has_more(const struct reader *reader);
/* The next little-endian integer of `width` bytes, from 1 to 8. */
uint64_t reader_uint(struct reader *reader, size_t width);
/* The same at an offset from the start. */
uint64_t reader_uint_at(struct reader *reader, size_t offset, size_t width);

/* Text. What comes from a target is any bytes at all. */

typedef LIST(const char *) text_list;

bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* NULL equals only NULL. */
bool text_equal(const char *a, const char *b);
const char *text_basename(const char *path);
const char *text_hex(struct arena *arena, const void *bytes, size_t size);
/* Folds `text`, which may be NULL, into a running hash. */
uint64_t text_hash(uint64_t hash, const char *text);
/* Returns the length of the character that `bytes` starts with, or 0 if it is not UTF-8. */
size_t text_decode(const char *bytes, size_t size, uint32_t *code_point);
/* The most of `length` bytes that does not end in the middle of a character. */
size_t text_whole_length(const char *text, size_t length);
/* Writes up to four bytes of UTF-8 and returns their number. */
size_t text_encode(uint32_t code_point, char *to);
/* Whether a terminal would act on this character instead of showing it. */
bool text_is_control(uint32_t code_point);
/* Writes `text` with control characters and stray bytes escaped. Returns the columns used. */
size_t text_print(FILE *out, const char *text);
/* What text_print would write. */
const char *text_printable(struct arena *arena, const char *text);
/* `text` itself if it is UTF-8, else a copy in which each stray byte reads \xNN. */
const char *text_to_utf8(struct arena *arena, const char *text);

/* Time, in nanoseconds. */

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

struct timespec;

/* The monotonic clock. */
int64_t clock_now(void);
/* Since the Unix epoch. */
int64_t clock_wall(void);
struct timespec clock_timespec(int64_t time);
void clock_sleep(int64_t duration);
/* As in 2026-01-31T12:00:00.000Z. */
const char *clock_format(struct arena *arena, int64_t wall_time);
/* As in 2026-01-31 13:00:00.000 +01:00, for a zone `utc_offset` east of Greenwich. */
const char *clock_format_local(struct arena *arena, int64_t wall_time, int64_t utc_offset);
/* That of this machine's zone, now. */
int64_t clock_utc_offset(void);
/* As in 250 ms, 12.5 s or 3 h 12 min. */
const char *clock_format_duration(struct arena *arena, int64_t duration);

/* A time of day, with or without a date and a zone. */
struct time_of_day {
    int64_t time; /* since the epoch or since midnight, as if the zone were UTC */
    bool has_date, has_zone;
    int64_t utc_offset;
};

/* Reads [YYYY-MM-DD ]HH:MM[:SS[.fff]][Z|+HH:MM], which includes what the two formats write. */
bool clock_parse_time_of_day(const char *text, struct time_of_day *parsed);
/* Reads 250ms, 5s, 2m, 1h or bare seconds. */
bool clock_parse_duration(const char *text, int64_t *duration);

#endif
