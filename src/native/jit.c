#include <string.h>

#include "module.h"

/* A sampler meets ever new addresses. */
#define MAX_SITES 20000

struct generated_site {
    struct site_key {
        remote_addr pc, lookup;
    } key;
    struct frame frame;
    UT_hash_handle hh;
};

const char *named_code_find(const named_code_list *entries, remote_addr address)
{
    for (size_t i = entries->count; i-- > 0;) {
        if (region_holds(&entries->items[i].range, address, 1))
            return entries->items[i].name;
    }
    return NULL;
}

static void forget_sites(struct generated *generated)
{
    HASH_CLEAR(hh, generated->sites);
    arena_clear(&generated->arena);
}

const struct frame *generated_frame(struct generated *generated, struct modules *modules,
                                    const struct native_frame *call)
{
    if (!generated->fresh) {
        generated->fresh = true;
        bool changed = jit_list_update(&generated->list, modules);
        changed |= perf_map_update(&generated->map, modules->target);
        if (changed || HASH_COUNT(generated->sites) > MAX_SITES)
            forget_sites(generated);
    }
    struct site_key key;
    memset(&key, 0, sizeof(key));
    key.pc = call->pc;
    key.lookup = call->pc - !call->interrupted;
    struct generated_site *site;
    HASH_FIND(hh, generated->sites, &key, sizeof(key), site);
    if (site)
        return &site->frame;
    site = arena_alloc(&generated->arena, sizeof(*site));
    site->key = key;
    site->frame = (struct frame){.kind = FRAME_JIT, .address = call->pc, .offset = call->pc};
    const char *symbol = jit_list_find(&generated->list, key.lookup);
    if (symbol)
        demangle_into(&site->frame, symbol, &generated->arena);
    else
        site->frame.function = site->frame.full_function =
            named_code_find(&generated->map.entries, key.lookup);
    HASH_ADD(hh, generated->sites, key, sizeof(key), site);
    return &site->frame;
}

void generated_clear(struct generated *generated)
{
    forget_sites(generated);
    jit_list_clear(&generated->list);
    arena_clear(&generated->map.arena);
}
