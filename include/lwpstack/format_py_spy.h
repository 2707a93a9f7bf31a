/* Writes dumps and profiles in the formats of py-spy, for programs that were written to read those.
 * lwpstack-py-spy(1) describes them. Each writer needs `py_spy` in its format_options. */
#ifndef LWPSTACK_FORMAT_PY_SPY_H
#define LWPSTACK_FORMAT_PY_SPY_H

#include "lwpstack/format.h"

/* Returns the part of a Python file's path from its outermost package on, as in "pkg/sub/m.py", or
 * NULL if the process's folders cannot be seen. */
typedef const char *path_shortener(void *context, pid_t pid, const char *path);

struct py_spy_style {
    bool native, locals, full_filenames;
    path_shortener *shorten;
    void *context; /* for `shorten` */
    /* The rest is for profiles. */
    bool by_thread, by_process; /* a stack begins with frames that name these */
    bool hides_python_lines, hides_native_lines;
    /* A profile's writer sets these: the samples that it wrote, and how many were incomplete. */
    uint64_t samples, incomplete;
};

snapshot_writer format_py_spy_text;
snapshot_writer format_py_spy_json;

/* These need a profile for programs, and the last two one with `keep_spans`. */
profile_writer format_py_spy_raw;
profile_writer format_py_spy_flamegraph;
profile_writer format_py_spy_speedscope;
profile_writer format_py_spy_chrome_trace;

#endif
