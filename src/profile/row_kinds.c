/* Decides what each row's time was spent on, why it waited, and which line of own code it
 * belongs to. Most rows are of running threads, and are judged from facts that are worked out once
 * for each stack. */
#include <string.h>

#include "accounting.h"

/* A thread stays in a wait if it spends all but one part in this many of its time there. */
#define ELSEWHERE_PART 50
/* A thread may use this much CPU time to start, and still count as never woken. */
#define START_TIME MILLISECOND

struct frame_facts {
    enum origin origin;
    enum origin origin_by_path; /* of a Python frame, whatever --own says */
    bool is_own, forks, is_known_call;
};

struct stack_facts {
    const struct frame *own, *foreign;
    const struct frame *python; /* the innermost Python frame */
    const char *interpreter;    /* the module of the innermost evaluator */
    bool in_library;            /* a native library runs inside the innermost Python frame */
    bool in_known_call;         /* a frame inside the innermost own one may be a known call */
};

bool frame_is_of_interpreter(const struct frame *frame, const char *interpreter)
{
    return frame->module &&
           (frame->module == interpreter || strstr(frame->module, "/lib-dynload/"));
}

static struct frame_facts facts_of_frame(const struct frame *frame)
{
    enum origin origin = frame_origin(frame);
    return (struct frame_facts){.origin = origin,
                                .origin_by_path = frame->origin ?: origin_guess(frame->file ?: ""),
                                .is_own = origin == OWN_PYTHON || frame_is_own_source(frame),
                                .forks = frame_role(frame) == FRAME_FORKS,
                                .is_known_call = frame_is_known_call(frame)};
}

/* A comprehension or a lambda has a frame of its own, on the line of the one that it is in. */
static bool is_part_of_line(const struct frame *frame, const struct frame *outer)
{
    return outer && frame->function && *frame->function == '<' && frame->file == outer->file &&
           frame->line == outer->line;
}

static struct stack_facts facts_after(struct stack_facts facts, const struct frame *frame,
                                      const struct frame_facts *frames)
{
    const struct frame_facts *own = &frames[stack_table_frame_id(frame)];
    if (frame->kind == FRAME_NOTE)
        return facts;
    if (own->forks)
        facts.own = facts.foreign = NULL;
    if (own->is_own && !is_part_of_line(frame, facts.own))
        facts.own = frame;
    facts.in_known_call = own->is_known_call || (facts.in_known_call && !own->is_own);
    if (!facts.foreign || own->origin <= frames[stack_table_frame_id(facts.foreign)].origin)
        facts.foreign = frame;
    if (frame->plumbing)
        facts.interpreter = frame->module;
    if (frame->kind == FRAME_PYTHON) {
        facts.python = frame;
        facts.in_library = false;
    } else if (own->origin == OWN_NATIVE && frame->module) {
        facts.in_library |= !frame_is_of_interpreter(frame, facts.interpreter);
    }
    return facts;
}

/* Fills `frames`, which is indexed by frame ID, and returns an array that is indexed by stack ID.
 */
static const struct stack_facts *facts_of_stacks(const struct stack_table *table,
                                                 struct frame_facts *frames, struct arena *arena)
{
    struct stack_facts *stacks = arena_alloc(arena, (table->stacks.count + 1) * sizeof(*stacks));
    FOR_EACH (frame, &table->frames)
        frames[stack_table_frame_id(*frame)] = facts_of_frame(*frame);
    FOR_EACH (item, &table->stacks) {
        const struct stack *stack = *item;
        stacks[stack->id] =
            facts_after(stacks[stack->caller ? stack->caller->id : 0], stack->frame, frames);
    }
    return stacks;
}

struct thread profile_row_thread(const struct profile_row *row, struct arena *arena)
{
    struct thread thread = {.tid = row->thread->tid, .state = row->flags.state};
    thread.frames.capacity = row->stack ? row->stack->depth : 0;
    thread.frames.items = arena_reserve(arena, thread.frames.capacity * sizeof(struct frame));
    for (const struct stack *stack = row->stack; stack; stack = stack->caller)
        thread.frames.items[thread.frames.count++] = *stack->frame;
    return thread;
}

/* A recording may lack the origins of its frames, and guessing one each time is slow. */
static struct thread thread_with_origins(const struct profile_row *row,
                                         const struct frame_facts *frames, struct arena *arena)
{
    struct thread thread = profile_row_thread(row, arena);
    struct frame *copy = thread.frames.items;
    for (const struct stack *stack = row->stack; stack; stack = stack->caller, copy++) {
        if (copy->kind == FRAME_PYTHON)
            copy->origin = frames[stack_table_frame_id(stack->frame)].origin_by_path;
    }
    return thread;
}

static enum time_kind kind_of_running(const struct profile_row *row,
                                      const struct stack_facts *facts)
{
    /* The interpreter has no Python frame while it starts and ends. */
    if (!row->stack || !facts->python)
        return row->flags.holds_gil ? TIME_PYTHON : TIME_NATIVE;
    if (facts->in_library)
        return TIME_NATIVE;
    /* The interpreter lets go of the GIL only around work that is not its own. Without native
     * frames, that is all that tells. Python 2.7 also passes it on often, through a semaphore. */
    bool has_released_gil = row->thread->times[MODE_GIL] && !row->flags.holds_gil;
    bool in_system = frame_origin(row->stack->frame) >= SYSTEM_NATIVE &&
                     wait_class_of_stack(row->stack) != WAIT_CLASS_LOCK;
    return has_released_gil && (in_system || row->flags.read_running) ? TIME_NATIVE : TIME_PYTHON;
}

static enum time_kind kind_of_call(const struct profile_row *row, const struct thread *thread)
{
    struct process process = {.pid = row->thread->pid, .python_version = ""};
    struct known_call call = known_call_of(&process, thread);
    if (known_call_awaits_ranks(&call))
        return TIME_RANKS;
    return call.kind == CALL_GPU ? TIME_GPU : TIME_OTHER_WAIT;
}

static void classify_wait(struct profile_row *row, const struct thread *thread)
{
    static const enum time_kind kinds[WAIT_CLASSES] = {[WAIT_CLASS_UNKNOWN] = TIME_OTHER_WAIT,
                                                       [WAIT_CLASS_LOCK] = TIME_LOCK,
                                                       [WAIT_CLASS_IO] = TIME_IO,
                                                       [WAIT_CLASS_SLEEP] = TIME_SLEEP,
                                                       [WAIT_CLASS_CHILD] = TIME_CHILD};
    enum wait_class wait_class =
        wait_class_refine(thread, row->flags.wait_class ?: wait_class_of_stack(row->stack));
    if (row->flags.state == 'D' && wait_class != WAIT_CLASS_CHILD)
        wait_class = WAIT_CLASS_IO;
    row->kind =
        row->flags.state == 'S' || row->flags.state == 'D' ? kinds[wait_class] : TIME_OTHER_WAIT;
    int64_t lifetime = row->thread->times[MODE_WALL];
    struct wait_history history = {.is_main = thread->tid == row->thread->pid,
                                   .stays = lifetime - row->times[MODE_WALL] <=
                                            lifetime / ELSEWHERE_PART,
                                   .never_woke = row->thread->account.is_measured &&
                                                 row->thread->times[MODE_CPU] <= START_TIME};
    if (!(row->flags.holds_gil && thread_innermost_python(thread)))
        row->motive = wait_motive_of(thread, wait_class, history);
}

static void classify_row(struct profile_row *row, const struct stack_facts *facts,
                         const struct frame_facts *frames, struct arena *scratch)
{
    const struct row_flags *flags = &row->flags;
    row->own_frame = facts->own;
    row->foreign_frame = facts->foreign;
    if (row->thread->task_kind) {
        row->kind = TIME_SUSPENDED;
        row->motive = facts->own ? MOTIVE_WORK : MOTIVE_IDLE;
        return;
    }
    if (flags->unsampled || flags->queued || flags->awaits_gil) {
        row->kind = flags->unsampled ? TIME_UNSAMPLED : TIME_PROCESSOR;
        row->kind = flags->awaits_gil ? TIME_GIL : row->kind;
        return;
    }
    struct thread thread = {0};
    if (flags->state != 'R' || facts->in_known_call)
        thread = thread_with_origins(row, frames, scratch);
    row->kind = facts->in_known_call ? kind_of_call(row, &thread) : TIME_OTHER_WAIT;
    if (row->kind != TIME_OTHER_WAIT)
        return;
    if (flags->state == 'R')
        row->kind = kind_of_running(row, facts);
    else
        classify_wait(row, &thread);
}

/* The time of a line's running samples that have native frames. */
struct line_evidence {
    int64_t python, native, ranks;
};

static void add_evidence(struct line_evidence *line, const struct profile_row *row)
{
    int64_t time = row->times[MODE_WALL];
    line->python += row->kind == TIME_PYTHON || row->kind == TIME_GIL ? time : 0;
    line->native += row->kind == TIME_NATIVE ? time : 0;
    line->ranks += row->kind == TIME_RANKS ? time : 0;
}

static enum time_kind kind_by_evidence(const struct line_evidence *line, enum time_kind kind)
{
    if ((kind == TIME_NATIVE || kind == TIME_PYTHON) && line->ranks > line->python + line->native)
        return TIME_RANKS;
    return kind == TIME_NATIVE && line->python > line->native ? TIME_PYTHON : kind;
}

/* A thread that runs without the GIL is in native code, spins in a collective, or is passing the
 * GIL on or taking it. If its native frames were not read, the samples of that line that have them
 * decide. */
static void resolve_unread_rows(struct profile *profile, const struct stack_facts *facts,
                                struct arena *arena)
{
    struct line_evidence *lines =
        arena_alloc(arena, (profile->stacks.frames.count + 1) * sizeof(*lines));
    for (int is_unread = 0; is_unread <= 1; is_unread++) {
        FOR_EACH (item, &profile->all_rows) {
            struct profile_row *row = *item;
            const struct frame *python = row->stack ? facts[row->stack->id].python : NULL;
            if (!python || row->flags.read_running != is_unread || row->flags.holds_gil ||
                row->flags.state != 'R')
                continue;
            struct line_evidence *line = &lines[stack_table_frame_id(python)];
            if (is_unread)
                row->kind = kind_by_evidence(line, row->kind);
            else
                add_evidence(line, row);
        }
    }
}

void rows_classify(struct profile *profile)
{
    SCOPED_ARENA(arena);
    SCOPED_ARENA(scratch);
    struct frame_facts *frames =
        arena_alloc(&arena, (profile->stacks.frames.count + 1) * sizeof(*frames));
    const struct stack_facts *facts = facts_of_stacks(&profile->stacks, frames, &arena);
    FOR_EACH (item, &profile->all_rows) {
        struct profile_row *row = *item;
        arena_reuse(&scratch);
        classify_row(row, &facts[row->stack ? row->stack->id : 0], frames, &scratch);
        profile->has_own_code |= row->own_frame != NULL;
    }
    resolve_unread_rows(profile, facts, &arena);
    rows_mark_idle(profile);
    profile->is_classified = true;
}
