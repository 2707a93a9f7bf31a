/* A module's DWARF, which source_index.c opens and dwarf_source.c searches. */
#ifndef LWPSTACK_NATIVE_SOURCE_INDEX_H
#define LWPSTACK_NATIVE_SOURCE_INDEX_H

#include <uthash.h>

#include "dwarf_line.h"
#include "dwarf_split.h"

/* One range of addresses that a compilation unit or a function covers. */
struct die_range {
    uint64_t start, end;
    Dwarf_Die die;
};

typedef LIST(struct die_range) die_range_list;

/* What has been opened of one compilation unit. */
struct opened_unit {
    Dwarf_CU *key;
    struct dwarf_line_table *lines; /* NULL if they cannot be read */
    struct split_unit *split;       /* NULL unless the unit is a skeleton */
    /* A unit that was optimised at link time has all of a program's functions, so they are listed
     * once. The list is empty for a skeleton. */
    die_range_list functions;
    UT_hash_handle hh;
};

/* One module's opened DWARF, and what has been cached from it. */
struct source_index {
    struct arena arena;
    size_t users;
    struct elf_file file; /* with a reference of its own, as the index may outlive its module */
    struct dwarf_plan plan;
    bool is_open;
    struct work_item read_ahead; /* see module_plan_dwarf */
    uint64_t read_ahead_address;
    Dwarf *dwarf;             /* NULL if the module has no usable DWARF */
    const char *failure;      /* why DWARF that the module has is not usable, or NULL */
    struct elf_file alt_file; /* the dwz file that .gnu_debugaltlink names */
    Dwarf *alt_dwarf;
    struct dwarf_line_sections sections;
    struct opened_unit *units;
    bool ranges_listed;
    die_range_list ranges; /* of the units */
};

/* Returns the module's index, whose DWARF need not be open yet. Its `file` is closed if the module
 * has no DWARF. */
struct source_index *source_index_of(struct module *module);
/* Opens the DWARF, unless that has been done, and waits for any helper that reads it. */
void source_index_open(struct source_index *source, struct module *module);

#endif
