/* Aligns two versions of a source file, of which only the keys of the lines are known. */
#ifndef LWPSTACK_PROFILE_LINE_ALIGNMENT_H
#define LWPSTACK_PROFILE_LINE_ALIGNMENT_H

#include "lwpstack/model_source.h"

/* Returns the new number of each old line, from item 1, or 0 for one that is gone. A line that was
 * edited keeps its place if no line was added or removed next to it. */
const int *lines_align(const struct source_file *before, const struct source_file *after,
                       struct arena *arena);
/* Whether most lines that are not blank are in both files. */
bool lines_mostly_shared(const struct source_file *a, const struct source_file *b);

#endif
