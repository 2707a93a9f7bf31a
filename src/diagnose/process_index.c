/* A hash table of a snapshot's processes and threads, for finding a wait's owner or a process's
 * parent.
 *
 * A process's key includes its host, because PIDs repeat across hosts. It also includes the saved
 * dump that the process came from: two dumps show two moments, so a wait in one must not lead to a
 * process in the other. Only a wait for another host does, as each host has a dump of its own. */
#include <string.h>
#include <uthash.h>

#include "diagnosis.h"

/* The `source` of the keys by which a process is found from another host. */
#define ANY_SOURCE SIZE_MAX

struct process_index_key {
    uint64_t scope; /* for a process, the hash of its host; for a thread, its struct process */
    size_t source;
    pid_t pid, tid;
};

struct process_index_entry {
    struct process_index_key key;
    const void *value; /* the process or thread; NULL if several have this key */
    UT_hash_handle hh;
};

static struct process_index_entry *find_entry(const struct diagnosis *diagnosis,
                                              struct process_index_key wanted)
{
    struct process_index_key key;
    struct process_index_entry *entry;
    memset(&key, 0, sizeof(key));
    key = wanted;
    HASH_FIND(hh, diagnosis->process_index, &key, sizeof(key), entry);
    return entry;
}

static void add_entry(struct diagnosis *diagnosis, struct process_index_key key, const void *value)
{
    struct process_index_entry *entry = find_entry(diagnosis, key);
    if (entry) {
        entry->value = NULL;
        return;
    }
    entry = arena_alloc(&diagnosis->scratch, sizeof(*entry));
    entry->key = key;
    entry->value = value;
    HASH_ADD(hh, diagnosis->process_index, key, sizeof(key), entry);
}

static void add_process(struct diagnosis *diagnosis, const struct process *process)
{
    uint64_t host = text_hash(0, process->host);
    add_entry(
        diagnosis,
        (struct process_index_key){.scope = host, .source = process->source, .pid = process->pid},
        process);
    if (diagnosis->spans_hosts && process_index_is_asked_for(diagnosis, process))
        add_entry(
            diagnosis,
            (struct process_index_key){.scope = host, .source = ANY_SOURCE, .pid = process->pid},
            process);
    *LIST_PUSH(&diagnosis->scratch, &diagnosis->processes) = process;
}

void process_index_fill(struct diagnosis *diagnosis)
{
    FOR_EACH (process, &diagnosis->snapshot->processes)
        add_process(diagnosis, process);
    FOR_EACH (process, &diagnosis->snapshot->neighbours)
        add_process(diagnosis, process);
    diagnosis->facts =
        arena_alloc(&diagnosis->scratch, diagnosis->processes.count * sizeof(*diagnosis->facts));
}

void process_index_clear(struct diagnosis *diagnosis)
{
    HASH_CLEAR(hh, diagnosis->process_index);
}

const struct process *process_index_find_process(const struct diagnosis *diagnosis, size_t source,
                                                 const char *host, pid_t pid)
{
    uint64_t hash = text_hash(0, host);
    const struct process_index_entry *entry = find_entry(
        diagnosis, (struct process_index_key){.scope = hash, .source = source, .pid = pid});
    return entry ? entry->value : NULL;
}

bool process_index_is_asked_for(const struct diagnosis *diagnosis, const struct process *process)
{
    const process_list *processes = &diagnosis->snapshot->processes;
    return (uintptr_t)process - (uintptr_t)processes->items < processes->count * sizeof(*process);
}

size_t process_index_number(const struct diagnosis *diagnosis, const struct process *process)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    if (process_index_is_asked_for(diagnosis, process))
        return (size_t)(process - snapshot->processes.items);
    return snapshot->processes.count + (size_t)(process - snapshot->neighbours.items);
}

/* Most processes of a large job own nothing, so threads are indexed only once one is looked for. */
static const struct thread *find_thread(struct diagnosis *diagnosis, const struct process *process,
                                        pid_t tid)
{
    struct process_facts *facts = &diagnosis->facts[process_index_number(diagnosis, process)];
    struct process_index_key key = {.scope = (uintptr_t)process};
    for (size_t i = 0; !facts->is_indexed && i < process->threads.count; i++) {
        key.tid = process->threads.items[i].tid;
        add_entry(diagnosis, key, &process->threads.items[i]);
    }
    facts->is_indexed = true;
    key.tid = tid;
    const struct process_index_entry *entry = find_entry(diagnosis, key);
    return entry ? entry->value : NULL;
}

struct thread_ref process_index_find_owner(struct diagnosis *diagnosis,
                                           const struct process *process,
                                           const struct thread_id *owner)
{
    if (!text_equal(owner->host, process->host))
        process = process_index_find_process(diagnosis, ANY_SOURCE, owner->host, owner->pid);
    else if (owner->pid != process->pid)
        process = process_index_find_process(diagnosis, process->source, owner->host, owner->pid);
    if (process && owner->task) {
        size_t index = (size_t)owner->task - 1;
        bool exists =
            index < process->tasks.count && process->tasks.items[index].task == owner->task;
        return exists ? (struct thread_ref){process, &process->tasks.items[index]}
                      : (struct thread_ref){0};
    }
    const struct thread *thread =
        process && owner->tid ? find_thread(diagnosis, process, owner->tid) : NULL;
    if (!process || !process->threads.count || (owner->tid && !thread))
        return (struct thread_ref){0};
    return (struct thread_ref){process, thread};
}
