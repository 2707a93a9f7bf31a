/* Maps a position in bytecode to a source line, as PyCode_Addr2Line does. The caller copies the
 * line table out of the target. */
#ifndef LWPSTACK_PYTHON_LINE_TABLE_H
#define LWPSTACK_PYTHON_LINE_TABLE_H

#include "lwpstack/base.h"

enum line_format {
    LINES_UNSIGNED_PAIRS, /* co_lnotab to 3.5 */
    LINES_SIGNED_PAIRS,   /* co_lnotab from 3.6 */
    LINES_RANGES,         /* co_linetable of 3.10 */
    LINES_LOCATIONS,      /* co_linetable from 3.11 */
};

/* Returns the line of the instruction at `position`, which is in bytes, or 0 if it has none. A
 * negative position, that of a frame that has not started, gives `first_line`. */
int lines_find(enum line_format format, struct reader table, int first_line, int64_t position);

#endif
