/* Converts waits and their owners to JSON and back. */
#include "json_parts.h"
#include "lwpstack/present.h"

static const char *const orphan_reasons[] = {
    [ORPHANED_BY_EXIT] = "exit", [ORPHANED_BY_FORK] = "fork", [ORPHANED_BY_SHUTDOWN] = "shutdown"};

enum task_kind jsonv_read_task_kind(const json_t *object, const char *key)
{
    for (enum task_kind kind = 0; kind < TASK_KINDS; kind++) {
        if (text_equal(jsonv_get_text(object, key), task_kind_name(kind)))
            return kind;
    }
    return TASK_NONE;
}

json_t *jsonv_thread_id(const struct thread_id *id)
{
    json_t *value = json_object();
    jsonv_set_text(value, "host", id->host);
    jsonv_set(value, "pid", json_integer(id->pid));
    jsonv_set_number(value, "tid", id->tid);
    jsonv_set_number(value, "task", id->task);
    jsonv_set_text(value, "task_kind", task_kind_name(id->task_kind));
    jsonv_set_text(value, "name", id->name);
    return value;
}

static json_t *owner_value(const struct wait *wait, size_t index)
{
    json_t *value = jsonv_thread_id(&wait->owners.items[index]);
    jsonv_set(value, "inferred", json_boolean(wait->inferred));
    return value;
}

static json_t *socket_value(const struct socket_state *socket)
{
    json_t *value = json_object();
    jsonv_set_text(value, "protocol", socket->protocol);
    jsonv_set_text(value, "local", socket->local);
    jsonv_set_text(value, "remote", socket->remote);
    if (socket->has_queues) {
        jsonv_set(value, "unread", json_integer(socket->unread));
        jsonv_set(value, "unsent", json_integer(socket->unsent));
    }
    jsonv_set_seconds(value, "silent_s", socket->silence);
    jsonv_set_flag(value, "listening", socket->listening);
    jsonv_set_flag(value, "accepted", socket->accepted);
    jsonv_set_flag(value, "not_accepted", socket->not_accepted);
    jsonv_set_flag(value, "joined", socket->joined);
    return value;
}

static const struct socket_state *read_socket(const json_t *value, struct arena *arena)
{
    if (!json_is_object(value))
        return NULL;
    struct socket_state *socket = arena_reserve(arena, sizeof(*socket));
    *socket = (struct socket_state){
        .protocol = jsonv_get_text(value, "protocol"),
        .local = jsonv_get_text(value, "local"),
        .remote = jsonv_get_text(value, "remote"),
        .has_queues = json_object_get(value, "unread"),
        .unread = jsonv_get_number_or_zero(value, "unread", INT64_MAX),
        .unsent = jsonv_get_number_or_zero(value, "unsent", INT64_MAX),
        .silence = jsonv_get_seconds(value, "silent_s"),
        .listening = jsonv_get_flag(value, "listening"),
        .accepted = jsonv_get_flag(value, "accepted"),
        .not_accepted = jsonv_get_flag(value, "not_accepted"),
        .joined = jsonv_get_flag(value, "joined"),
    };
    return socket;
}

json_t *jsonv_wait(const struct wait *wait)
{
    json_t *value = json_object();
    jsonv_set_text(value, "kind", wait_kind_name(wait->kind));
    jsonv_set_text(value, "syscall", wait->syscall);
    jsonv_set_text(value, "object", wait->object);
    jsonv_set_text(value, "role", wait_role_name(wait->role));
    jsonv_set_text(value, "stream", wait->stream);
    if (wait->socket)
        jsonv_set(value, "socket", socket_value(wait->socket));
    jsonv_set_seconds(value, "age_s", wait->age);
    jsonv_set_flag(value, "internal", wait->internal);
    if (wait->address)
        jsonv_set_hex(value, "address", wait->address);
    jsonv_set_text(value, "channel", wait->wchan);
    if (wait->timeout != TIMEOUT_UNKNOWN)
        jsonv_set(value, "timed", json_boolean(wait->timeout == TIMEOUT_SET));
    jsonv_set_number(value, "timeout_us", wait->length / MICROSECOND);
    jsonv_set_number(value, "left_us", wait->left / MICROSECOND);
    jsonv_set_flag(value, "shared", wait->shared);
    jsonv_set(value, "confirmed", json_boolean(wait->confirmed));
    if (wait->owners.count)
        jsonv_set(value, "owner", owner_value(wait, 0));
    if (wait->owners.count > 1) {
        json_t *others = json_array();
        for (size_t i = 1; i < wait->owners.count; i++)
            json_array_append_new(others, owner_value(wait, i));
        jsonv_set(value, "other_owners", others);
    }
    jsonv_set_number(value, "unlisted_owners", (json_int_t)wait->unlisted_owners);
    jsonv_set_text(value, "orphaned", orphan_reasons[wait->orphaned]);
    jsonv_set_flag(value, "inferred", wait->inferred);
    return value;
}

static void add_owner(struct wait *wait, const json_t *value, const struct process *process,
                      struct arena *arena)
{
    if (!json_is_object(value))
        return;
    *LIST_PUSH(arena, &wait->owners) = (struct thread_id){
        .host = jsonv_get_text(value, "host") ?: process->host,
        .pid = jsonv_get_int(value, "pid") ?: process->pid,
        .tid = jsonv_get_int(value, "tid"),
        .name = jsonv_get_text(value, "name"),
        .task = jsonv_get_int(value, "task"),
        .task_kind = jsonv_read_task_kind(value, "task_kind"),
    };
    if (jsonv_get_flag(value, "inferred"))
        wait->inferred = true;
}

const struct wait *jsonv_read_wait(const json_t *value, const struct process *process,
                                   struct arena *arena)
{
    if (!json_is_object(value))
        return NULL;
    const json_t *timed = json_object_get(value, "timed");
    const json_t *others = json_object_get(value, "other_owners");
    struct wait *wait = arena_reserve(arena, sizeof(*wait));
    *wait = (struct wait){
        .timeout = TIMEOUT_UNKNOWN,
        .length =
            jsonv_get_number_or_zero(value, "timeout_us", INT64_MAX / MICROSECOND) * MICROSECOND,
        .left = jsonv_get_number_or_zero(value, "left_us", INT64_MAX / MICROSECOND) * MICROSECOND,
        .syscall = jsonv_get_text(value, "syscall"),
        .object = jsonv_get_text(value, "object"),
        .address = jsonv_get_hex(value, "address"),
        .stream = jsonv_get_text(value, "stream"),
        .socket = read_socket(json_object_get(value, "socket"), arena),
        .age = jsonv_get_seconds(value, "age_s"),
        .unlisted_owners = (size_t)jsonv_get_int(value, "unlisted_owners"),
        .internal = jsonv_get_flag(value, "internal"),
        .wchan = jsonv_get_text(value, "channel"),
        .inferred = jsonv_get_flag(value, "inferred"),
        .shared = jsonv_get_flag(value, "shared"),
        .confirmed = jsonv_get_flag(value, "confirmed"),
    };
    if (json_is_boolean(timed))
        wait->timeout = json_is_true(timed) ? TIMEOUT_SET : TIMEOUT_NONE;
    for (enum wait_kind kind = 0; kind < WAIT_KINDS; kind++) {
        if (text_equal(jsonv_get_text(value, "kind"), wait_kind_name(kind)))
            wait->kind = kind;
    }
    for (enum wait_role role = 0; role < WAIT_ROLES; role++) {
        if (text_equal(jsonv_get_text(value, "role"), wait_role_name(role)))
            wait->role = role;
    }
    wait->orphaned = jsonv_get_choice(value, "orphaned", orphan_reasons, COUNT_OF(orphan_reasons));
    add_owner(wait, json_object_get(value, "owner"), process, arena);
    for (size_t i = 0; i < json_array_size(others); i++)
        add_owner(wait, json_array_get(others, i), process, arena);
    return wait;
}
