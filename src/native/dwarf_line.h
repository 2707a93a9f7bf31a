/* One unit's table in .debug_line. libdw expands and sorts a whole table for the first question,
 * which takes over 100 ms for a program that was optimised at link time. This reads only as far
 * as it must, and keeps bookmarks. */
#ifndef LWPSTACK_NATIVE_DWARF_LINE_H
#define LWPSTACK_NATIVE_DWARF_LINE_H

#include "lwpstack/base.h"

struct dwarf_line_sections {
    struct reader debug_line, debug_line_str, debug_str;
};

struct dwarf_line_table;

/* `directory` is the unit's own, or NULL. Gives NULL for a table that is damaged, or of an unknown
 * kind. The result borrows from the sections. */
struct dwarf_line_table *dwarf_line_table_open(const struct dwarf_line_sections *sections,
                                               uint64_t offset, const char *directory,
                                               struct arena *arena);
/* The line of an address, or 0; and the number of its file. */
int dwarf_line_table_find(struct dwarf_line_table *table, uint64_t address, uint64_t *file,
                          struct arena *arena);
/* NULL if there is no such file. */
const char *dwarf_line_table_file(struct dwarf_line_table *table, uint64_t number,
                                  struct arena *arena);

#endif
