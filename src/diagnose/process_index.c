/* A hash table of a snapshot's processes and threads, for finding a wait's owner or a process's
 * parent.
 *
 * A process's key includes its host, because PIDs repeat across hosts. It also includes the saved
 * dump that the process came from: two dumps show two moments, so a wait in one must not lead to a
 * process in the other. */
#include <string.h>
#include <uthash.h>

#include "diagnosis.h"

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
    /* Only a thread that waits for an owner can be a link in a cycle. */
    FOR_EACH (thread, &process->threads) {
        if (thread->wait && thread->wait->owners.count)
            add_entry(diagnosis,
                      (struct process_index_key){.scope = (uintptr_t)process, .tid = thread->tid},
                      thread);
    }
}

void process_index_fill(struct diagnosis *diagnosis)
{
    FOR_EACH (process, &diagnosis->snapshot->processes)
        add_process(diagnosis, process);
    FOR_EACH (process, &diagnosis->snapshot->neighbours)
        add_process(diagnosis, process);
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

const struct thread *process_index_find_thread(const struct diagnosis *diagnosis,
                                               const struct process *process, pid_t tid)
{
    const struct process_index_entry *entry =
        find_entry(diagnosis, (struct process_index_key){.scope = (uintptr_t)process, .tid = tid});
    return entry ? entry->value : NULL;
}
