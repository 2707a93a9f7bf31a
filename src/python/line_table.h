/* From a position in bytecode to a source line. */
#ifndef LWPSTACK_PYTHON_LINE_TABLE_H
#define LWPSTACK_PYTHON_LINE_TABLE_H

#include "lwpstack/base.h"

enum line_format {
    LINES_UNSIGNED_PAIRS, /* co_lnotab */
    LINES_SIGNED_PAIRS,   /* co_lnotab from 3.6 */
    LINES_RANGES,         /* co_linetable of 3.10 */
    LINES_LOCATIONS,      /* co_linetable from 3.11 */
};

/* `position` is in bytes. Returns 0 for an instruction that has no line. */
int lines_find(enum line_format format, struct reader table, int first_line, int64_t position);

#endif
