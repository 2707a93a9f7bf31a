/* Names for generated code, from the two places where a runtime can announce them. */
#ifndef LWPSTACK_NATIVE_JIT_H
#define LWPSTACK_NATIVE_JIT_H

#include <uthash.h>

#include "lwpstack/native.h"

#define JIT_NAME_MAX_BYTES 4096

struct jit_symbol {
    struct region range;
    const char *name;
};

typedef LIST(struct jit_symbol) jit_symbol_list;

/* jit_gdb.c: the list of ELF objects that a runtime keeps for gdb. Zeroed, it is empty. */

struct jit_gdb_list {
    bool searched;
    uint64_t generation; /* of the modules that `descriptors` is from */
    struct arena arena;
    address_list descriptors;
    uint64_t fingerprint;
    struct jit_gdb_object *objects;
};

/* True if anything has changed. */
bool jit_gdb_update(struct jit_gdb_list *list, struct modules *modules);
const char *jit_gdb_find(const struct jit_gdb_list *list, remote_addr address);
void jit_gdb_clear(struct jit_gdb_list *list);

/* jit_perf_map.c: the file /tmp/perf-PID.map. Zeroed, it is empty. */

struct perf_map {
    struct arena arena;
    uint64_t inode, start, read_offset;
    uint64_t tail_hash; /* a hash of those before `read_offset` */
    jit_symbol_list entries;
};

/* True if anything has changed. */
bool perf_map_update(struct perf_map *map, struct target *target);
/* Adds the whole lines of `text`, which it changes. Returns their size. */
size_t perf_map_parse(struct perf_map *map, char *text, size_t size);

/* jit.c */

/* The last entry wins, as code is replaced. */
const char *jit_symbol_find(const jit_symbol_list *entries, remote_addr address);

struct jit_symbolizer {
    struct jit_gdb_list gdb;
    struct perf_map perf_map;
    bool up_to_date; /* the two have been updated for the stacks that are being named */
    struct arena arena;
    struct jit_cached_frame *frame_cache;
};

/* It lasts until the next call with `up_to_date` cleared. */
const struct frame *jit_symbolize(struct jit_symbolizer *jit, struct modules *modules,
                                  const struct native_frame *native_frame);
void jit_clear(struct jit_symbolizer *jit);

#endif
