/* Groups the threads that would be displayed alike. Threads are hashed by their stacks, and then
 * compared in full with the groups that have the same hash. */
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

#include "lwpstack/present.h"

/* The groups that share one hash. */
struct group_bucket {
    uint64_t hash;
    thread_group_list groups;
    UT_hash_handle hh;
};

/* A thread that is about to be put into a group. */
struct group_candidate {
    struct thread_ref ref;
    frame_refs frames;              /* the frames that the view shows */
    const struct frame *spin_frame; /* see find_spin_frame */
    size_t inner_count;             /* how many of `frames` are `spin_frame` or its callees */
};

struct group_builder {
    const struct view *view;
    struct arena *arena;
    bool many_processes;
    struct group_bucket *buckets;
};

void thread_refs_add(thread_ref_list *refs, const struct process *process,
                     const thread_list *threads, struct arena *arena)
{
    FOR_EACH (thread, threads)
        *LIST_PUSH(arena, refs) = (struct thread_ref){.process = process, .thread = thread};
}

/* Ranks that wait for each other busy-wait inside a library call, such as MPI_Allreduce, and each
 * is caught at a different point of it. Returns the frame of that call, so that the frames inside
 * it can be ignored, or NULL if the thread does not seem to be in one. Only a main thread, or a
 * thread in an MPI call, qualifies. */
static const struct frame *find_spin_frame(const struct group_builder *builder,
                                           const struct thread_ref *ref)
{
    const struct thread *thread = ref->thread;
    if (!builder->many_processes || thread->native_truncated || thread->crashed)
        return NULL;
    struct place place = place_of(thread);
    bool spins = (thread->state == 'R' || thread->progress == PROGRESS_SPINNING) &&
                 (place.mpi_function || thread->tid == ref->process->pid);
    const struct frame *frame = place.callee;
    if (!spins || !frame || !frame->function || frame->guessed || !view_shows(builder->view, frame))
        return NULL;
    return frame;
}

/* Counts `spin_frame`, which may be NULL, and its callees. A thread's frames are one array,
 * innermost first, so the callees have lower addresses. */
static size_t count_inner_frames(const frame_refs *frames, const struct frame *spin_frame)
{
    size_t count = 0;
    while (spin_frame && count < frames->count && frames->items[count] <= spin_frame)
        count++;
    return count;
}

/* Leaves out the frames inside the spinning call, so that threads that differ only there get the
 * same hash. */
static uint64_t hash_candidate(const struct view *view, const struct group_candidate *candidate)
{
    uint64_t hash = text_hash(0, candidate->spin_frame ? candidate->spin_frame->function : NULL);
    for (size_t at = candidate->inner_count; at < candidate->frames.count; at++) {
        const struct frame *frame = candidate->frames.items[at];
        if (!frame->function)
            hash += frame->offset;
        else if (view_shows_line(view, frame))
            hash += (uint64_t)frame->line;
        hash = text_hash(hash, frame->function);
        for (size_t i = 0; frame->locals && i < frame->locals->count; i++)
            hash = text_hash(hash, frame->locals->items[i].value);
    }
    return hash;
}

/* Compares two stacks from the given indexes outwards. */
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

static bool same_state_and_wait(const struct thread *a, const struct thread *b)
{
    if (a->state != b->state || (a->activity == ACTIVITY_IDLE) != (b->activity == ACTIVITY_IDLE))
        return false;
    if (!a->wait || !b->wait)
        return !a->wait && !b->wait;
    return a->wait->kind == b->wait->kind && a->wait->role == b->wait->role &&
           a->wait->timeout == b->wait->timeout;
}

/* Compares two reasons for a truncated stack, either of which may be NULL. An address at the end is
 * ignored, because it differs between processes. */
static bool same_truncation(const char *a, const char *b)
{
    const char *address = a && b ? strstr(a, " 0x") : NULL;
    if (!address)
        return text_equal(a, b);
    return strncmp(a, b, (size_t)(address - a) + strlen(" 0x")) == 0;
}

/* Compares what must be equal even for threads that only share a spinning call. */
static bool same_annotations(const struct view *view, const struct thread *a,
                             const struct thread *b)
{
    return a->holds_gil == b->holds_gil && a->awaits_gil == b->awaits_gil && a->in_gc == b->in_gc &&
           a->progress == b->progress && a->crashed == b->crashed && a->task_kind == b->task_kind &&
           view_is_approximate(view, a) == view_is_approximate(view, b) &&
           same_truncation(view_native_truncated(view, a), view_native_truncated(view, b)) &&
           same_truncation(view_python_truncated(view, a), view_python_truncated(view, b));
}

/* Returns whether the candidate belongs in the group; the caller then adds it. If the two match
 * only from a spinning call outwards, this sets the group's `shared_call`. */
static bool try_join_group(const struct group_builder *builder, struct thread_group *group,
                           const struct group_candidate *candidate)
{
    const struct view *view = builder->view;
    const struct thread *first = group->members.items[0].thread, *thread = candidate->ref.thread;
    if (!same_annotations(view, first, thread))
        return false;
    if (same_state_and_wait(first, thread) &&
        frames_match(view, &group->frames, 0, &candidate->frames, 0))
        return true;
    if (!candidate->spin_frame)
        return false;
    const struct frame *spin_frame = find_spin_frame(builder, &group->members.items[0]);
    if (!spin_frame || !text_equal(spin_frame->function, candidate->spin_frame->function))
        return false;
    size_t inner_count = count_inner_frames(&group->frames, spin_frame);
    if (!frames_match(view, &group->frames, inner_count, &candidate->frames,
                      candidate->inner_count))
        return false;
    group->shared_call = spin_frame;
    return true;
}

static void start_group(const struct group_builder *builder, thread_group_list *groups,
                        const struct thread_ref *ref)
{
    struct thread_group *group = LIST_PUSH(builder->arena, groups);
    group->frames = view_frames(builder->view, ref->thread, builder->arena);
    *LIST_PUSH(builder->arena, &group->members) = *ref;
}

static void add_thread(struct group_builder *builder, const struct thread_ref *ref,
                       struct arena *scratch)
{
    struct group_candidate candidate = {
        .ref = *ref,
        .frames = view_frames(builder->view, ref->thread, scratch),
        .spin_frame = find_spin_frame(builder, ref),
    };
    candidate.inner_count = count_inner_frames(&candidate.frames, candidate.spin_frame);
    uint64_t hash = hash_candidate(builder->view, &candidate);
    struct group_bucket *bucket;
    HASH_FIND(hh, builder->buckets, &hash, sizeof(hash), bucket);
    if (!bucket) {
        bucket = arena_alloc(builder->arena, sizeof(*bucket));
        bucket->hash = hash;
        HASH_ADD(hh, builder->buckets, hash, sizeof(hash), bucket);
    }
    FOR_EACH (group, &bucket->groups) {
        if (try_join_group(builder, group, &candidate)) {
            *LIST_PUSH(builder->arena, &group->members) = *ref;
            return;
        }
    }
    start_group(builder, &bucket->groups, ref);
}

/* Gives the order that thread_groups_build documents. Ties keep the order of the processes and
 * threads in their arrays. */
static int compare_groups(const void *left, const void *right)
{
    const thread_ref_list *a = &((const struct thread_group *)left)->members;
    const thread_ref_list *b = &((const struct thread_group *)right)->members;
    const struct thread_ref *first_a = &a->items[0], *first_b = &b->items[0];
    if (first_a->thread->crashed != first_b->thread->crashed)
        return first_a->thread->crashed ? -1 : 1;
    if (first_a->thread->entry != first_b->thread->entry)
        return compare_u64(first_a->thread->entry, first_b->thread->entry);
    if (first_a->thread->holds_gil != first_b->thread->holds_gil)
        return first_a->thread->holds_gil ? -1 : 1;
    if (a->count != b->count)
        return compare_u64(a->count, b->count);
    if (first_a->process != first_b->process)
        return compare_u64((uintptr_t)first_a->process, (uintptr_t)first_b->process);
    return compare_u64((uintptr_t)first_a->thread, (uintptr_t)first_b->thread);
}

thread_group_list thread_groups_build(const thread_ref_list *refs, const struct view *view,
                                      bool merge, struct arena *arena)
{
    SCOPED_ARENA(scratch);
    thread_group_list groups = {0};
    struct group_builder builder = {.view = view, .arena = arena};
    FOR_EACH (ref, refs) {
        if (ref->process != refs->items[0].process)
            builder.many_processes = true;
    }
    FOR_EACH (ref, refs) {
        if (merge)
            add_thread(&builder, ref, &scratch);
        else
            start_group(&builder, &groups, ref);
        arena_reuse(&scratch);
    }
    for (const struct group_bucket *bucket = builder.buckets; bucket; bucket = bucket->hh.next) {
        FOR_EACH (group, &bucket->groups)
            *LIST_PUSH(arena, &groups) = *group;
    }
    HASH_CLEAR(hh, builder.buckets);
    if (merge)
        LIST_SORT(&groups, compare_groups);
    return groups;
}
