/* The English and the JSON keywords for waits. */
#include <inttypes.h>
#include <string.h>

#include "lwpstack/present.h"

#define MAX_OWNERS_NAMED 3

/* A wait is described as: verb, object, owners, timeout, wchan. */
static const struct wait_wording {
    const char *name;           /* the keyword in JSON */
    const char *verb;           /* in the plural; "s" is added for one thread */
    const char *without_object; /* follows the verb if no object is named */
    const char *before_object;  /* precedes the object; "" if this kind names no object */
    const char *before_owners;  /* precedes the owners; NULL means ", held by" */
    const char *brief;          /* for wait_text_brief; NULL means the syscall's name */
} wait_wordings[WAIT_KINDS] = {
    [WAIT_SYSCALL] = {"call", "wait", "in the kernel", "on ", NULL, NULL},
    [WAIT_SLEEP] = {"sleep", "sleep", "", "", NULL, "sleep"},
    [WAIT_SIGNAL] = {"signal", "wait", "for a signal", "", NULL, "signal"},
    [WAIT_READ] = {"read", "wait", "to read", "to read ", ", written by", "read"},
    [WAIT_WRITE] = {"write", "wait", "to write", "to write to ", ", read by", "write"},
    [WAIT_ACCEPT] = {"accept", "wait", "for a connection", "for a connection on ", NULL, "accept"},
    [WAIT_CONNECT] = {"connect", "wait", "to connect", "to connect ", NULL, "connect"},
    [WAIT_POLL] = {"poll", "wait", "in poll", "in poll on ", NULL, "poll"},
    [WAIT_SELECT] = {"select", "wait", "in select", "in select on ", NULL, "select"},
    [WAIT_EPOLL] = {"epoll", "wait", "in epoll", "in epoll on ", NULL, "epoll"},
    [WAIT_CHILD] = {"child", "wait", "for a child", "", ":", "child"},
    [WAIT_FILE_LOCK] = {"file-lock", "wait", "for a file lock", "for a lock on ", ", held by",
                        "file lock"},
    [WAIT_AWAIT] = {"await", "wait", "to be resumed", "", NULL, "await"},
    [WAIT_FUTEX] = {"futex", "wait", "on a futex", "on futex ", NULL, "futex"},
    [WAIT_MUTEX] = {"mutex", "wait", "for a mutex", "for mutex ", ", held by", "mutex"},
    [WAIT_RWLOCK] = {"rwlock", "wait", "for an rwlock", "for rwlock ", ", held by", "rwlock"},
    [WAIT_CONDVAR] = {"condvar", "wait", "on a condition variable", "on condition variable ", NULL,
                      "condvar"},
    [WAIT_SEMAPHORE] = {"semaphore", "wait", "for a semaphore", "for semaphore ", NULL,
                        "semaphore"},
    [WAIT_BARRIER] = {"barrier", "wait", "at a barrier", "at barrier ", NULL, "barrier"},
    [WAIT_JOIN] = {"join", "wait", "to join", "", "", "join"},
    [WAIT_GIL] = {"gil", "wait", "for the GIL", "", ", held by", "the GIL"},
    [WAIT_PYTHON_LOCK] = {"python-lock", "wait", "for a Lock", "for Lock ", ", held by", "Lock"},
    [WAIT_PYTHON_RLOCK] = {"python-rlock", "wait", "for an RLock", "for RLock ", ", held by",
                           "RLock"},
    [WAIT_PYTHON_CONDITION] = {"python-condition", "wait", "on a Condition", "on Condition ", NULL,
                               "Condition"},
    [WAIT_PYTHON_EVENT] = {"python-event", "wait", "for an Event", "for Event ", NULL, "Event"},
    [WAIT_PYTHON_QUEUE] = {"python-queue", "wait", "on a Queue", "on Queue ", NULL, "Queue"},
    [WAIT_PYTHON_SEMAPHORE] = {"python-semaphore", "wait", "for a Semaphore", "for Semaphore ",
                               NULL, "Semaphore"},
    [WAIT_PYTHON_BARRIER] = {"python-barrier", "wait", "at a Barrier", "at Barrier ", NULL,
                             "Barrier"},
    [WAIT_PYTHON_JOIN] = {"python-join", "wait", "to join", "", "", "join"},
};

/* A role's wording replaces that of the wait's kind. */
static const struct wait_wording role_wordings[WAIT_ROLES] = {
    [ROLE_IMPORT_LOCK] = {"import-lock", "wait", "for the import lock",
                          "for the import lock of module ", NULL, "import"},
    [ROLE_BUFFER_LOCK] = {"buffer-lock", "wait", "for the lock of a buffered file",
                          "for the lock of the buffered file ", NULL, "file buffer"},
    [ROLE_PROCESS_LOCK] = {"process-lock", "wait", "for a multiprocessing lock",
                           "for multiprocessing lock ", NULL, "mp lock"},
    [ROLE_PROCESS_SEMAPHORE] = {"process-semaphore", "wait",
                                "on a multiprocessing Semaphore, Event or Condition",
                                "on multiprocessing semaphore ", ", shared only by",
                                "mp semaphore"},
    [ROLE_STATIC_GUARD] = {"static-guard", "wait", "for a C++ static to be initialised", "", " by",
                           "C++ static"},
    [ROLE_ONCE] = {"once", "wait", "for a once-only initialisation", "for once-flag ", ", run by",
                   "once"},
    [ROLE_LOADER_LOCK] = {"loader-lock", "wait", "for the dynamic loader's lock", "", NULL,
                          "loader lock"},
    [ROLE_OPENMP] = {"openmp", "wait", "for its team of OpenMP threads", "", NULL, "OpenMP"},
    [ROLE_STOPS_WORLD] = {"stops-world", "wait", "to stop the world", "", ", held up by",
                          "stop-the-world"},
    [ROLE_WORLD_STOPPED] = {"world-stopped", "wait", "for the world to start again", "",
                            ", stopped by", "stopped world"},
    [ROLE_FUTURE] = {"future", "wait", "for a future", "for future ", ", whose work is with",
                     "future"},
    [ROLE_QUEUED_FUTURE] = {"queued-future", "wait", "for a future", "for future ",
                            ", queued in the executor behind", "future"},
    [ROLE_POOL_RESULT] = {"pool-result", "wait", "for a result of a Pool", "for Pool result ",
                          " from", "Pool result"},
    [ROLE_CONNECTION_POOL] = {"connection-pool", "wait", "for a connection from an empty pool", "",
                              NULL, "connection pool"},
    [ROLE_CHILD] = {"child", "wait", "for a child", "", ":", "child"},
    [ROLE_LOCK_FILE] = {"lock-file", "poll", "a lock file", "the lock file ", NULL, "lock file"},
    [ROLE_EXIT] = {"exit", "wait", "at the exit for a thread that is no daemon", "", ":", "exit"},
    [ROLE_LOADER] = {"loader", "wait", "for a batch", "", " from loader worker", "batch"},
    [ROLE_LWPSTACK] = {"lwpstack", "wait", "for lwpstack itself", "", NULL, "lwpstack"},
    [ROLE_TURN] = {"turn", "wait", "for a turn on the event loop", "", NULL, "turn"},
    [ROLE_THREAD] = {"thread", "wait", "for a worker thread", "", ":", "thread"},
    [ROLE_QUEUE_FULL] = {"queue-full", "wait", "for room in a full Queue", "for room in Queue ",
                         NULL, "full Queue"},
    [ROLE_QUEUE_JOIN] = {"queue-join", "wait", "to join a Queue", "to join Queue ", NULL, "Queue"},
    [ROLE_POOL_SLOT] = {"pool-slot", "wait", "for a place in a full Pool", "for a place in Pool ",
                        ", filled by", "full Pool"},
    [ROLE_WEBSOCKET] = {"websocket", "wait", "for a message on a WebSocket", "", NULL, "WebSocket"},
    [ROLE_TASK] = {"task", "wait", "for another task", "", "", "task"},
    [ROLE_TASKS] = {"tasks", "wait", "for several tasks", "", "", "tasks"},
    [ROLE_GATHER] = {"gather", "wait", "for a gather", "", " of", "gather"},
    [ROLE_TASK_GROUP] = {"task-group", "wait", "for a TaskGroup", "", " of", "TaskGroup"},
    [ROLE_NURSERY] = {"nursery", "wait", "for a nursery", "", " of", "nursery"},
};

static const struct wait_wording *wording_of(const struct wait *wait)
{
    return wait->role ? &role_wordings[wait->role] : &wait_wordings[wait->kind];
}

const char *wait_role_name(enum wait_role role)
{
    return role_wordings[role].name;
}

const char *wait_kind_name(enum wait_kind kind)
{
    return wait_wordings[kind].name;
}

/* Says what is waited for: by name if possible, or else by address, or else by kind alone. */
static const char *object_text(const struct wait *wait, struct arena *arena)
{
    const struct wait_wording *wording = wording_of(wait);
    if (wait->kind == WAIT_SYSCALL && wait->syscall)
        return arena_printf(arena, "in %s%s%s", wait->syscall, wait->object ? " on " : "",
                            wait->object ?: "");
    if (*wording->before_object && wait->object && wait->stream)
        return arena_printf(arena, "%s%s (%s)", wording->before_object, wait->object, wait->stream);
    if (*wording->before_object && wait->object)
        return arena_printf(arena, "%s%s", wording->before_object, wait->object);
    if (*wording->before_object && wait->address && !wait->role)
        return arena_printf(arena, "%s0x%" PRIx64, wording->before_object, wait->address);
    if ((wait->role == ROLE_TASK || wait->role == ROLE_TASKS) && wait->owners.count)
        return "for";
    bool is_join = wait->kind == WAIT_JOIN || wait->kind == WAIT_PYTHON_JOIN;
    return is_join && !wait->owners.count && !wait->role ? "to join a thread"
                                                         : wording->without_object;
}

static const char *owner_names_text(const struct wait *wait, struct arena *arena)
{
    size_t count = wait->owners.count;
    if (!count)
        return "";
    const char *text = wording_of(wait)->before_owners ?: ", held by";
    if (wait->socket && !wait->role)
        text = wait->socket->not_accepted ? ", not yet accepted by" : ", whose peer is";
    else if (wait_is_multiplexed(wait) && !wait->role)
        text = ", whose other end is in";
    /* The workers of a server or a pool have one command, and a pool's own threads tell nothing. */
    number_list pids = {0};
    FOR_EACH (owner, &wait->owners) {
        if (!owner->tid && !owner->task && text_equal(owner->name, wait->owners.items->name))
            *LIST_PUSH(arena, &pids) = owner->pid;
    }
    if (wait->role == ROLE_LOADER && pids.count == count)
        return arena_printf(arena, "%s%s %s", text, count == 1 ? "" : "s",
                            ranges_text(&pids, MAX_OWNERS_NAMED, arena));
    bool is_pool = wait->role == ROLE_FUTURE || wait->role == ROLE_POOL_RESULT;
    if (pids.count && (is_pool || (pids.count == count && count > 1)))
        return arena_printf(arena, "%s process%s %s (%s)", text, pids.count == 1 ? "" : "es",
                            ranges_text(&pids, MAX_OWNERS_NAMED, arena),
                            wait->owners.items->name ?: "?");
    bool are_all = wait_is_for_tasks(wait) || wait->kind == WAIT_PYTHON_SEMAPHORE;
    size_t named = min_u64(count, MAX_OWNERS_NAMED), more = count - named + wait->unlisted_owners;
    for (size_t i = 0; i < named; i++) {
        const char *separator = are_all ? " and" : " or";
        if (are_all && (more || i + 1 < named))
            separator = ",";
        text = arena_printf(arena, "%s%s %s", text, i ? separator : "",
                            thread_id_text(&wait->owners.items[i], arena));
    }
    if (more)
        text = arena_printf(arena, "%s %s %zu more", text, are_all ? "and" : "or", more);
    return text;
}

/* Says that the owner no longer exists, in words that follow owner_names_text. If the loss is only
 * inferred, the waiter may instead have taken the lock itself. */
static const char *orphan_text(const struct wait *wait)
{
    if (wait->orphaned == ORPHANED_BY_SHUTDOWN)
        return ", but the interpreter is shutting down and lets no other thread run";
    if (wait->orphaned && wait->role == ROLE_OPENMP)
        return ", which did not come along in the fork";
    if (wait->orphaned && wait->role >= ROLE_FUTURE && wait->role <= ROLE_POOL_RESULT)
        return ", but the threads of that pool or executor did not come along in the fork";
    if (wait->orphaned && wait->role == ROLE_PROCESS_LOCK)
        return ", held by a process that has died";
    if (wait->orphaned == ORPHANED_BY_EXIT) {
        if (wait->owners.count)
            return ", which has exited";
        return wait->inferred ? ", held by itself or by a thread that has exited"
                              : ", held by a thread that has exited";
    }
    if (wait->orphaned == ORPHANED_BY_FORK) {
        if (wait->owners.count)
            return " since before the fork";
        return wait->inferred ? ", held by itself or since before the fork"
                              : ", held since before the fork";
    }
    return "";
}

static const char *owners_text(const struct wait *wait, struct arena *arena)
{
    const char *text =
        arena_printf(arena, "%s%s", owner_names_text(wait, arena), orphan_text(wait));
    if (wait->socket && wait->socket->joined && wait->owners.count)
        text = arena_printf(arena, "%s on %s", text, wait->owners.items->host ?: "another host");
    return wait->inferred && *text ? arena_printf(arena, "%s (inferred)", text) : text;
}

/* Writes a round duration as a programmer would, as in "90 s" or "10 min", where
 * clock_format_duration would add zeros or split it into two units. */
static const char *duration_text(int64_t length, struct arena *arena)
{
    if (length >= HOUR && length % HOUR == 0)
        return arena_printf(arena, "%" PRId64 " h", length / HOUR);
    if (length > MINUTE && length < 2 * HOUR && length % MINUTE == 0)
        return arena_printf(arena, "%" PRId64 " min", length / MINUTE);
    if (length >= SECOND && length < 2 * MINUTE && length % SECOND == 0)
        return arena_printf(arena, "%" PRId64 " s", length / SECOND);
    return clock_format_duration(arena, length);
}

static const char *timeout_text(const struct wait *wait, struct arena *arena)
{
    bool is_sleep = wait->kind == WAIT_SLEEP;
    if (is_sleep && wait->role)
        return wait->length ? arena_printf(arena, ", every %s", duration_text(wait->length, arena))
                            : "";
    /* A loader wakes every few seconds, only to see that its workers are alive. */
    if (wait->timeout == TIMEOUT_UNKNOWN || wait->role == ROLE_LOADER)
        return "";
    if (wait->timeout == TIMEOUT_NONE) {
        if (wait->kind == WAIT_GIL)
            return "";
        return is_sleep ? " for ever" : ", no timeout";
    }
    if (wait->length)
        return arena_printf(arena, is_sleep ? " for %s" : ", timeout %s",
                            duration_text(wait->length, arena));
    if (wait->left)
        return arena_printf(arena, is_sleep ? " for at most %s more" : ", timeout within %s",
                            duration_text(wait->left, arena));
    return is_sleep ? "" : ", with a timeout";
}

const char *wait_text(const struct wait *wait, bool plural, struct arena *arena)
{
    const char *object = object_text(wait, arena);
    const char *verb = arena_printf(arena, "%s%s", wording_of(wait)->verb, plural ? "" : "s");
    const char *wchan = wait->wchan ? arena_printf(arena, ", wait channel %s", wait->wchan) : "";
    return arena_printf(arena, "%s%s%s%s%s%s", verb, *object ? " " : "", object,
                        owners_text(wait, arena), timeout_text(wait, arena), wchan);
}

const char *wait_text_brief(const struct wait *wait, struct arena *arena)
{
    const char *brief = wording_of(wait)->brief;
    if (!brief)
        brief = wait->syscall ?: "the kernel";
    const char *detail = wait->object;
    if (wait->kind == WAIT_SLEEP && wait->length && !wait->role)
        detail = duration_text(wait->length, arena);
    /* A wait for a child or a join has no object, so name its owner if there is only one. */
    if (!*wording_of(wait)->before_object && wait->kind != WAIT_GIL && wait->owners.count == 1)
        detail = wait->owners.items[0].name;
    return detail ? arena_printf(arena, "%s %s", brief, detail) : brief;
}

const char *wait_age_text(int64_t age, struct arena *arena)
{
    if (age < SECOND)
        return NULL;
    int64_t unit = age < 2 * MINUTE ? SECOND : MINUTE;
    return arena_printf(arena, "for at least %s", duration_text(age / unit * unit, arena));
}

const char *socket_text(const struct socket_state *socket, struct arena *arena)
{
    const char *text = "", *silence = wait_age_text(socket->silence, arena);
    if (socket->local && socket->remote)
        text = arena_printf(arena, ", this end is %s", socket->local);
    if (socket->has_queues)
        text = arena_printf(arena, "%s, %" PRId64 " bytes unread and %" PRId64 " unsent", text,
                            socket->unread, socket->unsent);
    if (silence)
        text = arena_printf(arena, "%s, no data has come %s", text, silence);
    return *text ? text + strlen(", ") : NULL;
}
