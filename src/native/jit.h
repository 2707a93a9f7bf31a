/* Names for generated code, from the two places where a runtime can announce them. */
#ifndef LWPSTACK_NATIVE_JIT_H
#define LWPSTACK_NATIVE_JIT_H

#include <uthash.h>

#include "lwpstack/native.h"

#define MAX_GENERATED_NAME 4096

struct named_code {
    struct region range;
    const char *name;
};

typedef LIST(struct named_code) named_code_list;

/* jit_gdb.c: the list of ELF objects that a runtime keeps for gdb. Zeroed, it is empty. */

struct jit_list {
    bool searched;
    uint64_t generation; /* of the modules that `descriptors` is from */
    struct arena arena;
    address_list descriptors;
    uint64_t fingerprint;
    struct jit_object *objects;
};

/* True if anything has changed. */
bool jit_list_update(struct jit_list *list, struct modules *modules);
const char *jit_list_find(const struct jit_list *list, remote_addr address);
void jit_list_clear(struct jit_list *list);

/* jit_perf_map.c: the file /tmp/perf-PID.map. Zeroed, it is empty. */

struct perf_map {
    struct arena arena;
    uint64_t inode, start, size_read;
    uint64_t last_bytes; /* a hash of those before `size_read` */
    named_code_list entries;
};

/* True if anything has changed. */
bool perf_map_update(struct perf_map *map, struct target *target);
/* Adds the whole lines of `text`, which it changes. Returns their size. */
size_t perf_map_parse(struct perf_map *map, char *text, size_t size);

/* jit.c */

/* The last entry wins, as code is replaced. */
const char *named_code_find(const named_code_list *entries, remote_addr address);

struct generated {
    struct jit_list list;
    struct perf_map map;
    bool fresh; /* the two have been updated for the stacks that are being named */
    struct arena arena;
    struct generated_site *sites;
};

/* It lasts until the next call with `fresh` cleared. */
const struct frame *generated_frame(struct generated *generated, struct modules *modules,
                                    const struct native_frame *call);
void generated_clear(struct generated *generated);

#endif
