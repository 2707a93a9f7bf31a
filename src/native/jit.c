/* Makes and caches the frames for generated code. A name from gdb's JIT interface is preferred to
 * one from the perf map. */
#include <string.h>

#include "module.h"

/* A sampler keeps meeting new addresses, so the cache is emptied when it exceeds this. */
#define MAX_CACHED_FRAMES 20000

struct jit_cached_frame {
    struct jit_frame_key {
        remote_addr pc, lookup_pc;
    } key;
    struct frame frame;
    UT_hash_handle hh;
};

const char *jit_symbol_find(const jit_symbol_list *entries, remote_addr address)
{
    for (size_t i = entries->count; i-- > 0;) {
        if (region_contains(&entries->items[i].range, address, 1))
            return entries->items[i].name;
    }
    return NULL;
}

static void clear_frame_cache(struct jit_symbolizer *jit)
{
    HASH_CLEAR(hh, jit->frame_cache);
    arena_clear(&jit->arena);
}

const struct frame *jit_symbolize(struct jit_symbolizer *jit, struct modules *modules,
                                  const struct native_frame *native_frame)
{
    if (!jit->up_to_date) {
        jit->up_to_date = true;
        bool changed = jit_gdb_update(&jit->gdb, modules);
        changed |= perf_map_update(&jit->perf_map, modules->target);
        if (changed || HASH_COUNT(jit->frame_cache) > MAX_CACHED_FRAMES)
            clear_frame_cache(jit);
    }
    struct jit_frame_key key;
    memset(&key, 0, sizeof(key));
    key.pc = native_frame->pc;
    key.lookup_pc = pc_for_lookup(native_frame->pc, native_frame->interrupted);
    struct jit_cached_frame *cached;
    HASH_FIND(hh, jit->frame_cache, &key, sizeof(key), cached);
    if (cached)
        return &cached->frame;
    cached = arena_alloc(&jit->arena, sizeof(*cached));
    cached->key = key;
    cached->frame =
        (struct frame){.kind = FRAME_JIT, .address = native_frame->pc, .offset = native_frame->pc};
    const char *symbol = jit_gdb_find(&jit->gdb, key.lookup_pc);
    if (symbol)
        demangle_into(&cached->frame, symbol, &jit->arena);
    else
        cached->frame.function = cached->frame.full_function =
            jit_symbol_find(&jit->perf_map.entries, key.lookup_pc);
    HASH_ADD(hh, jit->frame_cache, key, sizeof(key), cached);
    return &cached->frame;
}

void jit_clear(struct jit_symbolizer *jit)
{
    clear_frame_cache(jit);
    jit_gdb_clear(&jit->gdb);
    arena_clear(&jit->perf_map.arena);
}
