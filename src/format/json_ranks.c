/* Converts what a process and its threads know of a distributed job to JSON and back. */
#include <limits.h>
#include <string.h>

#include "json_parts.h"
#include "lwpstack/present.h"

static const char *const sources[] = {[RANK_SOURCE_SLURM] = "slurm",
                                      [RANK_SOURCE_MPI] = "mpi",
                                      [RANK_SOURCE_FRAMEWORK] = "framework",
                                      [RANK_SOURCE_TORCH] = "torch"};
static const char *const workers[] = {[WORKER_OF_RANK] = "child", [WORKER_LOADER] = "loader"};

static void set_list(json_t *object, const char *key, json_t *values)
{
    if (json_array_size(values))
        jsonv_set(object, key, values);
    else
        json_decref(values);
}

static json_t *world_value(const struct world *world)
{
    json_t *value = json_object(), *undumped = json_array();
    jsonv_set_text(value, "source", sources[world->source]);
    jsonv_set_number(value, "size", world->size);
    if (world->job)
        jsonv_set_hex(value, "job", world->job);
    if (world->local_count) {
        jsonv_set(value, "first_local", json_integer(world->first_local));
        jsonv_set_number(value, "local_count", world->local_count);
        jsonv_set_flag(value, "local_inferred", world->local_inferred);
    }
    jsonv_set_flag(value, "sending", world->sending);
    jsonv_set_flag(value, "searched", world->searched);
    jsonv_set_flag(value, "dead_sibling", world->has_dead_sibling);
    FOR_EACH (rank, &world->undumped)
        json_array_append_new(undumped,
                              json_pack("{s:i,s:i}", "rank", rank->rank, "pid", rank->pid));
    set_list(value, "undumped", undumped);
    return value;
}

static struct world read_world(const json_t *value, struct arena *arena)
{
    struct world world = {
        .source = jsonv_get_choice(value, "source", sources, COUNT_OF(sources)),
        .size = jsonv_get_int(value, "size"),
        .job = jsonv_get_hex(value, "job"),
        .first_local = jsonv_get_int(value, "first_local"),
        .local_count = jsonv_get_int(value, "local_count"),
        .local_inferred = jsonv_get_flag(value, "local_inferred"),
        .sending = jsonv_get_flag(value, "sending"),
        .searched = jsonv_get_flag(value, "searched"),
        .has_dead_sibling = jsonv_get_flag(value, "dead_sibling"),
    };
    size_t index;
    const json_t *item;
    json_array_foreach (json_object_get(value, "undumped"), index, item)
        *LIST_PUSH(arena, &world.undumped) =
            (struct undumped_rank){jsonv_get_int(item, "rank"), jsonv_get_int(item, "pid")};
    return world;
}

void jsonv_add_process_ranks(json_t *value, const struct process *process)
{
    if (process->has_rank)
        jsonv_set(value, "rank", json_integer(process->rank));
    if (process->has_rank && process->world.source)
        jsonv_set(value, "world", world_value(&process->world));
    jsonv_set_text(value, "worker", workers[process->worker]);
    if (process->has_parent_rank)
        jsonv_set(value, "parent_rank", json_integer(process->parent_rank));
    json_t *connections = json_array();
    FOR_EACH (connection, &process->connections) {
        json_t *item = json_object();
        jsonv_set_text(item, "local", connection->local);
        jsonv_set_text(item, "remote", connection->remote);
        jsonv_set_flag(item, "not_accepted", connection->not_accepted);
        json_array_append_new(connections, item);
    }
    set_list(value, "connections", connections);
}

void jsonv_read_process_ranks(const json_t *value, struct process *process, struct arena *arena)
{
    process->rank = jsonv_get_int(value, "rank");
    process->has_rank = jsonv_get_number(value, "rank", INT_MAX) >= 0;
    process->world = read_world(json_object_get(value, "world"), arena);
    process->worker = jsonv_get_choice(value, "worker", workers, COUNT_OF(workers));
    process->parent_rank = jsonv_get_int(value, "parent_rank");
    process->has_parent_rank = jsonv_get_number(value, "parent_rank", INT_MAX) >= 0;
    size_t index;
    const json_t *item;
    json_array_foreach (json_object_get(value, "connections"), index, item) {
        struct connection connection = {jsonv_get_text(item, "local"),
                                        jsonv_get_text(item, "remote"),
                                        jsonv_get_flag(item, "not_accepted")};
        if (connection.local && connection.remote)
            *LIST_PUSH(arena, &process->connections) = connection;
    }
}

void jsonv_add_thread_ranks(json_t *value, const struct process *process,
                            const struct thread *thread)
{
    struct known_call call = known_call_of(process, thread);
    if (call.kind) {
        json_t *item = json_object();
        jsonv_set_text(item, "kind", call_kind_name(call.kind));
        jsonv_set_text(item, "name", call.name);
        jsonv_set_flag(item, "gpu", call.on_gpu);
        jsonv_set(value, "call", item);
    }
    json_t *group = json_array(), *counters = json_array();
    for (size_t i = 0; thread->group && i < thread->group->count; i++)
        json_array_append_new(group, json_integer(thread->group->items[i]));
    set_list(value, "group", group);
    for (size_t i = 0; thread->counters && i < thread->counters->count; i++) {
        const struct counter *counter = &thread->counters->items[i];
        json_t *item = json_object();
        jsonv_set_text(item, "function", counter->function);
        jsonv_set_text(item, "name", counter->name);
        jsonv_set(item, "value", json_integer(counter->value));
        json_array_append_new(counters, item);
    }
    set_list(value, "counters", counters);
}

void jsonv_read_thread_ranks(const json_t *value, struct thread *thread, struct arena *arena)
{
    number_list group = {0};
    counter_list counters = {0};
    size_t index;
    const json_t *item;
    json_array_foreach (json_object_get(value, "group"), index, item) {
        if (jsonv_to_number(item, INT_MAX) >= 0)
            *LIST_PUSH(arena, &group) = (int)json_integer_value(item);
    }
    numbers_sort_unique(&group);
    json_array_foreach (json_object_get(value, "counters"), index, item) {
        struct counter counter = {jsonv_get_text(item, "function"), jsonv_get_text(item, "name"),
                                  jsonv_get_number(item, "value", INT64_MAX)};
        if (counter.name && counter.value >= 0 && counters.count < MAX_COUNTERS)
            *LIST_PUSH(arena, &counters) = counter;
    }
    if (group.count)
        thread->group = memcpy(arena_reserve(arena, sizeof(group)), &group, sizeof(group));
    if (counters.count)
        thread->counters =
            memcpy(arena_reserve(arena, sizeof(counters)), &counters, sizeof(counters));
}
