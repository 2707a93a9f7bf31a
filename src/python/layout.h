/* Where a version of CPython keeps the fields that we read. Offsets are in bytes. */
#ifndef LWPSTACK_PYTHON_LAYOUT_H
#define LWPSTACK_PYTHON_LAYOUT_H

#include "lines.h"

struct layout {
    int major, minor;
    const char *evaluator;
    enum line_format line_format;

    /* The interpreter list and the GIL's holder are in _PyRuntime, not in variables of their own.
     */
    bool has_runtime;
    /* Each evaluator call runs many frames, and keeps a record of the innermost on its stack. */
    bool has_cframe;
    /* Names are str objects of one, two or four bytes a character, not bytes. */
    bool has_unicode;

    size_t runtime_interpreters, runtime_gil_holder;
    size_t interp_next, interp_threads;
    /* `thread_top` is the innermost frame, or the innermost cframe. */
    size_t thread_next, thread_interp, thread_id, thread_top, thread_root_cframe;
    size_t cframe_frame, cframe_previous;
    /* `frame_position` is an int counting bytes or, with cframes, a pointer into the bytecode. */
    size_t frame_back, frame_code, frame_position, frame_is_entry, frame_owner;
    int owned_by_generator;
    size_t object_type, object_size;
    size_t code_name, code_qualname, code_file, code_first_line, code_lines;
    size_t code_bytecode, code_first_traceable;
    size_t bytes_data;
    size_t text_length, text_state, text_ascii_data, text_compact_data, text_data_pointer;
};

/* NULL for a version that has no row. */
const struct layout *layout_find(int major, int minor);
/* The versions that have one, as in "2.7, 3.4". */
const char *layout_list(struct arena *arena);

#endif
