/* Fuzzes the CPython reader. Random bytes would never pass for an interpreter, so the memory is
 * that of real ones, the specimens, whose PIDs are in LWPSTACK_SPECIMENS. The input is a list of
 * patches to the words that reading a specimen uses. The patches are applied to the bytes as they
 * are read, and the processes themselves are not changed. */
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"
#include "lwpstack/capture.h"

#define WORD_SIZE sizeof(uint64_t)
#define MAX_PATCHES 16
#define MAX_TASKS 100
/* After this many reads for one input, all reads fail. The reader's own budget would take half a
 * minute to run out under the fuzzer. */
#define MAX_READS 70000
/* The search of what a thread can reach would use all of those even on a sound specimen. */
#define MAX_REACH_READS 20000

struct specimen {
    struct inferior inferior;
    address_list words; /* the addresses that an unpatched read uses */
};

static struct arena permanent_arena;
static LIST(struct specimen) specimens;
static address_list *recorded_words; /* where reads are logged while a specimen is opened */
static struct memory_patch {
    remote_addr at;
    uint64_t value;
} patches[MAX_PATCHES];
static size_t patch_count, reads;

/* Logs the first four words of each read if asked to, and applies the patches that overlap it. */
WRAP(bool, page_cache_read, struct page_cache *cache, remote_addr from, void *to, size_t size)
{
    if (++reads > MAX_READS || !REAL(page_cache_read)(cache, from, to, size))
        return false;
    for (remote_addr at = from & ~(WORD_SIZE - 1);
         recorded_words && at < from + min_u64(size, 4 * WORD_SIZE); at += WORD_SIZE)
        *LIST_PUSH(&permanent_arena, recorded_words) = at;
    for (const struct memory_patch *patch = patches; patch < patches + patch_count; patch++) {
        for (size_t i = 0; patch->at + WORD_SIZE > from && patch->at < from + size && i < WORD_SIZE;
             i++) {
            if (patch->at + i - from < size)
                ((uint8_t *)to)[patch->at + i - from] = (uint8_t)(patch->value >> 8 * i);
        }
    }
    return true;
}

static void read_locks(struct interpreter *python, const struct pystack *stack,
                       struct pypools **pools)
{
    address_list locks = python_entered_locks(python, stack);
    python_releases(python, stack);
    python_awaits_as_mutex(python, stack, 1);
    python_awaited_lock(python, stack, 1);
    python_awaited_internal_lock(python, &locks, 1);
    python_read_process_lock(python, python_self(python, stack->frames.items), 1);
    python_lock_files(python, stack);
    fuzz_touch(python_library_wait(python, stack, pools).name);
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
    struct pypools *pools = NULL;
    reads = 0;
    python_begin_read(python, &arena);
    address_list pointers = python_thread_pointers(python);
    for (size_t i = 0; i < min_u64(pointers.count, 8); i++) {
        struct pystack stack = python_read_stack(python, pointers.items[i], true);
        LIST_PUSH(&arena, &names)->thread_pointer = pointers.items[i];
        FOR_EACH (frame, &stack.frames)
            fuzz_touch(python_describe(python, frame).function);
        if (stack.frames.count)
            read_locks(python, &stack, &pools);
    }
    python_non_daemon_threads(python);
    python_finalizing_thread(python);
    python_attached_threads(python);
    python_end_read(python);
    if (names.count)
        python_name_threads(python, names.items, names.count, &arena);
    struct pytask_options options = {
        .limit = MAX_TASKS, .with_locals = patch_count & 1, .with_waits = true};
    struct pytasks tasks = python_read_tasks(python, inferior->modules, &options, &arena);
    fuzz_touch(tasks.problem);
    FOR_EACH (task, &tasks.list) {
        fuzz_touch(task->name);
        fuzz_touch(task->wait.name);
        fuzz_touch(task->stack.truncated);
    }
}

static void read_reach(const struct inferior *inferior)
{
    SCOPED_ARENA(arena);
    struct interpreter *python = inferior->python;
    reads = MAX_READS - MAX_REACH_READS;
    python_begin_read(python, &arena);
    address_list pointers = python_thread_pointers(python);
    struct pystack stack = python_read_stack(python, pointers.count ? *pointers.items : 0, false);
    python_reach(python, &stack);
    python_end_read(python);
}

static int compare_words(const void *a, const void *b)
{
    return compare_u64(*(const remote_addr *)a, *(const remote_addr *)b);
}

static void open_specimens(void)
{
    static struct module_cache *module_cache;
    module_cache = module_cache_new();
    char *rest = check_allocation(getenv("LWPSTACK_SPECIMENS"));
    for (pid_t pid; (pid = (pid_t)strtol(rest, &rest, 10));) {
        struct specimen *specimen = LIST_PUSH(&permanent_arena, &specimens);
        if (inferior_open(&specimen->inferior, pid, module_cache, SECOND) ||
            !specimen->inferior.python)
            abort();
        recorded_words = &specimen->words;
        read_everything(&specimen->inferior);
        if (reads > MAX_READS / 2)
            abort();
        read_reach(&specimen->inferior);
        LIST_SORT(recorded_words, compare_words);
        size_t kept = 0;
        FOR_EACH (word, recorded_words) {
            if (!kept || recorded_words->items[kept - 1] != *word)
                recorded_words->items[kept++] = *word;
        }
        recorded_words->count = kept;
        recorded_words = NULL;
    }
}

/* Chooses a word and one of six new values for it: the value of another word, the address of
 * another word, its own value plus a little, its own value with one bit flipped, a shifted 16-bit
 * number, or its own value with the low bits set. */
static struct memory_patch next_patch(const struct specimen *specimen, struct reader *input)
{
    const address_list *words = &specimen->words;
    struct memory_patch patch = {.at = words->items[reader_uint(input, 2) % words->count]};
    uint64_t mutation = reader_uint(input, 1), operand = reader_uint(input, 2);
    remote_addr other = words->items[operand % words->count];
    target_read(specimen->inferior.target, mutation % 6 ? patch.at : other, &patch.value,
                WORD_SIZE);
    const uint64_t values[] = {patch.value,
                               other,
                               patch.value + (uint64_t)(int8_t)operand,
                               patch.value ^ UINT64_C(1) << operand % 64,
                               (uint64_t)(int16_t)operand << mutation / 6 % 7 * 8,
                               patch.value | UINT64_MAX >> operand % 64};
    patch.value = values[mutation % 6];
    return patch;
}

void fuzz_interpreter(struct reader input)
{
    if (!specimens.count)
        open_specimens();
    const struct specimen *specimen =
        &specimens.items[reader_uint(&input, 1) % (specimens.count ?: 1)];
    for (patch_count = 0; patch_count < MAX_PATCHES && reader_has_more(&input); patch_count++)
        patches[patch_count] = next_patch(specimen, &input);
    read_everything(&specimen->inferior);
    read_reach(&specimen->inferior);
}
