#include <stdlib.h>
#include <uthash.h>

#include "lwpstack/model.h"

/* The groups that share one hash. */
struct bucket {
    uint64_t hash;
    group_list groups;
    UT_hash_handle hh;
};

static uint64_t hash_frames(const frame_refs *frames)
{
    uint64_t hash = 0;
    FOR_EACH (item, frames) {
        const struct frame *frame = *item;
        hash += frame->function ? (uint64_t)frame->line : frame->offset;
        hash = text_hash(hash, frame->function);
        for (size_t i = 0; frame->locals && i < frame->locals->count; i++)
            hash = text_hash(hash, frame->locals->items[i].value);
    }
    return hash;
}

static bool belongs(const struct group *group, const struct view *view, const struct thread *thread,
                    const frame_refs *frames)
{
    const struct thread *first = group->threads.items[0];
    if (first->state != thread->state || first->holds_gil != thread->holds_gil ||
        first->awaits_gil != thread->awaits_gil || first->in_gc != thread->in_gc ||
        (first->reading == READ_RUNNING) != (thread->reading == READ_RUNNING) ||
        view_is_approximate(view, first) != view_is_approximate(view, thread) ||
        !text_equal(view_native_cut(view, first), view_native_cut(view, thread)) ||
        !text_equal(view_python_cut(view, first), view_python_cut(view, thread)) ||
        group->frames.count != frames->count)
        return false;
    for (size_t i = 0; i < frames->count; i++) {
        if (!view_frames_equal(view, group->frames.items[i], frames->items[i]))
            return false;
    }
    return true;
}

static int compare_groups(const void *left, const void *right)
{
    const struct group *a = left, *b = right;
    const struct thread *first_a = a->threads.items[0], *first_b = b->threads.items[0];
    if (first_a->holds_gil != first_b->holds_gil)
        return first_a->holds_gil ? -1 : 1;
    if (a->threads.count != b->threads.count)
        return compare_u64(a->threads.count, b->threads.count);
    return compare_u64((uintptr_t)first_a, (uintptr_t)first_b);
}

static void start_group(group_list *groups, const struct thread *thread, const frame_refs *frames,
                        struct arena *arena)
{
    struct group *group = LIST_PUSH(arena, groups);
    group->frames = *frames;
    *LIST_PUSH(arena, &group->threads) = thread;
}

static void add_thread(struct bucket *bucket, const struct view *view, const struct thread *thread,
                       const frame_refs *frames, struct arena *arena)
{
    FOR_EACH (group, &bucket->groups) {
        if (belongs(group, view, thread, frames)) {
            *LIST_PUSH(arena, &group->threads) = thread;
            return;
        }
    }
    start_group(&bucket->groups, thread, frames, arena);
}

group_list group_threads(const thread_list *threads, const struct view *view, bool merge,
                         struct arena *arena)
{
    group_list groups = {0};
    struct bucket *buckets = NULL, *bucket;
    FOR_EACH (thread, threads) {
        frame_refs frames = view_frames(view, thread, arena);
        if (!merge) {
            start_group(&groups, thread, &frames, arena);
            continue;
        }
        uint64_t hash = hash_frames(&frames);
        HASH_FIND(hh, buckets, &hash, sizeof(hash), bucket);
        if (!bucket) {
            bucket = arena_alloc(arena, sizeof(*bucket));
            bucket->hash = hash;
            HASH_ADD(hh, buckets, hash, sizeof(hash), bucket);
        }
        add_thread(bucket, view, thread, &frames, arena);
    }
    for (bucket = buckets; bucket; bucket = bucket->hh.next) {
        FOR_EACH (group, &bucket->groups)
            *LIST_PUSH(arena, &groups) = *group;
    }
    HASH_CLEAR(hh, buckets);
    if (merge)
        LIST_SORT(&groups, compare_groups);
    return groups;
}
