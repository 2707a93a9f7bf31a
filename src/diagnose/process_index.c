/* PIDs repeat across hosts. Two dumps are from two moments, so no wait leads from one into another.
 */
#include <string.h>
#include <uthash.h>

#include "diagnosis.h"

struct directory_key {
    uint64_t scope; /* a host's hash, or a process's address */
    size_t source;
    pid_t pid, tid;
};

struct directory_entry {
    struct directory_key key;
    const void *value; /* NULL if the key is ambiguous */
    UT_hash_handle hh;
};

static struct directory_entry *find(const struct inquiry *inquiry, struct directory_key wanted)
{
    struct directory_key key;
    struct directory_entry *entry;
    memset(&key, 0, sizeof(key));
    key = wanted;
    HASH_FIND(hh, inquiry->directory, &key, sizeof(key), entry);
    return entry;
}

static void add(struct inquiry *inquiry, struct directory_key key, const void *value)
{
    struct directory_entry *entry = find(inquiry, key);
    if (entry) {
        entry->value = NULL;
        return;
    }
    entry = arena_alloc(&inquiry->scratch, sizeof(*entry));
    entry->key = key;
    entry->value = value;
    HASH_ADD(hh, inquiry->directory, key, sizeof(key), entry);
}

static void add_process(struct inquiry *inquiry, const struct process *process)
{
    uint64_t host = text_hash(0, process->host);
    add(inquiry, (struct directory_key){host, process->source, process->pid, 0}, process);
    /* Only a thread that waits for an owner can be a link in a cycle. */
    FOR_EACH (thread, &process->threads) {
        if (thread->wait && thread->wait->owners.count)
            add(inquiry, (struct directory_key){(uintptr_t)process, 0, 0, thread->tid}, thread);
    }
}

void directory_fill(struct inquiry *inquiry)
{
    FOR_EACH (process, &inquiry->snapshot->processes)
        add_process(inquiry, process);
    FOR_EACH (process, &inquiry->snapshot->neighbours)
        add_process(inquiry, process);
}

void directory_clear(struct inquiry *inquiry)
{
    HASH_CLEAR(hh, inquiry->directory);
}

const struct process *directory_process(const struct inquiry *inquiry, size_t source,
                                        const char *host, pid_t pid)
{
    uint64_t hash = text_hash(0, host);
    const struct directory_entry *entry =
        find(inquiry, (struct directory_key){hash, source, pid, 0});
    return entry ? entry->value : NULL;
}

const struct thread *directory_thread(const struct inquiry *inquiry, const struct process *process,
                                      pid_t tid)
{
    const struct directory_entry *entry =
        find(inquiry, (struct directory_key){(uintptr_t)process, 0, 0, tid});
    return entry ? entry->value : NULL;
}
