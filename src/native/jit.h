/* Names for generated code, from the two places where a JIT compiler can announce them: gdb's JIT
 * interface and a perf map. Unwinding through such code is left to unwind_guess.c. */
#ifndef LWPSTACK_NATIVE_JIT_H
#define LWPSTACK_NATIVE_JIT_H

#include <uthash.h>

#include "lwpstack/native.h"

/* A longer name is truncated. */
#define JIT_NAME_MAX_BYTES 4096

struct jit_symbol {
    struct region range;
    const char *name;
};

typedef LIST(struct jit_symbol) jit_symbol_list;

/* jit_gdb.c: the in-memory ELF objects that a JIT compiler registers for gdb. */

/* Zeroed, it is empty. */
struct jit_gdb_list {
    bool searched;       /* the modules have been searched for descriptors */
    uint64_t generation; /* modules_generation at that search */
    struct arena arena;
    address_list descriptors; /* the address of each __jit_debug_descriptor */
    uint64_t fingerprint;     /* a hash of the descriptors' contents at the last update */
    struct jit_gdb_object *objects;
};

/* Reads the objects that are new, and drops the unregistered ones. True if the list changed. */
bool jit_gdb_update(struct jit_gdb_list *list, struct modules *modules);
/* The symbol at `address`, not demangled, or NULL. It lasts until the next update. */
const char *jit_gdb_find(const struct jit_gdb_list *list, remote_addr address);
void jit_gdb_clear(struct jit_gdb_list *list);

/* jit_perf_map.c: the file /tmp/perf-PID.map. */

/* Zeroed, it is empty. */
struct perf_map {
    struct arena arena;
    uint64_t inode;
    uint64_t start, read_offset; /* the part of the file that has been read */
    uint64_t tail_hash;          /* a hash of the bytes just before `read_offset` */
    jit_symbol_list entries;
};

/* Reads what was appended to the file, or starts again if it was rewritten. True if the entries may
 * have changed. */
bool perf_map_update(struct perf_map *map, struct target *target);
/* Adds an entry for each complete line of `text`, overwriting the newlines. Returns the number of
 * bytes consumed. */
size_t perf_map_parse(struct perf_map *map, char *text, size_t size);

/* jit.c */

/* The name of the last entry that covers `address`, or NULL. The last one wins because new code can
 * reuse the address of old code. */
const char *jit_symbol_find(const jit_symbol_list *entries, remote_addr address);

/* Both sources of names, and the frames made from them. Zeroed, it is empty. */
struct jit_symbolizer {
    struct jit_gdb_list gdb;
    struct perf_map perf_map;
    bool up_to_date; /* both sources have been updated for this round of requests */
    struct arena arena;
    struct jit_cached_frame *frame_cache;
};

/* The frame for a native frame in generated code. Its function is NULL if neither source names it.
 * The frame lasts until a call that finds `up_to_date` false. */
const struct frame *jit_symbolize(struct jit_symbolizer *jit, struct modules *modules,
                                  const struct native_frame *native_frame);
void jit_clear(struct jit_symbolizer *jit);

#endif
