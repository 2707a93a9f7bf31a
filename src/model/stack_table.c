/* Stack tables, which intern strings, frames and stacks. */
#include "frame.h"

/* `frame` must come first, as stack_table_frame_id casts a pointer to it. */
struct interned_frame {
    struct frame frame;
    size_t id;
};

const char *stack_table_intern_text(struct stack_table *table, const char *text)
{
    return intern_text(&table->texts, &table->arena, text);
}

/* A native frame's other texts nearly always follow from its name and offset. */
static uint64_t hash_frame(const struct frame *frame)
{
    uint64_t hash = hash_mix(hash_mix((uint64_t)frame->line, frame->offset), frame->address);
    hash = text_hash(hash, frame->function);
    return frame->offset
               ? hash
               : text_hash(text_hash(text_hash(hash, frame->file), frame->module), frame->qualname);
}

const struct frame *stack_table_intern_frame(struct stack_table *table, const struct frame *frame)
{
    uint64_t hash = hash_frame(frame);
    FOR_EACH_MATCH (const struct frame, known, &table->frame_index, hash) {
        if (frame_and_source_equal(known, frame))
            return known;
    }
    struct interned_frame *interned = arena_reserve(&table->arena, sizeof(*interned));
    frame_intern(&interned->frame, frame, &table->texts, &table->arena);
    *LIST_PUSH(&table->arena, &table->frames) = &interned->frame;
    interned->id = table->frames.count;
    hash_index_add(&table->frame_index, hash, interned);
    return &interned->frame;
}

size_t stack_table_frame_id(const struct frame *frame)
{
    return ((const struct interned_frame *)frame)->id;
}

const struct stack *stack_table_push(struct stack_table *table, const struct stack *caller,
                                     const struct frame *frame)
{
    bool is_first = caller && !caller->first_callee;
    if (caller && !is_first && caller->first_callee->frame == frame)
        return caller->first_callee;
    uint64_t hash = hash_mix(hash_mix(0, (uintptr_t)caller), (uintptr_t)frame);
    if (!is_first) {
        FOR_EACH_MATCH (const struct stack, known, &table->stack_index, hash) {
            if (known->caller == caller && known->frame == frame)
                return known;
        }
    }
    struct stack *stack = arena_reserve(&table->arena, sizeof(*stack));
    *stack = (struct stack){.caller = caller,
                            .frame = frame,
                            .id = (uint32_t)table->stacks.count + 1,
                            .depth = caller ? caller->depth + 1 : 1};
    *LIST_PUSH(&table->arena, &table->stacks) = stack;
    if (is_first)
        ((struct stack *)caller)->first_callee = stack;
    else
        hash_index_add(&table->stack_index, hash, stack);
    return stack;
}

const struct stack *stack_table_note(struct stack_table *table, const struct stack *caller,
                                     const char *text)
{
    struct frame note = {.kind = FRAME_NOTE, .function = text};
    return stack_table_push(table, caller, stack_table_intern_frame(table, &note));
}

size_t stack_table_size(const struct stack_table *table)
{
    return table->stacks.count + table->frames.count;
}

void stack_table_clear(struct stack_table *table)
{
    intern_clear(&table->texts);
    hash_index_clear(&table->frame_index);
    hash_index_clear(&table->stack_index);
    arena_clear(&table->arena);
    *table = (struct stack_table){0};
}

void stack_path(const struct stack *stack, stack_list *path, struct arena *arena)
{
    size_t depth = stack ? stack->depth : 0;
    path->count = min_u64(path->capacity, depth);
    while (path->count < depth)
        LIST_PUSH(arena, path);
    for (; depth; stack = stack->caller)
        path->items[--depth] = stack;
}
