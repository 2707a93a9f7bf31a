/* Lays a call tree out as the boxes of a flame graph, with their labels and colors. */
#ifndef LWPSTACK_FORMAT_FLAME_BOXES_H
#define LWPSTACK_FORMAT_FLAME_BOXES_H

#include "lwpstack/format.h"

/* The texts are not escaped. */
struct flamegraph_box {
    const char *label, *detail, *fill;
    enum frame_kind kind;
    size_t depth;
    double start, width; /* as parts of the whole */
};

/* The root comes first, and each caller before its callees. */
typedef LIST(struct flamegraph_box) flamegraph_box_list;

/* A box that would be narrower than `min_width` is left out. */
flamegraph_box_list flame_boxes_of_profile(const struct profile *profile,
                                           const struct format_options *options, double min_width,
                                           struct arena *arena);
/* The same, for a tree of the profile that the caller has built. */
flamegraph_box_list flame_boxes_of_tree(const struct profile *profile, const struct call_tree *tree,
                                        const struct view *view, double min_width,
                                        struct arena *arena);
/* A box is as wide as its time in both runs, so that code which is gone is seen too. It is red if
 * it has grown, blue if it has shrunk, and grey if the difference may be noise. */
flamegraph_box_list flame_boxes_of_comparison(const struct comparison *comparison,
                                              const struct view *view, double min_width,
                                              struct arena *arena);

#endif
