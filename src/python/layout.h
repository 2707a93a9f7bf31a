/* Where a version of CPython keeps the fields that we read. Offsets are in bytes, and one that a
 * version lacks is 0. scripts/python_layout.py says which member of CPython each one is. */
#ifndef LWPSTACK_PYTHON_LAYOUT_H
#define LWPSTACK_PYTHON_LAYOUT_H

#include "line_table.h"

#define MAX_DEBUG_OFFSETS 32

struct layout {
    const char *evaluator, *collector;
    int major, minor;
    enum line_format line_format;

    enum {
        FRAMES_ARE_OBJECTS,      /* and each has an evaluator call of its own */
        FRAMES_HAVE_ENTRY_FLAG,  /* on the outermost of those that one call runs */
        FRAMES_HAVE_ENTRY_FRAME, /* below those, on the evaluator's stack */
    } frames;
    enum {
        GIL_IS_A_LOCK,
        GIL_IN_VARIABLES,
        GIL_IN_RUNTIME, /* from here on, _PyRuntime has the list of interpreters */
        GIL_IN_INTERPRETER,
    } gil;
    enum {
        DICTS_HAVE_TABLE,
        DICTS_HAVE_KEYS,  /* which several can share, each with its own values */
        DICTS_HAVE_INDEX, /* before the entries, which are then dense */
        DICTS_HAVE_KINDS, /* entries have no hash if all keys are strings */
    } dicts;
    /* Of an instance that has not needed a dict yet. */
    enum {
        ATTRIBUTES_IN_DICT,
        ATTRIBUTES_BESIDE_DICT, /* a pointer to values lies before the dict's */
        ATTRIBUTES_OR_DICT,     /* one word holds either, and is odd for values */
        ATTRIBUTES_INLINE,      /* the values follow the object */
    } attributes;
    enum {
        TASKS_UNKNOWN,
        TASKS_IN_SETS,
        TASKS_IN_LISTS,
    } tasks;

    bool free_threaded;
    bool has_unicode;         /* names are str objects of 1, 2 or 4 bytes a character, not bytes */
    bool has_cframe;          /* each evaluator call links a record on its stack */
    bool has_tagged_pointers; /* in frames */
    bool has_tagged_size;     /* an int's size has its sign in the low bits */
    bool has_awaiting_state;  /* a coroutine's state tells an await from a yield */
    bool tasks_have_names, may_have_jit;

    int runtime_interpreters, runtime_gil, runtime_gil_holder;
    /* Both hold the main interpreter. The second, and the GIL, move between patch releases. */
    int runtime_main, runtime_gil_probe;
    int gil_condition, gil_holder, gil_locked, gil_enabled;
    int interp_next, interp_threads, interp_modules, interp_gil;
    /* `thread_top` is the innermost frame or, with a `cframe_frame`, the innermost cframe. */
    int thread_next, thread_interp, thread_id, thread_top, thread_cframe, thread_root_cframe;
    int cframe_frame, cframe_previous;

    /* `frame_position` is an int that counts `position_unit`, or else points into the bytecode. */
    int frame_back, frame_code, frame_position, position_unit, frame_localsplus;
    int frame_is_entry, frame_owner, owned_by_generator, owned_by_evaluator;
    /* Each thread may run its own copy of the bytecode. */
    int frame_tlbc_index, code_tlbc, tlbc_entries;
    /* The value stack ends at a pointer, or at a depth from `frame_valuestack` or the locals. */
    int frame_stack_top, frame_valuestack, frame_stack_depth;
    /* Where the blocks that a frame is in are listed: in the frame, or in a table of its code. */
    int frame_blocks, frame_block_count, block_size, block_level, code_exception_table;
    int frame_globals, code_names, code_nlocalsplus, code_stack_size, function_name;
    int code_name, code_qualname, code_file, code_first_line, code_lines, code_flags;
    int code_bytecode, code_first_traceable, code_varnames, code_cellvars, code_freevars,
        code_kinds;
    /* Where frames are objects, `gen_frame` is a pointer and the state is in the frame. */
    int gen_frame, gen_state, gen_running, gen_awaiting, yield_from_opcode;
    int slots_above_awaited; /* the slots on top of what a coroutine awaits */

    int object_type, object_size, object_body, object_dict;
    int type_name, type_flags, type_basicsize, type_dict_offset, type_cached_keys;
    int bytes_data, tuple_items, list_items, long_digits;
    int set_used, set_mask, set_table, set_key;
    int dict_used, dict_mask, dict_keys, dict_values;
    int keys_size, keys_kind, keys_count, keys_data, values_items, values_valid;
    /* Three bits of width start at `unicode_kind_bit`. Those for compact and ASCII follow. */
    int unicode_length, unicode_kind_bit, unicode_ascii_data, unicode_compact_data,
        unicode_data_pointer;

    /* Where _Py_DebugOffsets has some of the above, for the release that is running. */
    struct debug_offset {
        uint16_t field, position;
    } debug_offsets[MAX_DEBUG_OFFSETS];
};

/* NULL for a version that has no row. */
const struct layout *layout_find(int major, int minor, bool free_threaded);
/* The versions that have one, in words. */
const char *layout_supported_versions(struct arena *arena);
/* Takes over the offsets that the start of _PyRuntime publishes. False, with no change, if they are
 * not where the row expects them. */
bool layout_apply_debug_offsets(struct layout *layout, struct reader runtime);

#endif
