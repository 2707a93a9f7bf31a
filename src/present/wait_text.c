/* Waits, findings and progress, as people and programs read them. */
#include <inttypes.h>
#include <string.h>

#include "lwpstack/present.h"

#define MAX_OWNERS_NAMED 3

static const struct wording {
    const char *name;
    const char *verb;     /* for several threads */
    const char *nameless; /* what follows it, with no object to name */
    const char *lead;     /* what comes before the object */
    const char *owned;    /* and before the owners */
    const char *brief;
} wordings[WAIT_KINDS] = {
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

const char *wait_kind_name(enum wait_kind kind)
{
    return wordings[kind].name;
}

const char *thread_id_text(const struct thread_id *party, struct arena *arena)
{
    if (party->tid)
        return party->name ? arena_printf(arena, "%s (%d)", party->name, party->tid)
                           : arena_printf(arena, "thread %d", party->tid);
    return party->name ? arena_printf(arena, "process %d (%s)", party->pid, party->name)
                       : arena_printf(arena, "process %d", party->pid);
}

static const char *object_words(const struct wait *wait, struct arena *arena)
{
    const struct wording *wording = &wordings[wait->kind];
    if (wait->kind == WAIT_SYSCALL && wait->syscall)
        return arena_printf(arena, "in %s%s%s", wait->syscall, wait->object ? " on " : "",
                            wait->object ?: "");
    if (*wording->lead && wait->object)
        return arena_printf(arena, "%s%s", wording->lead, wait->object);
    if (*wording->lead && wait->address)
        return arena_printf(arena, "%s0x%" PRIx64, wording->lead, wait->address);
    bool joins = wait->kind == WAIT_JOIN || wait->kind == WAIT_PYTHON_JOIN;
    return joins && !wait->owners.count ? "to join a thread" : wording->nameless;
}

static const char *owner_words(const struct wait *wait, struct arena *arena)
{
    size_t count = wait->owners.count;
    const char *words = "";
    for (size_t i = 0; i < min_u64(count, MAX_OWNERS_NAMED); i++)
        words = arena_printf(arena, "%s %s",
                             i ? arena_printf(arena, "%s or", words)
                               : wordings[wait->kind].owned ?: ", held by",
                             thread_id_text(&wait->owners.items[i], arena));
    if (count > MAX_OWNERS_NAMED)
        words = arena_printf(arena, "%s or %zu more", words, count - MAX_OWNERS_NAMED);
    if (wait->orphaned == ORPHANED_BY_EXIT)
        words = count            ? arena_printf(arena, "%s, which has exited", words)
                : wait->inferred ? ", held by itself or by a thread that has exited"
                                 : ", held by a thread that has exited";
    if (wait->orphaned == ORPHANED_BY_FORK)
        words = count            ? arena_printf(arena, "%s since before the fork", words)
                : wait->inferred ? ", held by itself or since before the fork"
                                 : ", held since before the fork";
    return wait->inferred && *words ? arena_printf(arena, "%s (inferred)", words) : words;
}

/* As in 90 s or 10 min, where the usual form would add zeros. */
static const char *length_words(int64_t length, struct arena *arena)
{
    if (length >= HOUR && length % HOUR == 0)
        return arena_printf(arena, "%" PRId64 " h", length / HOUR);
    if (length > MINUTE && length < 2 * HOUR && length % MINUTE == 0)
        return arena_printf(arena, "%" PRId64 " min", length / MINUTE);
    if (length >= SECOND && length < 2 * MINUTE && length % SECOND == 0)
        return arena_printf(arena, "%" PRId64 " s", length / SECOND);
    return clock_format_duration(arena, length);
}

static const char *timeout_words(const struct wait *wait, struct arena *arena)
{
    bool sleeps = wait->kind == WAIT_SLEEP;
    if (wait->timeout != TIMEOUT_SET)
        return wait->timeout == TIMEOUT_UNKNOWN || wait->kind == WAIT_GIL ? ""
               : sleeps                                                   ? " for ever"
                                                                          : ", no timeout";
    if (wait->length)
        return arena_printf(arena, sleeps ? " for %s" : ", timeout %s",
                            length_words(wait->length, arena));
    if (wait->left)
        return arena_printf(arena, sleeps ? " for at most %s more" : ", timeout within %s",
                            length_words(wait->left, arena));
    return sleeps ? "" : ", with a timeout";
}

const char *wait_text(const struct wait *wait, bool plural, struct arena *arena)
{
    const char *object = object_words(wait, arena);
    return arena_printf(arena, "%s%s%s%s%s%s%s%s", wordings[wait->kind].verb, plural ? "" : "s",
                        *object ? " " : "", object, owner_words(wait, arena),
                        timeout_words(wait, arena), wait->wchan ? ", wait channel " : "",
                        wait->wchan ?: "");
}

const char *wait_text_brief(const struct wait *wait, struct arena *arena)
{
    const char *brief = wordings[wait->kind].brief ?: wait->syscall ?: "the kernel";
    const char *detail = wait->object;
    if (wait->kind == WAIT_SLEEP && wait->length)
        detail = length_words(wait->length, arena);
    if (!*wordings[wait->kind].lead && wait->kind != WAIT_GIL && wait->owners.count == 1)
        detail = wait->owners.items[0].name;
    return detail ? arena_printf(arena, "%s %s", brief, detail) : brief;
}

static const char *const findings[][2] = {
    [FINDING_DEADLOCK] = {"deadlock", "Deadlock"},
    [FINDING_ORPHANED_LOCK] = {"orphaned-lock", "Orphaned lock"},
    [FINDING_BLOCKED_BY_PROCESS] = {"blocked-by-process", "Blocked by a process"},
    [FINDING_ODD_ONE_OUT] = {"odd-one-out", "Odd one out"},
    [FINDING_CRASH] = {"crash", "Crash"},
    [FINDING_STALL] = {"stall", "Stall"},
};

const char *finding_kind_name(enum finding_kind kind)
{
    return findings[kind][0];
}

const char *finding_title(enum finding_kind kind)
{
    return findings[kind][1];
}

static const char *const progresses[PROGRESS_KINDS][2] = {
    [PROGRESS_NEVER_WOKE] = {"never-woke", "never woke"},
    [PROGRESS_SPINNING] = {"spinning", "spinning in one place"},
    [PROGRESS_ADVANCING] = {"advancing", "advancing"},
};

const char *progress_name(enum thread_progress progress)
{
    return progresses[progress][0];
}

const char *progress_text(enum thread_progress progress)
{
    return progresses[progress][1];
}

const char *state_text(char state, struct arena *arena)
{
    switch (state) {
    case 'R':
        return "running";
    case 'S':
        return "sleeping";
    case 'D':
        return "in uninterruptible sleep (D)";
    case 'T':
        return "stopped";
    case 't':
        return "stopped by a tracer";
    default:
        return arena_printf(arena, "in state %c", state);
    }
}
