#include <stdlib.h>
#include <string.h>
#include <uthash.h>

#include "lwpstack/present.h"

/* The groups that share one hash. */
struct bucket {
    uint64_t hash;
    thread_group_list groups;
    UT_hash_handle hh;
};

/* A thread, as it is compared. */
struct candidate {
    struct thread_ref member;
    frame_refs frames;
    const struct frame *call; /* if it runs in one that threads of other processes may share */
    size_t inside;            /* how many of `frames` are that call, or within it */
};

struct grouping {
    const struct view *view;
    struct arena *arena;
    bool many_processes;
    struct bucket *buckets;
};

void thread_refs_add(thread_ref_list *members, const struct process *process,
                     const thread_list *threads, struct arena *arena)
{
    FOR_EACH (thread, threads)
        *LIST_PUSH(arena, members) = (struct thread_ref){process, thread};
}

/* Ranks that wait for each other spin, and each is caught at another point of the same call. */
static const struct frame *spinning_call(const struct grouping *grouping,
                                         const struct thread_ref *member)
{
    const struct thread *thread = member->thread;
    if (!grouping->many_processes || thread->native_truncated || thread->crashed)
        return NULL;
    struct user_location place = location_of(thread);
    bool spins = (thread->state == 'R' || thread->progress == PROGRESS_SPINNING) &&
                 (place.collective || thread->tid == member->process->pid);
    return spins && place.call && place.call->function && !place.call->guessed &&
                   view_shows(grouping->view, place.call)
               ? place.call
               : NULL;
}

static size_t count_inside(const frame_refs *frames, const struct frame *call)
{
    size_t count = 0;
    while (call && count < frames->count && frames->items[count] <= call)
        count++;
    return count;
}

static uint64_t hash_candidate(const struct candidate *candidate)
{
    uint64_t hash = text_hash(0, candidate->call ? candidate->call->function : NULL);
    for (size_t at = candidate->inside; at < candidate->frames.count; at++) {
        const struct frame *frame = candidate->frames.items[at];
        hash += frame->function ? (uint64_t)frame->line : frame->offset;
        hash = text_hash(hash, frame->function);
        for (size_t i = 0; frame->locals && i < frame->locals->count; i++)
            hash = text_hash(hash, frame->locals->items[i].value);
    }
    return hash;
}

static bool frames_match(const struct view *view, const frame_refs *a, size_t from_a,
                         const frame_refs *b, size_t from_b)
{
    if (a->count - from_a != b->count - from_b)
        return false;
    for (; from_a < a->count; from_a++, from_b++) {
        if (a->items[from_a] != b->items[from_b] &&
            !view_frames_equal(view, a->items[from_a], b->items[from_b]))
            return false;
    }
    return true;
}

static bool act_alike(const struct thread *a, const struct thread *b)
{
    return a->state == b->state && !a->wait == !b->wait &&
           (!a->wait || (a->wait->kind == b->wait->kind && a->wait->timeout == b->wait->timeout));
}

/* A reason can end in an address, which is another in each process. */
static bool cuts_match(const char *a, const char *b)
{
    const char *address = a && b ? strstr(a, " 0x") : NULL;
    return address ? strncmp(a, b, (size_t)(address - a) + strlen(" 0x")) == 0 : text_equal(a, b);
}

static bool are_marked_alike(const struct view *view, const struct thread *a,
                             const struct thread *b)
{
    return a->holds_gil == b->holds_gil && a->awaits_gil == b->awaits_gil && a->in_gc == b->in_gc &&
           a->progress == b->progress && a->crashed == b->crashed &&
           (a->read_method == READ_RUNNING) == (b->read_method == READ_RUNNING) &&
           view_is_approximate(view, a) == view_is_approximate(view, b) &&
           cuts_match(view_native_truncated(view, a), view_native_truncated(view, b)) &&
           cuts_match(view_python_truncated(view, a), view_python_truncated(view, b));
}

static bool admit(const struct grouping *grouping, struct thread_group *group,
                  const struct candidate *candidate)
{
    const struct view *view = grouping->view;
    const struct thread *first = group->members.items[0].thread, *thread = candidate->member.thread;
    if (!are_marked_alike(view, first, thread))
        return false;
    if (act_alike(first, thread) && frames_match(view, &group->frames, 0, &candidate->frames, 0))
        return true;
    const struct frame *call =
        candidate->call ? spinning_call(grouping, group->members.items) : NULL;
    if (!call || !text_equal(call->function, candidate->call->function) ||
        !frames_match(view, &group->frames, count_inside(&group->frames, call), &candidate->frames,
                      candidate->inside))
        return false;
    group->shared_call = call;
    return true;
}

static void start_group(const struct grouping *grouping, thread_group_list *groups,
                        const struct thread_ref *member)
{
    struct thread_group *group = LIST_PUSH(grouping->arena, groups);
    group->frames = view_frames(grouping->view, member->thread, grouping->arena);
    *LIST_PUSH(grouping->arena, &group->members) = *member;
}

static void add_member(struct grouping *grouping, const struct thread_ref *member,
                       struct arena *scratch)
{
    struct candidate candidate = {*member, view_frames(grouping->view, member->thread, scratch),
                                  spinning_call(grouping, member), 0};
    candidate.inside = count_inside(&candidate.frames, candidate.call);
    uint64_t hash = hash_candidate(&candidate);
    struct bucket *bucket;
    HASH_FIND(hh, grouping->buckets, &hash, sizeof(hash), bucket);
    if (!bucket) {
        bucket = arena_alloc(grouping->arena, sizeof(*bucket));
        bucket->hash = hash;
        HASH_ADD(hh, grouping->buckets, hash, sizeof(hash), bucket);
    }
    FOR_EACH (group, &bucket->groups) {
        if (admit(grouping, group, &candidate)) {
            *LIST_PUSH(grouping->arena, &group->members) = *member;
            return;
        }
    }
    start_group(grouping, &bucket->groups, member);
}

static int compare_groups(const void *left, const void *right)
{
    const thread_ref_list *a = &((const struct thread_group *)left)->members;
    const thread_ref_list *b = &((const struct thread_group *)right)->members;
    return compare_u64(b->items->thread->crashed, a->items->thread->crashed) ?: compare_u64(b->items->thread->holds_gil, a->items->thread->holds_gil)
               ?: compare_u64(a->count, b->count)
               ?: compare_u64((uintptr_t)a->items->process, (uintptr_t)b->items->process)
               ?: compare_u64((uintptr_t)a->items->thread, (uintptr_t)b->items->thread);
}

thread_group_list group_threads(const thread_ref_list *members, const struct view *view, bool merge,
                                struct arena *arena)
{
    SCOPED_ARENA(scratch);
    thread_group_list groups = {0};
    struct grouping grouping = {.view = view, .arena = arena};
    FOR_EACH (member, members)
        grouping.many_processes |= member->process != members->items->process;
    FOR_EACH (member, members) {
        if (merge)
            add_member(&grouping, member, &scratch);
        else
            start_group(&grouping, &groups, member);
        arena_reuse(&scratch);
    }
    for (const struct bucket *bucket = grouping.buckets; bucket; bucket = bucket->hh.next) {
        FOR_EACH (group, &bucket->groups)
            *LIST_PUSH(arena, &groups) = *group;
    }
    HASH_CLEAR(hh, grouping.buckets);
    if (merge)
        LIST_SORT(&groups, compare_groups);
    return groups;
}
