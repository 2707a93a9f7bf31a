/* Keeps an exec image's list of threads in step with the kernel's, and frees the image. */
#include "exec_image.h"

#include <stdlib.h>

static void free_threads(sampled_thread_list *threads)
{
    FOR_EACH (thread, threads)
        sampled_thread_free(*thread);
    threads->count = 0;
}

void exec_image_free(struct exec_image **slot)
{
    struct exec_image *image = *slot;
    if (!image)
        return;
    free_threads(&image->threads);
    free_threads(&image->ended);
    run_detector_close(&image->run_detector);
    inferior_close(&image->inferior);
    intern_clear(&image->source_names);
    arena_clear(&image->tasks.arena);
    arena_clear(&image->arena);
    free(image);
    *slot = NULL;
}

static int compare_order(const void *a, const void *b)
{
    return compare_u64((*(struct sampled_thread *const *)a)->order,
                       (*(struct sampled_thread *const *)b)->order);
}

void exec_image_drop_gone_threads(struct exec_image *image)
{
    size_t kept = 0;
    FOR_EACH (thread, &image->threads) {
        if (!(*thread)->captured.lwp.gone) {
            image->threads.items[kept++] = *thread;
            continue;
        }
        *LIST_PUSH(&image->arena, &image->ended) = *thread;
        inferior_forget_thread(&image->inferior, (*thread)->track.tid);
    }
    /* A new thread may have replaced one that exited, which leaves the count unchanged. */
    if (kept < image->threads.count)
        image->listed_count = 0;
    image->threads.count = kept;
}

struct error *exec_image_add_new_threads(struct exec_image *image, struct arena *scratch)
{
    struct target *target = image->inferior.target;
    if (image->listed_count && image->listed_count == target_count_threads(target))
        return NULL;
    id_list tids;
    TRY(target_list_threads(target, scratch, &tids));
    image->listed_count = tids.count;
    size_t known = image->threads.count;
    FOR_EACH (tid, &tids) {
        struct sampled_thread key = {.order = (uint32_t)(*tid - image->inferior.pid)};
        struct sampled_thread *thread = &key;
        if (known && bsearch(&thread, image->threads.items, known, sizeof(struct sampled_thread *),
                             compare_order))
            continue;
        thread = sampled_thread_new(&image->program, *tid);
        thread->order = key.order;
        sampled_thread_mark_due(thread, &image->inferior, true);
        if (!thread->captured.lwp.gone) {
            *LIST_PUSH(&image->arena, &image->threads) = thread;
            continue;
        }
        /* A main thread that has exited stays listed. Any other thread that has exited will soon
         * leave the kernel's count, so that count cannot be trusted. */
        if (*tid != image->inferior.pid)
            image->listed_count = 0;
        inferior_forget_thread(&image->inferior, *tid);
        sampled_thread_free(thread);
    }
    if (image->threads.count > known)
        LIST_SORT(&image->threads, compare_order);
    return NULL;
}

void exec_image_free_ended_threads(struct exec_image *image)
{
    free_threads(&image->ended);
}
