/* Reads split DWARF, as -gsplit-dwarf makes it. The module then has only a skeleton of each unit,
 * with its line table and its addresses. The unit's functions are in a .dwo file. */
#ifndef LWPSTACK_NATIVE_DWARF_SPLIT_H
#define LWPSTACK_NATIVE_DWARF_SPLIT_H

#include "module.h"

/* The half of a unit that is in a .dwo file. */
struct split_unit {
    struct elf_file file;
    Dwarf *dwarf; /* NULL if the file is not usable */
    Dwarf_Die root;
    Dwarf_Half version;
    uint64_t base;           /* the unit's lowest address, to which ranges can be relative */
    struct reader info;      /* the .dwo's entries */
    struct reader addresses; /* the unit's part of the module's .debug_addr */
    struct reader ranges;    /* the .dwo's range lists or, before DWARF 5, the module's */
};

/* The name of the .dwo file of a skeleton, or NULL for an ordinary unit. */
const char *split_unit_name(Dwarf_Die *unit);
/* Fills in the zeroed `split`. `file` is the one that holds the skeleton. */
void split_unit_open(struct split_unit *split, struct module *module, const struct elf_file *file,
                     Dwarf_Die *skeleton, struct arena *arena);
void split_unit_close(struct split_unit *split);
/* Whether an entry of the .dwo file covers the address. */
bool split_unit_covers(const struct split_unit *split, Dwarf_Die *die, uint64_t address);

#endif
