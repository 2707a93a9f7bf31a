/* Sorts a snapshot's threads into the entries of its summary, and puts those in the order in which
 * they matter. The summary states facts and blames nobody. */
#include <stdlib.h>
#include <uthash.h>

#include "diagnosis.h"

/* An entry while it is being made. */
struct summary_group {
    uint64_t key;
    thread_ref_list threads;
    struct summary_entry entry;
    struct member_count behind;
    enum {
        RANK_AWAITED, /* other threads wait for these */
        RANK_HELD_UP, /* own code waits for something outside the job, or is denied a processor */
        RANK_WAITING, /* any other wait */
        RANK_AT_WORK,
        RANK_IDLE,
    } rank;
    size_t order; /* of its first thread */
    UT_hash_handle hh;
};

static bool is_at_work(enum activity activity)
{
    return activity >= ACTIVITY_SPINNING && activity != ACTIVITY_IDLE;
}

static uint64_t key_of(const struct thread_facts *facts)
{
    const struct thread *thread = facts->ref.thread;
    if (thread->activity == ACTIVITY_IDLE)
        return 0;
    /* The line that a working thread is caught on is a matter of chance. */
    struct location location = location_of(thread);
    bool by_chance =
        is_at_work(thread->activity) && thread->activity != ACTIVITY_SPINNING && !facts->call.kind;
    uint64_t key = location_hash(&location, !by_chance) * ACTIVITY_KINDS + thread->activity;
    const struct wait *wait = by_chance ? NULL : thread->wait;
    /* Tasks at one location often have a lock or a socket each, and there can be thousands. */
    if (thread->task) {
        key = text_hash(key + (wait ? wait->kind + (uint64_t)wait->role * WAIT_KINDS : 0),
                        task_kind_name(thread->task_kind));
    } else if (known_call_replaces_wait(&facts->call, thread) ||
               known_call_awaits_ranks(&facts->call)) {
        key = text_hash(key, facts->call.name);
    } else if (wait) {
        /* Each worker has a pipe of its own, but they all mean the same. */
        bool is_anonymous = wait->object && (text_starts_with(wait->object, "pipe:[") ||
                                             text_starts_with(wait->object, "socket:["));
        key = text_hash(key + wait->kind + (uint64_t)wait->role * WAIT_KINDS,
                        is_anonymous ? wait->stream : wait->object);
    }
    return key | 1;
}

static unsigned rank_of(const struct diagnosis *diagnosis, const struct summary_group *group)
{
    const struct thread_ref *first = group->threads.items;
    const struct wait *wait = first->thread->wait;
    if (group->entry.activity == ACTIVITY_IDLE)
        return RANK_IDLE;
    const struct thread_facts *facts = thread_facts_of(diagnosis, first);
    bool task_is_at_work = first->thread->task && group->entry.activity != ACTIVITY_BLOCKED;
    if ((group->entry.behind && !task_is_at_work) ||
        (facts->loop_tasks && wait_chain_occupies_loop(facts)))
        return RANK_AWAITED;
    if (is_at_work(group->entry.activity) || task_is_at_work)
        return RANK_AT_WORK;
    const struct frame *frame = location_of(first->thread).frame;
    bool supervises = wait && (wait->kind == WAIT_CHILD || wait->role == ROLE_CHILD);
    bool rests = first->thread->task && wait && wait->kind == WAIT_SLEEP;
    bool is_held_up = !facts->next && !supervises && !rests && frame &&
                      (frame_origin(frame) == OWN_PYTHON || first->thread->state != 'S');
    return is_held_up ? RANK_HELD_UP : RANK_WAITING;
}

static int compare_groups(const void *left, const void *right)
{
    const struct summary_group *a = *(struct summary_group *const *)left;
    const struct summary_group *b = *(struct summary_group *const *)right;
    return compare_u64(a->rank, b->rank) ?: compare_u64(b->entry.behind, a->entry.behind)
               ?: compare_u64(b->threads.count, a->threads.count)
               ?: compare_u64(a->order, b->order);
}

typedef LIST(struct summary_group *) summary_group_list;

static summary_group_list group_threads(struct diagnosis *diagnosis)
{
    summary_group_list groups = {0};
    struct summary_group *index = NULL, *group;
    FOR_EACH (process, &diagnosis->snapshot->processes) {
        for (size_t i = 0; i < process_member_count(process); i++) {
            struct thread *thread = process_member(process, i);
            struct thread_ref ref = {process, thread};
            /* A thread that would pass for idle is not, if a finding shows that it is stuck. */
            if (thread_facts_of(diagnosis, &ref)->accused && thread->activity == ACTIVITY_IDLE)
                thread->activity = ACTIVITY_BLOCKED;
            uint64_t key = key_of(thread_facts_of(diagnosis, &ref));
            HASH_FIND(hh, index, &key, sizeof(key), group);
            if (!group) {
                group = arena_alloc(&diagnosis->scratch, sizeof(*group));
                *group = (struct summary_group){
                    .key = key, .entry.activity = thread->activity, .order = groups.count};
                HASH_ADD(hh, index, key, sizeof(key), group);
                *LIST_PUSH(&diagnosis->scratch, &groups) = group;
            }
            *LIST_PUSH(&diagnosis->scratch, &group->threads) = ref;
        }
    }
    HASH_CLEAR(hh, index);
    return groups;
}

static void add_entry(struct diagnosis *diagnosis, const struct summary_group *group)
{
    summary_list *summary = &diagnosis->snapshot->summary;
    struct summary_entry entry = group->entry;
    entry.text = summary_entry_text(diagnosis, entry.activity, &group->threads, group->behind);
    FOR_EACH (ref, &group->threads) {
        const struct process *process = ref->process;
        process_member(process, process_member_index(process, ref->thread))->entry = summary->count;
        struct thread_id id = thread_id_of(process, ref->thread);
        id.name = NULL;
        *LIST_PUSH(&diagnosis->scratch, id.task ? &entry.tasks : &entry.threads) = id;
    }
    entry.threads = LIST_COPY(diagnosis->arena, entry.threads);
    entry.tasks = LIST_COPY(diagnosis->arena, entry.tasks);
    *LIST_PUSH(diagnosis->arena, summary) = entry;
}

void summary_build(struct diagnosis *diagnosis)
{
    summary_group_list groups = group_threads(diagnosis);
    FOR_EACH (group, &groups) {
        (*group)->behind = wait_chain_count_behind(diagnosis, &(*group)->threads);
        (*group)->entry.behind = member_total((*group)->behind);
        (*group)->rank = rank_of(diagnosis, *group);
    }
    LIST_SORT(&groups, compare_groups);
    diagnosis->snapshot->summary = (summary_list){0};
    FOR_EACH (group, &groups)
        add_entry(diagnosis, *group);
}
