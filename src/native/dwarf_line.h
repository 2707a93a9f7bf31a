/* Maps addresses to source lines, from one compilation unit's table in .debug_line. Finding the
 * unit, and inlined functions, are left to dwarf_source.c.
 *
 * libdw expands and sorts a whole table for the first lookup, which takes over 100 ms for a program
 * built with link-time optimisation. This reader runs the line program only as far as it must, and
 * saves checkpoints to resume from. */
#ifndef LWPSTACK_NATIVE_DWARF_LINE_H
#define LWPSTACK_NATIVE_DWARF_LINE_H

#include "lwpstack/base.h"

struct dwarf_line_sections {
    struct reader debug_line, debug_line_str, debug_str;
};

struct dwarf_line_table;

/* Reads the header of the table at `offset` in .debug_line. `directory` is the unit's
 * DW_AT_comp_dir, or NULL. Gives NULL for a table that is damaged or of an unknown version. The
 * result lives in `arena`, and points into `directory` and the sections' bytes. */
struct dwarf_line_table *dwarf_line_table_open(const struct dwarf_line_sections *sections,
                                               uint64_t offset, const char *directory,
                                               struct arena *arena);
/* Returns the line of `address` and sets `*file` to the number of its file, or returns 0. The table
 * grows in `arena`. */
int dwarf_line_table_find(struct dwarf_line_table *table, uint64_t address, uint64_t *file,
                          struct arena *arena);
/* Reads a little more of the table, which makes later lookups faster. Returns false at its end. */
bool dwarf_line_table_read_on(struct dwarf_line_table *table, struct arena *arena);

/* The path of the file with this number, or NULL. The table keeps the path, so `arena` must last as
 * long as the table. */
const char *dwarf_line_table_file(struct dwarf_line_table *table, uint64_t number,
                                  struct arena *arena);

#endif
