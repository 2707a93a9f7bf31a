/* The phrases about a job's ranks that its findings and the summary share. */
#include <inttypes.h>
#include <stdlib.h>

#include "rank_graph.h"

#define MAX_RANGES 8
#define MAX_STEPS_NAMED 3

const char *rank_nodes_text(struct diagnosis *diagnosis, const rank_node_list *nodes)
{
    struct arena *scratch = &diagnosis->scratch;
    process_refs processes = {0};
    FOR_EACH (node, nodes) {
        const struct process *process = (*node)->principal ? (*node)->principal->ref.process : NULL;
        if (!process) {
            struct process *missing = arena_alloc(scratch, sizeof(*missing));
            *missing = (struct process){.has_rank = true, .rank = (*node)->rank};
            process = missing;
        }
        *LIST_PUSH(scratch, &processes) = process;
    }
    return processes_text(&processes, true, diagnosis->spans_hosts, scratch);
}

struct rank_step {
    int64_t value;
    struct rank_node *node;
};

static int compare_steps(const void *left, const void *right)
{
    return compare_u64((uint64_t)((const struct rank_step *)left)->value,
                       (uint64_t)((const struct rank_step *)right)->value);
}

static const counter_list *counters_of(const struct rank_node *node)
{
    return node->principal ? node->principal->ref.thread->counters : NULL;
}

/* Returns NULL if all the nodes that have this counter agree on it. */
static const char *counter_text(struct diagnosis *diagnosis, const rank_node_list *nodes,
                                const struct counter *wanted)
{
    struct arena *scratch = &diagnosis->scratch;
    LIST(struct rank_step) steps = {0};
    FOR_EACH (node, nodes) {
        const counter_list *counters = counters_of(*node);
        for (size_t i = 0; counters && i < counters->count; i++) {
            if (text_equal(counters->items[i].function, wanted->function) &&
                text_equal(counters->items[i].name, wanted->name))
                *LIST_PUSH(scratch, &steps) = (struct rank_step){counters->items[i].value, *node};
        }
    }
    LIST_SORT(&steps, compare_steps);
    if (!steps.count || steps.items[0].value == steps.items[steps.count - 1].value)
        return NULL;
    const char *text = arena_printf(scratch, "they are at different steps: %s is",
                                    text_equal(wanted->name, "_") ? "the count" : wanted->name);
    for (size_t first = 0, end, named = 0; first < steps.count; first = end, named++) {
        if (named == MAX_STEPS_NAMED)
            return arena_printf(scratch, "%s, and up to %" PRId64 " in the others", text,
                                steps.items[steps.count - 1].value);
        rank_node_list same = {0};
        for (end = first; end < steps.count && steps.items[end].value == steps.items[first].value;
             end++)
            *LIST_PUSH(scratch, &same) = steps.items[end].node;
        text = arena_printf(scratch, "%s%s %" PRId64 " in %s", text, first ? "," : "",
                            steps.items[first].value, rank_nodes_text(diagnosis, &same));
    }
    return text;
}

const char *rank_steps_text(struct diagnosis *diagnosis, const rank_node_list *nodes)
{
    /* A rank that has left a loop has fewer counters than those that are still in it. */
    const counter_list *most = NULL;
    FOR_EACH (node, nodes) {
        if (counters_of(*node) && (!most || counters_of(*node)->count > most->count))
            most = counters_of(*node);
    }
    const char *text = NULL;
    for (size_t i = 0; most && !text && i < most->count; i++)
        text = counter_text(diagnosis, nodes, &most->items[i]);
    return text;
}

/* No rank gets past the rendezvous until all have come to it. */
const char *rank_absence_text(const struct rank_job *job, const rank_node_list *absent)
{
    bool has_exited = absent->count == 1 && absent->items[0]->witness->world.has_dead_sibling;
    FOR_EACH (node, &job->nodes)
        has_exited |= (*node)->state == RANK_WAITS && (*node)->call.kind != CALL_RENDEZVOUS;
    if (has_exited)
        return absent->count == 1 ? "has exited" : "have exited";
    return "never started, or exited before joining";
}

/* Lists the ranks of the group that have no node. They can be too many to list one by one. */
static const char *unseen_text(const struct rank_group *group, struct arena *arena, size_t *count)
{
    const rank_node_list *members = &group->members;
    if (group->ranks) {
        number_list unseen = {0};
        size_t at = 0;
        FOR_EACH (rank, group->ranks) {
            if (at < members->count && members->items[at]->rank == *rank)
                at++;
            else
                *LIST_PUSH(arena, &unseen) = *rank;
        }
        *count = unseen.count;
        return ranges_text(&unseen, MAX_RANGES, arena);
    }
    const char *text = "";
    int64_t first = 0;
    size_t ranges = 0, unlisted = 0;
    for (size_t i = 0; i <= members->count; i++) {
        int64_t end = i < members->count ? members->items[i]->rank : group->job->size;
        size_t length = end > first ? (size_t)(end - first) : 0;
        *count += length;
        if (length && ranges == MAX_RANGES) {
            unlisted += length;
        } else if (length) {
            text = arena_printf(arena, "%s%s%" PRId64, text, ranges++ ? "," : "", first);
            text = length > 1 ? arena_printf(arena, "%s-%" PRId64, text, end - 1) : text;
        }
        first = end + 1;
    }
    return unlisted ? arena_printf(arena, "%s and %zu more", text, unlisted) : text;
}

static const char *unseen_line(struct diagnosis *diagnosis, const struct rank_group *group)
{
    bool hosts_are_known = true;
    FOR_EACH (node, &group->members) {
        if ((*node)->principal)
            hosts_are_known &= (*node)->principal->ref.process->world.local_count > 0;
    }
    size_t count = 0;
    const char *ranks = unseen_text(group, &diagnosis->scratch, &count);
    const char *where =
        count == 1 ? "on a host that was not dumped" : "on hosts that were not dumped";
    return arena_printf(&diagnosis->scratch, "rank%s %s %s %s", count == 1 ? "" : "s", ranks,
                        count == 1 ? "is" : "are",
                        hosts_are_known ? where
                                        : "not in this dump, perhaps as a host was not dumped");
}

text_list rank_undumped_lines(struct diagnosis *diagnosis, const struct rank_group *group)
{
    struct arena *scratch = &diagnosis->scratch;
    text_list lines = {0};
    rank_node_list local = rank_nodes_in_state(diagnosis, &group->members, RANK_NOT_DUMPED);
    if (local.count) {
        const char *as_process = local.count == 1 && local.items[0]->pid
                                     ? arena_printf(scratch, " (process %d)", local.items[0]->pid)
                                     : "";
        *LIST_PUSH(scratch, &lines) = arena_printf(
            scratch, "%s%s %s not in this dump, though %s host is: dump the launcher with -s",
            rank_nodes_text(diagnosis, &local), as_process, local.count == 1 ? "is" : "are",
            local.count == 1 ? "its" : "their");
    }
    if (group->has_unseen)
        *LIST_PUSH(scratch, &lines) = unseen_line(diagnosis, group);
    return lines;
}

text_list rank_wait_lines(struct diagnosis *diagnosis, const thread_ref_list *threads)
{
    struct arena *scratch = &diagnosis->scratch;
    const struct thread_facts *first = thread_facts_of(diagnosis, threads->items);
    const struct rank_group *group = first->group;
    /* Threads at one line can be in different groups. All ranks then stand in for those. */
    FOR_EACH (ref, threads) {
        if (group && thread_facts_of(diagnosis, ref)->group != group)
            group = group->job->groups.items[0];
    }
    text_list lines = {0};
    const char *text = known_call_text(&first->call, threads->count > 1, scratch);
    rank_node_list apart = {0}, absent = {0};
    if (group && first->call.kind != CALL_GPU) {
        apart = rank_nodes_in_state(diagnosis, &group->members, RANK_APART);
        absent = rank_nodes_in_state(diagnosis, &group->members, RANK_ABSENT);
    }
    if (apart.count)
        text = arena_printf(scratch, "%s, which %s %s not reached", text,
                            rank_nodes_text(diagnosis, &apart), apart.count == 1 ? "has" : "have");
    *LIST_PUSH(scratch, &lines) = text;
    if (!group || group->job->has_finding)
        return lines;
    if (absent.count)
        *LIST_PUSH(scratch, &lines) =
            arena_printf(scratch, "%s %s not running", rank_nodes_text(diagnosis, &absent),
                         absent.count == 1 ? "is" : "are");
    text_list undumped = rank_undumped_lines(diagnosis, group);
    FOR_EACH (line, &undumped)
        *LIST_PUSH(scratch, &lines) = *line;
    const char *steps = rank_steps_text(diagnosis, &group->members);
    if (steps)
        *LIST_PUSH(scratch, &lines) = steps;
    return lines;
}
