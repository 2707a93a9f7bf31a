/* Stack tables, which intern strings, frames and stacks. */
#include <string.h>
#include <uthash.h>

#include "frame.h"

/* The hash key is the bytes of `frame`, as frame_intern fills them in. `frame` must come first, as
 * stack_table_frame_id casts a pointer to it. */
struct interned_frame {
    struct frame frame;
    size_t id;
    UT_hash_handle hh;
};

struct interned_stack {
    struct stack stack;
    UT_hash_handle hh;
};

/* A stack's hash key is the fields before its ID: `caller` and `frame`. */
#define STACK_KEY_SIZE offsetof(struct stack, id)

const char *stack_table_intern_text(struct stack_table *table, const char *text)
{
    return intern_text(&table->texts, &table->arena, text);
}

const struct frame *stack_table_intern_frame(struct stack_table *table, const struct frame *frame)
{
    struct frame key;
    frame_intern(&key, frame, &table->texts, &table->arena);
    struct interned_frame *interned;
    HASH_FIND(hh, table->frame_index, &key, sizeof(key), interned);
    if (!interned) {
        interned = arena_alloc(&table->arena, sizeof(*interned));
        memcpy(&interned->frame, &key, sizeof(key));
        *LIST_PUSH(&table->arena, &table->frames) = &interned->frame;
        interned->id = table->frames.count;
        HASH_ADD(hh, table->frame_index, frame, sizeof(key), interned);
    }
    return &interned->frame;
}

size_t stack_table_frame_id(const struct frame *frame)
{
    return ((const struct interned_frame *)frame)->id;
}

const struct stack *stack_table_push(struct stack_table *table, const struct stack *caller,
                                     const struct frame *frame)
{
    struct stack key;
    memset(&key, 0, sizeof(key));
    key.caller = caller;
    key.frame = frame;
    struct interned_stack *interned;
    HASH_FIND(hh, table->stack_index, &key, STACK_KEY_SIZE, interned);
    if (!interned) {
        interned = arena_alloc(&table->arena, sizeof(*interned));
        interned->stack = (struct stack){
            .caller = caller,
            .frame = frame,
            .id = table->stacks.count + 1,
            .depth = caller ? caller->depth + 1 : 1,
        };
        *LIST_PUSH(&table->arena, &table->stacks) = &interned->stack;
        HASH_ADD(hh, table->stack_index, stack, STACK_KEY_SIZE, interned);
    }
    return &interned->stack;
}

const struct stack *stack_table_note(struct stack_table *table, const struct stack *caller,
                                     const char *text)
{
    struct frame note = {.kind = FRAME_NOTE, .function = text};
    return stack_table_push(table, caller, stack_table_intern_frame(table, &note));
}

void stack_table_clear(struct stack_table *table)
{
    intern_clear(&table->texts);
    HASH_CLEAR(hh, table->frame_index);
    HASH_CLEAR(hh, table->stack_index);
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
