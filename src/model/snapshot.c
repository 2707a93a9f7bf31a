/* Copying processes and failures into a snapshot. Strings and stacks are interned, so that the
 * ranks of a large job cost little more than their IDs. */
#include <string.h>

#include "frame.h"

void snapshot_clear(struct snapshot *snapshot)
{
    intern_clear(&snapshot->interned);
    arena_clear(&snapshot->arena);
    *snapshot = (struct snapshot){0};
}

const char *snapshot_intern_text(struct snapshot *snapshot, const char *text)
{
    return intern_text(&snapshot->interned, &snapshot->arena, text);
}

static void intern_in_place(struct snapshot *snapshot, const char **text)
{
    *text = snapshot_intern_text(snapshot, *text);
}

static void intern_text_list(struct snapshot *snapshot, text_list *texts)
{
    *texts = LIST_COPY(&snapshot->arena, *texts);
    FOR_EACH (text, texts)
        intern_in_place(snapshot, text);
}

const struct wait *wait_copy(const struct wait *wait, struct intern_table *interned,
                             struct arena *arena)
{
    if (!wait)
        return NULL;
    struct wait *copy = arena_reserve(arena, sizeof(*copy));
    *copy = *wait;
    /* A saved dump has rounded times, and must give the same words as the live one. */
    copy->length -= copy->length % MICROSECOND;
    copy->left -= copy->left % MICROSECOND;
    copy->age -= copy->age % MILLISECOND;
    copy->syscall = intern_text(interned, arena, wait->syscall);
    copy->object = intern_text(interned, arena, wait->object);
    copy->wchan = intern_text(interned, arena, wait->wchan);
    copy->stream = intern_text(interned, arena, wait->stream);
    if (wait->socket) {
        struct socket_state *socket = arena_reserve(arena, sizeof(*socket));
        *socket = *wait->socket;
        socket->protocol = intern_text(interned, arena, socket->protocol);
        socket->local = intern_text(interned, arena, socket->local);
        socket->remote = intern_text(interned, arena, socket->remote);
        copy->socket = socket;
    }
    copy->owners = LIST_COPY(arena, copy->owners);
    FOR_EACH (owner, &copy->owners) {
        owner->host = intern_text(interned, arena, owner->host);
        owner->name = intern_text(interned, arena, owner->name);
    }
    return copy;
}

bool wait_has_same_owners(const struct wait *a, const struct wait *b)
{
    bool same = a->owners.count == b->owners.count && a->orphaned == b->orphaned;
    for (size_t i = 0; same && i < a->owners.count; i++)
        same = a->owners.items[i].pid == b->owners.items[i].pid &&
               a->owners.items[i].tid == b->owners.items[i].tid &&
               a->owners.items[i].task == b->owners.items[i].task &&
               text_equal(a->owners.items[i].host, b->owners.items[i].host);
    return same;
}

static const struct variable_list *intern_variables(struct snapshot *snapshot,
                                                    const struct variable_list *variables)
{
    SCOPED_ARENA(scratch);
    struct variable_list copy = *variables;
    copy = LIST_COPY(&scratch, copy);
    FOR_EACH (variable, &copy) {
        intern_in_place(snapshot, &variable->name);
        intern_in_place(snapshot, &variable->value);
    }
    if (copy.count)
        copy.items = (void *)intern_bytes(&snapshot->interned, &snapshot->arena, copy.items,
                                          copy.count * sizeof(*copy.items));
    return intern_bytes(&snapshot->interned, &snapshot->arena, &copy, sizeof(copy));
}

/* Interns the thread's whole array of frames, so that threads with equal stacks share one array. */
static void intern_frames(struct snapshot *snapshot, struct thread *thread)
{
    SCOPED_ARENA(scratch);
    size_t size = thread->frames.count * sizeof(struct frame);
    struct frame *copies = arena_reserve(&scratch, size), *copy = copies;
    FOR_EACH (frame, &thread->frames) {
        frame_intern(copy, frame, &snapshot->interned, &snapshot->arena);
        copy->locals = frame->locals ? intern_variables(snapshot, frame->locals) : NULL;
        copy++;
    }
    thread->frames.capacity = thread->frames.count;
    thread->frames.items =
        size ? (void *)intern_bytes(&snapshot->interned, &snapshot->arena, copies, size) : NULL;
}

void snapshot_intern_rank_state(struct snapshot *snapshot, struct thread *thread)
{
    struct arena *arena = &snapshot->arena;
    if (thread->counters) {
        counter_list *counters = arena_reserve(arena, sizeof(*counters));
        *counters = *thread->counters;
        *counters = LIST_COPY(arena, *counters);
        FOR_EACH (counter, counters) {
            intern_in_place(snapshot, &counter->function);
            intern_in_place(snapshot, &counter->name);
        }
        thread->counters = counters;
    }
    if (thread->group) {
        size_t count = thread->group->count;
        number_list group = {.items =
                                 (void *)intern_bytes(&snapshot->interned, arena,
                                                      thread->group->items, count * sizeof(int)),
                             .count = count,
                             .capacity = count};
        thread->group = intern_bytes(&snapshot->interned, arena, &group, sizeof(group));
    }
}

static bool has_same_frames(const struct thread *a, const struct thread *b)
{
    bool same = a->frames.count == b->frames.count;
    for (size_t i = 0; same && i < a->frames.count; i++) {
        const struct frame *left = &a->frames.items[i], *right = &b->frames.items[i];
        same = frame_and_source_equal(left, right) && !left->locals && !right->locals;
    }
    return same;
}

static void intern_threads(struct snapshot *snapshot, thread_list *threads)
{
    const struct thread *originals = threads->items;
    *threads = LIST_COPY(&snapshot->arena, *threads);
    FOR_EACH (thread, threads) {
        intern_in_place(snapshot, &thread->name);
        intern_in_place(snapshot, &thread->kernel_name);
        intern_in_place(snapshot, &thread->task_name);
        intern_in_place(snapshot, &thread->native_truncated);
        intern_in_place(snapshot, &thread->python_truncated);
        thread->wait = wait_copy(thread->wait, &snapshot->interned, &snapshot->arena);
        /* The threads of a pool follow each other, and comparing them is faster than hashing. */
        if (thread > threads->items &&
            has_same_frames(thread, &originals[thread - threads->items - 1]))
            thread->frames = thread[-1].frames;
        else
            intern_frames(snapshot, thread);
        snapshot_intern_rank_state(snapshot, thread);
    }
}

static const struct details *intern_details(struct snapshot *snapshot,
                                            const struct details *details)
{
    struct arena *arena = &snapshot->arena;
    struct details *copy = arena_reserve(arena, sizeof(*copy));
    *copy = *details;
    copy->limits = LIST_COPY(arena, copy->limits);
    copy->files = LIST_COPY(arena, copy->files);
    copy->modules = LIST_COPY(arena, copy->modules);
    intern_in_place(snapshot, &copy->directory);
    FOR_EACH (limit, &copy->limits) {
        intern_in_place(snapshot, &limit->name);
        intern_in_place(snapshot, &limit->unit);
    }
    FOR_EACH (file, &copy->files)
        intern_in_place(snapshot, &file->name);
    FOR_EACH (module, &copy->modules) {
        intern_in_place(snapshot, &module->path);
        intern_in_place(snapshot, &module->build_id);
    }
    return copy;
}

struct process snapshot_intern_process(struct snapshot *snapshot, const struct process *process)
{
    struct process copy = *process;
    intern_in_place(snapshot, &copy.host);
    intern_in_place(snapshot, &copy.python_version);
    intern_in_place(snapshot, &copy.executable);
    intern_in_place(snapshot, &copy.core);
    intern_in_place(snapshot, &copy.crash.cause);
    intern_in_place(snapshot, &copy.crash.message);
    intern_in_place(snapshot, &copy.restraints.frozen);
    copy.children = LIST_COPY(&snapshot->arena, copy.children);
    copy.world.undumped = LIST_COPY(&snapshot->arena, copy.world.undumped);
    copy.connections = LIST_COPY(&snapshot->arena, copy.connections);
    FOR_EACH (connection, &copy.connections) {
        intern_in_place(snapshot, &connection->local);
        intern_in_place(snapshot, &connection->remote);
    }
    intern_text_list(snapshot, &copy.cmdline);
    intern_text_list(snapshot, &copy.warnings);
    intern_threads(snapshot, &copy.threads);
    intern_threads(snapshot, &copy.tasks);
    copy.details = process->details ? intern_details(snapshot, process->details) : NULL;
    return copy;
}

void snapshot_add_failure(struct snapshot *snapshot, const char *host, pid_t pid,
                          struct error *error)
{
    *LIST_PUSH(&snapshot->arena, &snapshot->failures) = (struct failure){
        .host = snapshot_intern_text(snapshot, host),
        .pid = pid,
        .kind = error->kind,
        .text = snapshot_intern_text(snapshot, error->text),
        .remedy = snapshot_intern_text(snapshot, error->remedy),
    };
    error_free(error);
}
