/* The English and the JSON keywords for thread states, progress and kinds of finding. */
#include "lwpstack/present.h"

static const struct {
    const char *name, *title;
} finding_wordings[] = {
    [FINDING_DEADLOCK] = {"deadlock", "Deadlock"},
    [FINDING_ORPHANED_LOCK] = {"orphaned-lock", "Orphaned lock"},
    [FINDING_BLOCKED_BY_PROCESS] = {"blocked-by-process", "Blocked by a process"},
    [FINDING_NO_WAKER] = {"no-waker", "Nobody to wake it"},
    [FINDING_LOST_TASK] = {"lost-task", "Lost task"},
    [FINDING_STOPPED] = {"stopped", "Stopped"},
    [FINDING_FROZEN] = {"frozen", "Frozen"},
    [FINDING_ODD_ONE_OUT] = {"odd-one-out", "Odd one out"},
    [FINDING_COLLECTIVE_MISMATCH] = {"collective-mismatch", "Collectives differ"},
    [FINDING_MISSING_RANK] = {"missing-rank", "Missing rank"},
    [FINDING_CRASH] = {"crash", "Crash"},
    [FINDING_STALL] = {"stall", "Stall"},
};

const char *finding_kind_name(enum finding_kind kind)
{
    return finding_wordings[kind].name;
}

const char *finding_title(enum finding_kind kind)
{
    return finding_wordings[kind].title;
}

static const struct {
    const char *name, *text;
} progress_wordings[PROGRESS_KINDS] = {
    [PROGRESS_NEVER_WOKE] = {"never-woke", "never woke"},
    [PROGRESS_POLLING] = {"polling", "polling in one place"},
    [PROGRESS_STARVED] = {"starved", "starved of the GIL"},
    [PROGRESS_SPINNING] = {"spinning", "spinning in one place"},
    [PROGRESS_ADVANCING] = {"advancing", "advancing"},
};

const char *progress_name(enum thread_progress progress)
{
    return progress_wordings[progress].name;
}

const char *progress_text(enum thread_progress progress)
{
    return progress_wordings[progress].text;
}

const char *activity_name(enum activity activity)
{
    static const char *const names[ACTIVITY_KINDS] = {
        [ACTIVITY_BLOCKED] = "blocked", [ACTIVITY_STARVED] = "starved",
        [ACTIVITY_POLLING] = "polling", [ACTIVITY_SPINNING] = "spinning",
        [ACTIVITY_RUNNING] = "running", [ACTIVITY_ADVANCING] = "advancing",
        [ACTIVITY_IDLE] = "idle",
    };
    return names[activity];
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
