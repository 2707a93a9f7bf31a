/* Finds the frame of a newer run that stands for a frame of an older one, although files have been
 * moved or renamed and lines have shifted. */
#ifndef LWPSTACK_PROFILE_FRAME_MATCHING_H
#define LWPSTACK_PROFILE_FRAME_MATCHING_H

#include "lwpstack/profile.h"

/* A call tree, and the profile that it was built from. */
struct matching_side {
    const struct profile *profile;
    struct call_tree *tree;
};

/* Returns an array, indexed by the ID of each frame of the old tree, of frames that are interned in
 * the new tree's table. A line that has no counterpart gets the negative of its number. */
const struct frame **frames_match(const struct matching_side *before,
                                  const struct matching_side *after, struct arena *arena);

#endif
