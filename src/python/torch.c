/* Reads what PyTorch knows of a job: the process's rank, the ranks of a process group, and the
 * worker that a DataLoader waits for. A version whose variables have other names yields nothing. */
#include <limits.h>
#include <string.h>

#include "interpreter.h"

#define C10D_MODULE "torch.distributed.distributed_c10d"
#define C10D_FILE "torch/distributed/distributed_c10d.py"
/* This global maps each process group to a dict whose keys are the group's ranks. The group of all
 * ranks comes first. */
#define GROUP_RANKS "_pg_group_ranks"
#define MAX_WORKERS 1024
/* How many threads are searched for a call of init_process_group. */
#define MAX_SEARCHED_THREADS 16
/* A ProcessGroup has its rank and its size side by side, at one of these two offsets. Before them
 * are its table of methods, its reference counts and its store. */
#define FIRST_RANK_OFFSET 24
#define LAST_RANK_OFFSET 32

static int as_int(struct object object)
{
    int64_t count = object_as_count(object);
    return count > INT_MAX ? -1 : (int)count;
}

static number_list keys_of(struct object dict)
{
    number_list keys = {0};
    for (struct container_iter iter = container_iter_dict(dict); container_next(&iter);)
        *LIST_PUSH(dict.interpreter->read_arena, &keys) = as_int(iter.key);
    return keys;
}

/* pybind11's wrapper begins with a pointer to the C++ object. Its layout differs between versions,
 * so the rank is found as the field before the one that holds the known size. Returns -1 unless
 * exactly one fits. */
static int rank_in_group(struct object group, int size)
{
    struct object native = object_follow(&group, group.interpreter->layout.object_body);
    int rank = -1, matches = 0;
    for (int64_t offset = FIRST_RANK_OFFSET; offset <= LAST_RANK_OFFSET; offset += WORD_SIZE) {
        int32_t candidate = object_int(&native, offset);
        if (object_int(&native, offset + (int64_t)sizeof(int32_t)) != size || candidate < 0 ||
            candidate >= size)
            continue;
        rank = candidate;
        matches++;
    }
    return matches == 1 ? rank : -1;
}

static void note_address(struct membership *membership, struct object init_method)
{
    const char *url = object_as_text(init_method) ?: "";
    if (text_starts_with(url, "tcp://"))
        membership->world.local_inferred = text_is_loopback(url + strlen("tcp://"));
}

/* Reads the arguments of a call of init_process_group that has not returned yet. */
static void read_pending_init(struct interpreter *interpreter, struct membership *membership)
{
    python_begin_read(interpreter, interpreter->read_arena);
    address_list threads = python_thread_pointers(interpreter);
    for (size_t i = 0; i < min_u64(threads.count, MAX_SEARCHED_THREADS); i++) {
        struct pystack stack = python_read_stack(interpreter, threads.items[i], false);
        FOR_EACH (frame, &stack.frames) {
            if (!pyframe_is(frame, C10D_FILE, "init_process_group"))
                continue;
            int rank = as_int(frame_slots_find_variable(interpreter, frame, "rank"));
            int size = as_int(frame_slots_find_variable(interpreter, frame, "world_size"));
            if (rank < 0 || size <= rank)
                return;
            note_address(membership, frame_slots_find_variable(interpreter, frame, "init_method"));
            membership_set(membership, RANK_SOURCE_TORCH, rank, size);
            return;
        }
    }
}

static void read_membership(struct object interp, struct membership *membership)
{
    struct object globals = imports_globals_in(interp, C10D_MODULE);
    if (globals.failed)
        return;
    struct container_iter groups =
        container_iter_dict(container_find(container_iter_dict(globals), GROUP_RANKS));
    if (!container_next(&groups)) {
        read_pending_init(interp.interpreter, membership);
        return;
    }
    int size = (int)keys_of(groups.value).count;
    int rank = size == 1 ? 0 : rank_in_group(groups.key, size);
    /* A rank of a larger job may have a group of its own, as a worker of Ray or MPI can. */
    if (rank < 0 || (size == 1 && membership->world.size > 1))
        return;
    note_address(membership,
                 container_find(container_iter_dict(globals), "_default_pg_init_method"));
    membership_set(membership, RANK_SOURCE_TORCH, rank, size);
}

void python_read_torch_membership(struct interpreter *interpreter, struct membership *membership,
                                  struct arena *arena)
{
    side_read_begin(interpreter, arena);
    if (interpreter->interps.count)
        read_membership(
            object_at(interpreter, interpreter->interps.items[interpreter->interps.count - 1]),
            membership);
    python_end_read(interpreter);
}

static number_list group_of_call(struct interpreter *interpreter, const struct pyframe *frame)
{
    number_list ranks = {0};
    bool sends = text_starts_with(frame->code->name, "send");
    if (sends || text_starts_with(frame->code->name, "recv")) {
        int peer = as_int(frame_slots_find_variable(interpreter, frame, sends ? "dst" : "src"));
        if (peer >= 0) {
            *LIST_PUSH(interpreter->read_arena, &ranks) = peer;
            return ranks;
        }
    }
    struct object group = frame_slots_find_variable(interpreter, frame, "group");
    struct object slots = object_at(interpreter, frame->address);
    struct container_iter groups = container_iter_dict(container_find(
        container_iter_dict(object_follow(&slots, interpreter->layout.frame_globals)),
        GROUP_RANKS));
    for (bool is_world = true; container_next(&groups); is_world = false) {
        if (groups.key.address == group.address && !is_world)
            return keys_of(groups.value);
    }
    return ranks;
}

number_list python_torch_group(struct interpreter *interpreter, const struct pystack *stack)
{
    const struct pyframe *outermost = NULL;
    FOR_EACH (frame, &stack->frames) {
        if (frame->code->origin == OWN_PYTHON)
            break;
        if (pyframe_is(frame, C10D_FILE, NULL) && *frame->code->name != '_' &&
            !text_equal(frame->code->name, "wrapper"))
            outermost = frame;
    }
    return outermost ? group_of_call(interpreter, outermost) : (number_list){0};
}

/* `_task_info` maps the number of each batch under way to a tuple that begins with its worker's
 * index. Returns -1 if any worker's batch will do. */
static int index_of_awaited_worker(struct object iterator)
{
    struct object in_order = object_attribute(iterator, "_in_order");
    int64_t batch = object_as_count(object_attribute(iterator, "_rcvd_idx"));
    if (batch < 0 || (!in_order.failed && !object_as_uint(in_order)))
        return -1;
    struct container_iter iter = container_iter_dict(object_attribute(iterator, "_task_info"));
    while (container_next(&iter)) {
        object_list info = container_items(iter.value, 1);
        if (object_as_count(iter.key) == batch && info.count)
            return as_int(info.items[0]);
    }
    return -1;
}

id_list torch_awaited_workers(struct object iterator)
{
    id_list pids = {0};
    int awaited = index_of_awaited_worker(iterator);
    object_list workers = container_items(object_attribute(iterator, "_workers"), MAX_WORKERS);
    FOR_EACH (worker, &workers) {
        if (awaited < 0 || worker - workers.items == awaited)
            *LIST_PUSH(iterator.interpreter->read_arena, &pids) =
                as_int(object_attribute(object_attribute(*worker, "_popen"), "pid"));
    }
    return pids;
}
