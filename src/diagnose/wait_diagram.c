/* Condenses the waits of a snapshot into a graph that is small enough to draw. The threads of one
 * entry of the summary share a node, unless they are few and wait for each other. */
#include "diagnosis.h"

#define MAX_NODES 40
#define MAX_OWNERS 4
#define MAX_SEPARATE_MEMBERS 8
#define NO_NODE SIZE_MAX

struct graph_entry {
    thread_ref_list members;
    bool is_split; /* each member has a node of its own */
};

struct graph_builder {
    struct diagnosis *diagnosis;
    struct wait_diagram graph;
    struct graph_entry *entries;
    const void
        *keys[MAX_NODES]; /* each node's entry or thread; NULL for one that has only a name */
};

static struct diagram_node *add_node(struct graph_builder *builder, const void *key,
                                     const char *name)
{
    if (builder->graph.nodes.count == MAX_NODES) {
        builder->graph.is_partial = true;
        return NULL;
    }
    builder->keys[builder->graph.nodes.count] = key;
    struct diagram_node *node = LIST_PUSH(builder->diagnosis->arena, &builder->graph.nodes);
    node->name = arena_strdup(builder->diagnosis->arena, name);
    return node;
}

static size_t node_for_name(struct graph_builder *builder, const char *name, const char *place)
{
    for (size_t i = 0; i < builder->graph.nodes.count; i++) {
        if (!builder->keys[i] && text_equal(builder->graph.nodes.items[i].name, name))
            return i;
    }
    struct diagram_node *node = add_node(builder, NULL, name);
    if (!node)
        return NO_NODE;
    node->place = place;
    return builder->graph.nodes.count - 1;
}

static const char *name_of(struct diagnosis *diagnosis, const thread_ref_list *threads)
{
    if (!finding_spans_processes(threads))
        return finding_threads_text(diagnosis, threads);
    process_refs processes = {0};
    FOR_EACH (ref, threads)
        *LIST_PUSH(&diagnosis->scratch, &processes) = ref->process;
    return processes_text(&processes, true, diagnosis->spans_hosts, &diagnosis->scratch);
}

static size_t node_for_thread(struct graph_builder *builder, const struct thread_facts *facts)
{
    struct diagnosis *diagnosis = builder->diagnosis;
    struct thread_ref ref = facts->ref;
    bool has_entry = process_index_is_asked_for(diagnosis, ref.process);
    const struct graph_entry *entry = has_entry ? &builder->entries[ref.thread->entry] : NULL;
    bool is_alone = !entry || entry->is_split || ref.thread->activity == ACTIVITY_IDLE;
    const void *key = is_alone ? (const void *)ref.thread : entry;
    for (size_t i = 0; i < builder->graph.nodes.count; i++) {
        if (builder->keys[i] == key)
            return i;
    }
    thread_ref_list members = is_alone ? (thread_ref_list){&ref, 1, 1} : entry->members;
    bool has_room = builder->graph.nodes.count < MAX_NODES;
    struct diagram_node *node =
        add_node(builder, key, has_room ? name_of(diagnosis, &members) : NULL);
    if (!node)
        return NO_NODE;
    struct location location = location_of(ref.thread);
    node->place = location.frame ? location_text(&location, false, diagnosis->arena) : NULL;
    node->activity = ref.thread->activity;
    node->has_entry = has_entry;
    node->entry = ref.thread->entry;
    FOR_EACH (member, &members)
        node->accused |= thread_facts_of(diagnosis, member)->accused;
    return builder->graph.nodes.count - 1;
}

static void add_edge(struct graph_builder *builder, const struct thread_facts *waiter, size_t to)
{
    size_t from = to == NO_NODE ? NO_NODE : node_for_thread(builder, waiter);
    if (from == NO_NODE)
        return;
    FOR_EACH (edge, &builder->graph.edges) {
        if (edge->from == from && edge->to == to)
            return;
    }
    struct arena *arena = builder->diagnosis->arena;
    const struct wait *wait = waiter->ref.thread->wait;
    const char *label = known_call_text_brief(&waiter->call);
    if (waiter->blocked_loop)
        label = "the event loop";
    else if (!label && wait)
        label = wait_text_brief(wait, arena);
    *LIST_PUSH(arena, &builder->graph.edges) =
        (struct diagram_edge){from, to, arena_strdup(arena, label)};
}

static const struct thread_facts *
find_owner(struct diagnosis *diagnosis, const struct thread_ref *ref, const struct thread_id *id)
{
    struct thread_ref owner = process_index_find_owner(diagnosis, ref->process, id);
    return owner.process && owner.process->threads.count ? thread_facts_of(diagnosis, &owner)
                                                         : NULL;
}

/* Names what a wait without an owner is for, if that is something outside the job. */
static const char *outside_of(const struct wait *wait)
{
    if (wait->orphaned)
        return "its holder";
    if (wait->socket && wait->socket->remote)
        return wait->socket->remote;
    bool is_transfer =
        wait->kind == WAIT_READ || wait->kind == WAIT_WRITE || wait->kind == WAIT_CONNECT;
    if (!is_transfer && !wait->wchan)
        return NULL;
    return wait->stream ?: wait->object;
}

static void add_waits(struct graph_builder *builder, const struct thread_ref *ref)
{
    struct diagnosis *diagnosis = builder->diagnosis;
    const struct thread_facts *facts = thread_facts_of(diagnosis, ref);
    const struct wait *wait = ref->thread->wait;
    if (facts->next)
        add_edge(builder, facts, node_for_thread(builder, facts->next));
    else if (facts->group)
        add_edge(builder, facts, node_for_name(builder, "the other ranks", "of its group"));
    if (!wait || facts->group || facts->blocked_loop)
        return;
    if (wait->orphaned || (!wait->owners.count && !facts->next && outside_of(wait))) {
        add_edge(builder, facts,
                 node_for_name(builder, outside_of(wait),
                               wait->orphaned ? "is gone" : "outside this dump"));
        return;
    }
    for (size_t i = 0; i < min_u64(wait->owners.count, MAX_OWNERS); i++) {
        const struct thread_id *id = &wait->owners.items[i];
        const struct thread_facts *owner = find_owner(diagnosis, ref, id);
        if (owner == facts && !id->tid)
            continue;
        add_edge(builder, facts,
                 owner ? node_for_thread(builder, owner)
                       : node_for_name(builder, thread_id_text(id, &diagnosis->scratch),
                                       "was not read"));
    }
}

static void list_members(struct graph_builder *builder)
{
    struct diagnosis *diagnosis = builder->diagnosis;
    FOR_EACH (process, &diagnosis->snapshot->processes) {
        for (size_t i = 0; i < process_member_count(process); i++) {
            struct thread_ref ref = {process, process_member(process, i)};
            if (ref.thread->activity == ACTIVITY_IDLE)
                continue;
            struct graph_entry *entry = &builder->entries[ref.thread->entry];
            const struct thread_facts *next = thread_facts_of(diagnosis, &ref)->next;
            *LIST_PUSH(&diagnosis->scratch, &entry->members) = ref;
            entry->is_split |= next && next->ref.thread->entry == ref.thread->entry;
        }
    }
}

void wait_diagram_build(struct diagnosis *diagnosis)
{
    size_t count = diagnosis->snapshot->summary.count;
    struct graph_builder builder = {
        .diagnosis = diagnosis,
        .entries = arena_alloc(&diagnosis->scratch, count * sizeof(struct graph_entry))};
    list_members(&builder);
    for (size_t i = 0; i < count; i++)
        builder.entries[i].is_split &= builder.entries[i].members.count <= MAX_SEPARATE_MEMBERS;
    for (size_t i = 0; i < count && !builder.graph.is_partial; i++) {
        FOR_EACH (member, &builder.entries[i].members)
            add_waits(&builder, member);
    }
    diagnosis->snapshot->wait_diagram = builder.graph;
}
