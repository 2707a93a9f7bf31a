/* Finds the source files of a profile on this machine, and checks them against the recording. */
#ifndef LWPSTACK_FORMAT_SOURCE_FINDER_H
#define LWPSTACK_FORMAT_SOURCE_FINDER_H

#include "lwpstack/format.h"

enum source_status {
    SOURCE_HIDDEN, /* by --no-source */
    SOURCE_MISSING,
    SOURCE_DIFFERS,   /* a file was found, but is not the one that ran */
    SOURCE_UNCHECKED, /* the recording has no checksum for it */
    SOURCE_CHECKED,
};

struct found_source {
    const char *name;
    enum source_status status;
    text_list lines; /* empty unless it is unchecked or checked */
};

/* Set the first three fields, and zero the rest. All that is found is in the arena. */
struct source_finder {
    const struct profile *profile;
    const struct format_options *options;
    struct arena *arena;
    LIST(struct found_source *) files; /* those that were asked for */
};

/* The frame must have a source file. */
const struct found_source *source_finder_find(struct source_finder *finder,
                                              const struct frame *frame);
/* Returns the text of the frame's line, marked if it is unchecked; or NULL. */
const char *source_finder_line(struct source_finder *finder, const struct frame *frame);
/* Says why the file's text is missing or in doubt. Returns NULL if it is checked. */
const char *source_status_text(enum source_status status);

#endif
