/* Random bytes are never an interpreter. So the memory is that of real ones, named by
 * LWPSTACK_SPECIMENS, and the input is a list of changes to the words that a reading of one uses.
 * The processes themselves are not changed. */
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"
#include "lwpstack/capture.h"

#define WORD sizeof(uint64_t)
#define MAX_CHANGES 16
/* The memory then goes away. The product's own limit takes half a minute to reach here. */
#define MAX_READS 50000

struct specimen {
    struct inferior inferior;
    address_list words;
};

static struct arena lasting;
static LIST(struct specimen) specimens;
static address_list *noted;
static struct change {
    remote_addr at;
    uint64_t value;
} changes[MAX_CHANGES];
static size_t change_count, reads;

WRAP(bool, page_cache_read, struct page_cache *cache, remote_addr from, void *to, size_t size)
{
    if (++reads > MAX_READS || !REAL(page_cache_read)(cache, from, to, size))
        return false;
    for (remote_addr at = from & ~(WORD - 1); noted && at < from + min_u64(size, 4 * WORD);
         at += WORD)
        *LIST_PUSH(&lasting, noted) = at;
    for (const struct change *change = changes; change < changes + change_count; change++) {
        for (size_t i = 0; change->at + WORD > from && change->at < from + size && i < WORD; i++) {
            if (change->at + i - from < size)
                ((uint8_t *)to)[change->at + i - from] = (uint8_t)(change->value >> 8 * i);
        }
    }
    return true;
}

static void read_locks(struct interpreter *python, const struct pystack *stack)
{
    address_list locks = python_entered_locks(python, stack);
    python_releases(python, stack);
    python_calls_acquire(python, stack);
    python_awaited_lock(python, stack, 1);
    python_sleep_length(python, stack);
    python_hash_variables(python, stack);
    python_thread_ident(python, python_self(python, stack->frames.items));
    fuzz_touch(python_name_object(python, stack, locks.count ? locks.items[0] : 1));
}

static void read_everything(const struct inferior *inferior)
{
    SCOPED_ARENA(arena);
    struct interpreter *python = inferior->python;
    LIST(struct python_thread_name) names = {0};
    thread_list tasks = {0};
    reads = 0;
    python_begin_read(python, &arena);
    address_list pointers = python_thread_pointers(python);
    for (size_t i = 0; i < min_u64(pointers.count, 8); i++) {
        struct pystack stack = python_read_stack(python, pointers.items[i], true);
        LIST_PUSH(&arena, &names)->thread_pointer = pointers.items[i];
        FOR_EACH (frame, &stack.frames)
            fuzz_touch(python_describe(python, frame).function);
        if (stack.frames.count)
            read_locks(python, &stack);
    }
    python_end_read(python);
    if (names.count)
        python_name_threads(python, names.items, names.count, &arena);
    fuzz_touch(
        python_read_tasks(python, inferior->modules, true, change_count & 1, &tasks, &arena));
}

static int compare_words(const void *a, const void *b)
{
    return compare_u64(*(const remote_addr *)a, *(const remote_addr *)b);
}

static void open_specimens(void)
{
    static struct debug_info_cache *debug_info;
    debug_info = debug_info_cache_new();
    char *rest = must_have(getenv("LWPSTACK_SPECIMENS"));
    for (pid_t pid; (pid = (pid_t)strtol(rest, &rest, 10));) {
        struct specimen *specimen = LIST_PUSH(&lasting, &specimens);
        if (inferior_open(&specimen->inferior, pid, debug_info, SECOND) ||
            !specimen->inferior.python)
            abort();
        noted = &specimen->words;
        read_everything(&specimen->inferior);
        LIST_SORT(noted, compare_words);
        size_t kept = 0;
        FOR_EACH (word, noted) {
            if (!kept || noted->items[kept - 1] != *word)
                noted->items[kept++] = *word;
        }
        if (reads > MAX_READS / 2)
            abort();
        noted->count = kept;
        noted = NULL;
    }
}

static struct change next_change(const struct specimen *specimen, struct reader *input)
{
    const address_list *words = &specimen->words;
    struct change change = {words->items[reader_uint(input, 2) % words->count], 0};
    uint64_t way = reader_uint(input, 1), operand = reader_uint(input, 2);
    remote_addr other = words->items[operand % words->count];
    target_read(specimen->inferior.target, way % 6 ? change.at : other, &change.value, WORD);
    const uint64_t values[] = {change.value,
                               other,
                               change.value + (uint64_t)(int8_t)operand,
                               change.value ^ UINT64_C(1) << operand % 64,
                               (uint64_t)(int16_t)operand << way / 6 % 7 * 8,
                               change.value | UINT64_MAX >> operand % 64};
    change.value = values[way % 6];
    return change;
}

void fuzz_interpreter(struct reader input)
{
    if (!specimens.count)
        open_specimens();
    const struct specimen *specimen =
        &specimens.items[reader_uint(&input, 1) % (specimens.count ?: 1)];
    for (change_count = 0; change_count < MAX_CHANGES && reader_has_more(&input); change_count++)
        changes[change_count] = next_change(specimen, &input);
    read_everything(&specimen->inferior);
}
