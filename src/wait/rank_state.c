/* Reads what a rank's stack does not show: the step that it is at, the ranks that its collective is
 * with, and whether that collective is only slow because its data is still under way. */
#include <stdlib.h>

#include "wait_scan.h"

/* A heartbeat that has yet to be acknowledged is smaller than this. */
#define MIN_TRANSFER_BYTES 1024

static int compare_ranks(const void *a, const void *b)
{
    return compare_u64((uint64_t) * (const int *)a, (uint64_t) * (const int *)b);
}

static void read_counters(struct wait_scan *scan, struct waiter *waiter,
                          const struct pystack *stack)
{
    struct arena *arena = scan->context->arena;
    counter_list found = python_loop_counters(scan->context->python, stack);
    counter_list *counters = arena_alloc(arena, sizeof(*counters));
    FOR_EACH (counter, &found)
        *LIST_PUSH(arena, counters) =
            (struct counter){arena_strdup(arena, counter->function),
                             arena_strdup(arena, counter->name), counter->value};
    waiter->counters = counters->count ? counters : NULL;
}

static void read_group(struct wait_scan *scan, struct waiter *waiter, const struct pystack *stack)
{
    struct arena *arena = scan->context->arena;
    number_list found = python_torch_group(scan->context->python, stack);
    number_list *group = arena_alloc(arena, sizeof(*group));
    FOR_EACH (rank, &found) {
        if (*rank < 0)
            return;
        *LIST_PUSH(arena, group) = *rank;
    }
    LIST_SORT(group, compare_ranks);
    if (group->count && group->count != (size_t)scan->context->process.world.size)
        waiter->group = group;
}

static bool is_sending(struct wait_scan *scan)
{
    struct wait_context *context = scan->context;
    host_socket_list connections = host_cache_list_connections(
        context->host_cache, target_live_tid(context->target), &scan->scratch);
    FOR_EACH (connection, &connections) {
        if (connection->unsent >= MIN_TRANSFER_BYTES)
            return true;
    }
    return false;
}

void rank_state_read(struct wait_scan *scan)
{
    struct wait_context *context = scan->context;
    if (!process_has_peers(&context->process))
        return;
    bool awaits_ranks = false;
    FOR_EACH (waiter, &context->waiters) {
        struct known_call call = known_call_of(&context->process, waiter->thread);
        awaits_ranks |= known_call_awaits_ranks(&call);
        if (!context->python || !thread_innermost_python(waiter->thread) ||
            (!call.kind && waiter_is_idle(scan, waiter)))
            continue;
        const struct pystack *stack = python_wait_unchanged_stack(scan, waiter);
        if (stack)
            read_counters(scan, waiter, stack);
        if (stack && known_call_awaits_ranks(&call))
            read_group(scan, waiter, stack);
    }
    context->sending = awaits_ranks && target_has_procfs(context->target) &&
                       (context->is_alone || is_sending(scan));
}
