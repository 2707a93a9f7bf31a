/* Writing a snapshot for people and for programs. Whatever bytes the target holds, the output is
 * UTF-8 with no control characters of the target's. The caller checks the stream for errors. */
#ifndef LWPSTACK_FORMAT_H
#define LWPSTACK_FORMAT_H

#include "lwpstack/model.h"

struct format_options {
    struct view view;
    bool group;
    bool color;
};

typedef void snapshot_writer(FILE *out, const struct snapshot *snapshot,
                             const struct format_options *options);

snapshot_writer format_text;
/* Every thread and every frame, whatever the options say of groups and frame modes. */
snapshot_writer format_json;
snapshot_writer format_gdb;

#endif
