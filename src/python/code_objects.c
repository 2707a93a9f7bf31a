/* Decodes one code object, and one frame. frames.c follows the links between frames. */
#include "interpreter.h"

#define LINE_TABLE_MAX_BYTES ((size_t)64 << 20)
/* A frame that has not started can have a position one instruction before its bytecode. */
#define MIN_POSITION (-CODE_UNIT_SIZE)

static const char *read_name(struct object *code, int offset)
{
    struct object text = object_follow(code, offset);
    const char *name = object_text(&text, !code->interpreter->layout.has_unicode);
    code->failed |= text.failed;
    return name;
}

static struct reader read_line_table(struct object *code)
{
    struct object table = object_follow(code, code->interpreter->layout.code_lines);
    table.failed |=
        object_pointer(&table, code->interpreter->layout.object_size) > LINE_TABLE_MAX_BYTES;
    struct reader bytes = object_read_string(&table, true, LINE_TABLE_MAX_BYTES).data;
    code->failed |= table.failed;
    return bytes;
}

static const struct pycode *read_code(struct interpreter *interpreter, remote_addr address)
{
    const struct layout *layout = &interpreter->layout;
    struct object object = object_at(interpreter, address);
    object_expect_type(&object, interpreter->symbols[SYMBOL_CODE_TYPE]);
    struct pycode *code = arena_alloc(interpreter->read_arena, sizeof(*code));
    code->address = address;
    code->name = read_name(&object, layout->code_name);
    code->file = read_name(&object, layout->code_file);
    code->first_line = object_int(&object, layout->code_first_line);
    code->lines = read_line_table(&object);
    if (layout->code_qualname)
        code->qualname = read_name(&object, layout->code_qualname);
    if (layout->frames != FRAMES_ARE_OBJECTS) {
        code->first_traceable =
            (int64_t)object_int(&object, layout->code_first_traceable) * CODE_UNIT_SIZE;
        code->size = (int64_t)object_int(&object, layout->object_size) * CODE_UNIT_SIZE;
    }
    if (object.failed)
        return NULL;
    code->origin = stdlib_origin_of(interpreter, code->file);
    address_table_add(&interpreter->codes, address, code, interpreter->read_arena);
    return code;
}

const struct pycode *pycode_read(struct interpreter *interpreter, remote_addr address)
{
    const struct pycode *code = address_table_find(&interpreter->codes, address);
    if (code)
        return code;
    struct arena *arena = interpreter->read_arena;
    interpreter->read_arena = interpreter->session_arena;
    code = read_code(interpreter, address);
    interpreter->read_arena = arena;
    return code;
}

/* The start of the bytecode that the frame runs. In a free-threaded build that can be a
 * thread-local copy, and only index 0 is the bytecode in the code object itself. */
static remote_addr bytecode_of(struct object *frame, const struct pycode *code)
{
    const struct layout *layout = &frame->interpreter->layout;
    int64_t tlbc_index = layout->frame_tlbc_index ? object_int(frame, layout->frame_tlbc_index) : 0;
    if (!tlbc_index)
        return code->address + (uint64_t)layout->code_bytecode;
    struct object object = object_at(frame->interpreter, code->address);
    struct object tlbc = object_follow(&object, layout->code_tlbc);
    return object_pointer(&tlbc, layout->tlbc_entries + tlbc_index * (int64_t)sizeof(remote_addr));
}

bool pyframe_read(struct object *object, struct pyframe *frame, bool *complete)
{
    struct interpreter *interpreter = object->interpreter;
    const struct layout *layout = &interpreter->layout;
    if (layout->frames == FRAMES_ARE_OBJECTS)
        object_expect_type(object, interpreter->symbols[SYMBOL_FRAME_TYPE]);
    *frame = (struct pyframe){
        .code = pycode_read(interpreter, object_follow_slot(object, layout->frame_code).address),
        .address = object->address};
    *complete = true;
    if (!frame->code)
        return false;
    if (layout->frames == FRAMES_ARE_OBJECTS) {
        frame->position =
            (int64_t)object_int(object, layout->frame_position) * layout->position_unit;
        return !object->failed;
    }
    frame->position = (int64_t)(object_pointer(object, layout->frame_position) -
                                bytecode_of(object, frame->code));
    /* This is the test of CPython's _PyFrame_IsIncomplete. It also hides the artificial frame
     * that 3.13 puts below a constructor. */
    *complete = frame->position >= frame->code->first_traceable ||
                (int)object_field(object, layout->frame_owner, 1) == layout->owned_by_generator;
    return !object->failed && frame->position >= MIN_POSITION &&
           frame->position < frame->code->size;
}

struct object pyframe_of_generator(struct object *generator, int *state)
{
    const struct layout *layout = &generator->interpreter->layout;
    bool is_object = layout->frames == FRAMES_ARE_OBJECTS;
    struct object frame = is_object ? object_follow(generator, layout->gen_frame)
                                    : object_at(generator->interpreter,
                                                generator->address + (uint64_t)layout->gen_frame);
    /* Before 3.10, only a suspended frame has a stack top. */
    if (!layout->gen_state) {
        frame.failed |= !object_pointer(&frame, layout->frame_stack_top);
        return frame;
    }
    /* The state is a signed byte. */
    uint64_t byte = object_field(is_object ? &frame : generator, layout->gen_state, 1);
    *state = (int)(byte ^ 0x80) - 0x80;
    frame.failed |= generator->failed || *state >= layout->gen_running;
    return frame;
}

bool pyframe_is_entry(struct object *frame)
{
    const struct layout *layout = &frame->interpreter->layout;
    int owner = (int)object_field(frame, layout->frame_owner, 1);
    /* 3.14 has two such owners: FRAME_OWNED_BY_INTERPRETER, and after it FRAME_OWNED_BY_CSTACK. */
    return owner == layout->owned_by_evaluator || owner == layout->owned_by_evaluator + 1;
}

bool pyframe_looks_live(struct object *frame, enum pyframe_role role)
{
    const struct layout *layout = &frame->interpreter->layout;
    switch (layout->liveness) {
    case LIVE_IF_REFERENCED:
        /* The reference count is the first word. A generator that has yielded has a stack top and
         * no caller. A stack top alone does not tell, as a frame that is being traced has one. */
        return object_pointer(frame, 0) && (object_pointer(frame, layout->frame_back) ||
                                            !object_pointer(frame, layout->frame_stack_top));
    case LIVE_BY_STATE:
        return (int)object_field(frame, layout->frame_state, 1) == layout->frame_executing;
    case LIVE_BY_STACK_DEPTH:
        return role == PYFRAME_CALLS_NATIVE ||
               (object_int(frame, layout->frame_stack_depth) < 0) == (role == PYFRAME_INNERMOST);
    case LIVE_IF_IT_HAS_CODE:
        break;
    }
    return true;
}

uint64_t python_code_hash(const struct pyframe *frame)
{
    const struct pycode *code = frame->code;
    return text_hash(code->address + (uint64_t)code->first_line, code->name);
}

int python_first_line(const struct pyframe *frame)
{
    return frame->code->first_line;
}

struct frame python_describe(const struct interpreter *interpreter, const struct pyframe *frame)
{
    const struct pycode *code = frame->code;
    return (struct frame){
        .kind = FRAME_PYTHON,
        .function = code->name,
        .full_function = code->name,
        .qualname = code->qualname,
        .file = code->file,
        .line = lines_find(interpreter->layout.line_format, code->lines, code->first_line,
                           frame->position),
        .locals = frame->locals,
        .origin = code->origin,
    };
}
