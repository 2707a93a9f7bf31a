/* Reads the tasks of all libraries. The process runs meanwhile, so each stack is read twice, in two
 * passes over all tasks, and a task whose two reads differ is read again. */
#include "tasks.h"

#include <stdlib.h>
#include <string.h>

/* Finished tasks stay listed for as long as something refers to them. So this many times the limit
 * are examined. */
#define FOUND_PER_TASK 10
#define MAX_REREADS 3
/* For how long the tasks that have moved are read again. */
#define REREAD_TIME (200 * MILLISECOND)
/* Busy tasks could seem to form a cycle by being caught at the wrong moments, but not this often.
 */
#define CONFIRMATIONS 5

static const struct task_library *const libraries[] = {[TASK_ASYNCIO] = &asyncio_library,
                                                       [TASK_TRIO] = &trio_library,
                                                       [TASK_GREENLET] = &greenlet_library};

bool task_reader_add(struct task_reader *reader, enum task_kind kind, remote_addr address,
                     remote_addr thread_pointer)
{
    if (reader->found.count == reader->max_found) {
        reader->result->is_limited = true;
        return false;
    }
    *LIST_PUSH(reader->interpreter->session_arena, &reader->found) =
        (struct pytask){.kind = kind, .address = address, .thread_pointer = thread_pointer};
    return true;
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

static uint64_t hash_stack(const struct pytask *task)
{
    uint64_t hash = task->is_running + 2 * (task->stack.truncated != NULL);
    FOR_EACH (frame, &task->stack.frames)
        hash = mix(mix(mix(hash, frame->address), frame->code->address), (uint64_t)frame->position);
    return hash;
}

static uint64_t fingerprint_of(const struct pytask *task)
{
    const struct pytask_wait *wait = &task->wait;
    uint64_t hash = mix(hash_stack(task), wait->kind * WAIT_ROLES + wait->role);
    hash = mix(mix(mix(hash, wait->object), wait->thread_future), wait->thread_pointer);
    FOR_EACH (lock, &task->held)
        hash = mix(hash, *lock);
    FOR_EACH (owner, &wait->tasks)
        hash = mix(hash, *owner);
    return hash;
}

/* Makes `scratch` the arena for all that is read of one task, and frees what it had of the last.
 * The limits on one read session apply to each task. */
static void begin_task(struct interpreter *interpreter, struct arena *scratch)
{
    arena_reuse(scratch);
    interpreter->read_arena = scratch;
    interpreter->read_cost = 0;
    locals_reset(interpreter);
}

/* The stack of a running coroutine ends at that coroutine's own frame. */
static void read_running_stack(struct interpreter *interpreter, struct pytask *task)
{
    struct pystack stack = python_read_stack(interpreter, task->thread_pointer, false);
    if (task->kind == TASK_GREENLET) {
        task->stack = stack;
        return;
    }
    for (size_t i = 0; task->stack.frames.count && i < stack.frames.count; i++) {
        if (stack.frames.items[i].address == task->stack.frames.items->address) {
            stack.frames.count = i + 1;
            task->stack = stack;
            return;
        }
    }
}

static void describe(struct task_reader *reader, struct pytask *task)
{
    const struct task_library *library = libraries[task->kind];
    task->wait = (struct pytask_wait){.kind = WAIT_AWAIT, .fd = -1};
    library->identify(reader, task);
    if (!reader->result->options.with_waits)
        return;
    if (task->is_running)
        read_running_stack(reader->interpreter, task);
    else
        library->describe_wait(reader, task);
    task_blocks_read(reader->interpreter, task);
    task->fingerprint = fingerprint_of(task);
}

static bool read_stack(struct task_reader *reader, const struct pytask *found, bool with_locals,
                       struct pytask *task)
{
    *task = (struct pytask){
        .kind = found->kind, .address = found->address, .thread_pointer = found->thread_pointer};
    return libraries[found->kind]->read_stack(reader, task, with_locals);
}

/* Keeps those of `found` that have not finished, each with the hash of its stack. */
static void run_first_pass(struct task_reader *reader, struct arena *scratch)
{
    size_t kept = 0;
    FOR_EACH (found, &reader->found) {
        struct pytask task;
        begin_task(reader->interpreter, scratch);
        bool is_repeated = kept && reader->found.items[kept - 1].address == found->address;
        if (is_repeated || !read_stack(reader, found, false, &task))
            continue;
        if (kept == reader->result->options.limit) {
            reader->result->is_limited = true;
            break;
        }
        found->fingerprint = hash_stack(&task);
        reader->found.items[kept++] = *found;
    }
    reader->found.count = kept;
}

/* Reads the stack until two reads in a row agree. Returns false if the task has finished. */
static bool read_stable_stack(struct task_reader *reader, const struct pytask *found,
                              int64_t *reread_time, struct pytask *task)
{
    uint64_t before = found->fingerprint;
    for (int attempt = 0;; attempt++) {
        int64_t start = attempt ? clock_now() : 0;
        if (attempt)
            page_cache_flush(reader->interpreter->pages);
        if (!read_stack(reader, found, reader->result->options.with_locals, task))
            return false;
        *reread_time += attempt ? clock_now() - start : 0;
        task->moved = attempt;
        if (hash_stack(task) == before)
            return true;
        if (attempt == MAX_REREADS || *reread_time > REREAD_TIME) {
            task->moved = true;
            task->stack.truncated = TASK_RAN_MESSAGE;
            return true;
        }
        before = hash_stack(task);
    }
}

static const struct variable_list *keep_locals(const struct variable_list *locals,
                                               struct arena *arena)
{
    struct variable_list *copy = arena_alloc(arena, sizeof(*copy));
    FOR_EACH (variable, locals)
        *LIST_PUSH(arena, copy) = (struct variable){.name = arena_strdup(arena, variable->name),
                                                    .value = arena_strdup(arena, variable->value)};
    return copy;
}

/* Copies the task from its scratch arena to the result. */
static void keep_task(struct task_reader *reader, struct pytask task)
{
    struct arena *arena = reader->interpreter->session_arena;
    task.name = arena_strdup(arena, task.name);
    task.stack.truncated = arena_strdup(arena, task.stack.truncated);
    task.stack.frames = LIST_COPY(arena, task.stack.frames);
    FOR_EACH (frame, &task.stack.frames)
        frame->locals = frame->locals ? keep_locals(frame->locals, arena) : NULL;
    task.wait.tasks = LIST_COPY(arena, task.wait.tasks);
    task.held = LIST_COPY(arena, task.held);
    task.children = LIST_COPY(arena, task.children);
    *LIST_PUSH(arena, &reader->result->list) = task;
}

static void run_second_pass(struct task_reader *reader, struct arena *scratch)
{
    int64_t reread_time = 0;
    struct pytasks *result = reader->result;
    result->list.capacity = reader->found.count;
    result->list.items = arena_reserve(reader->interpreter->session_arena,
                                       reader->found.count * sizeof(struct pytask));
    FOR_EACH (found, &reader->found) {
        struct pytask task;
        begin_task(reader->interpreter, scratch);
        if (!read_stable_stack(reader, found, &reread_time, &task))
            continue;
        describe(reader, &task);
        keep_task(reader, task);
    }
}

static int compare_by_address(const void *left, const void *right)
{
    const struct pytask *a = left, *b = right;
    return compare_u64(a->address, b->address);
}

static int compare_by_name(const void *left, const void *right)
{
    const struct pytask *a = left, *b = right;
    return compare_u64(a->kind, b->kind) ?: strverscmp(a->name ?: "", b->name ?: "")
               ?: compare_u64(a->stack.frames.count, b->stack.frames.count)
               ?: compare_by_address(a, b);
}

static void read_found_tasks(struct task_reader *reader)
{
    SCOPED_ARENA(scratch);
    struct interpreter *interpreter = reader->interpreter;
    thread_states_list(interpreter);
    /* Neighbouring objects then come from the page cache. */
    LIST_SORT(&reader->found, compare_by_address);
    page_cache_flush(interpreter->pages);
    run_first_pass(reader, &scratch);
    interpreter->read_arena = interpreter->session_arena;
    page_cache_flush(interpreter->pages);
    gevent_read_waits(reader);
    page_cache_flush(interpreter->pages);
    run_second_pass(reader, &scratch);
    interpreter->read_arena = interpreter->session_arena;
    interpreter->read_cost = 0;
}

struct pytasks python_read_tasks(struct interpreter *interpreter, struct modules *modules,
                                 const struct pytask_options *options, struct arena *arena)
{
    struct pytasks tasks = {.options = *options,
                            .by_address = arena_alloc(arena, sizeof(struct address_table))};
    struct task_reader reader = {.interpreter = interpreter,
                                 .modules = modules,
                                 .result = &tasks,
                                 .max_found = options->limit * FOUND_PER_TASK};
    side_read_begin(interpreter, arena);
    for (enum task_kind kind = TASK_ASYNCIO; kind < TASK_KINDS; kind++)
        libraries[kind]->list(&reader);
    if (reader.found.count)
        read_found_tasks(&reader);
    LIST_SORT(&tasks.list, compare_by_name);
    FOR_EACH (task, &tasks.list)
        address_table_add(tasks.by_address, task->address, task, arena);
    task_owners_link(&reader);
    python_end_read(interpreter);
    return tasks;
}

const struct pytask *python_find_task(const struct pytasks *tasks, remote_addr address)
{
    return tasks->by_address ? address_table_find(tasks->by_address, address) : NULL;
}

/* Only a task that another may wait for can be on a cycle, so the others are read just once. */
static void confirm_once(struct interpreter *interpreter, struct pytasks *tasks, bool is_first)
{
    SCOPED_ARENA(arena);
    SCOPED_ARENA(scratch);
    struct pytasks again = {.options = tasks->options,
                            .waitables = LIST_COPY(&arena, tasks->waitables)};
    struct task_reader reader = {.interpreter = interpreter, .result = &again};
    side_read_begin(interpreter, &arena);
    thread_states_list(interpreter);
    gevent_read_waits(&reader);
    FOR_EACH (task, &tasks->list) {
        if (!is_first && !(task->confirmed && (task->is_awaited || task->held.count)))
            continue;
        struct pytask now;
        begin_task(interpreter, &scratch);
        task->confirmed = !task->moved && read_stack(&reader, task, false, &now);
        if (task->confirmed) {
            describe(&reader, &now);
            task->confirmed = now.fingerprint == task->fingerprint;
        }
    }
    python_end_read(interpreter);
}

void python_confirm_tasks(struct interpreter *interpreter, struct pytasks *tasks)
{
    for (int round = 0; round < CONFIRMATIONS; round++)
        confirm_once(interpreter, tasks, !round);
}
