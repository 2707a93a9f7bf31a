/* Writers of a call tree that the caller has built. lwpstack's own profile formats and py-spy's
 * build different trees, and share these. */
#ifndef LWPSTACK_FORMAT_TREE_WRITERS_H
#define LWPSTACK_FORMAT_TREE_WRITERS_H

#include "lwpstack/format.h"

#define SPEEDSCOPE_SCHEMA "https://www.speedscope.app/file-format-schema.json"

void folded_write(FILE *out, const struct profile *profile, const struct call_tree *tree,
                  const struct view *view);
void flamegraph_write(FILE *out, const struct profile *profile, const struct call_tree *tree,
                      const struct view *view);
/* Writes one sample of speedscope's format, from the result of stack_path. */
void speedscope_write_sample(FILE *out, const stack_list *path);
/* Writes the JSON array of events. Without a view, an event has the bare name of its function, and
 * its frame's `module` and `line` as arguments. */
void chrome_trace_write_events(FILE *out, const struct profile *profile,
                               const struct call_tree *tree, const struct view *view);

#endif
