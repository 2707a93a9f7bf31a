#include <string.h>
#include <uthash.h>

#include "lwpstack/model.h"

struct kept_text {
    UT_hash_handle hh;
    char text[];
};

/* With its texts kept and its padding zero, a frame's bytes are its key. */
struct kept_frame {
    struct frame frame;
    size_t id;
    UT_hash_handle hh;
};

struct kept_stack {
    struct stack stack;
    UT_hash_handle hh;
};

#define STACK_KEY_SIZE offsetof(struct stack, id)

const char *stack_table_text(struct stack_table *table, const char *text)
{
    if (!text)
        return NULL;
    size_t length = strlen(text);
    struct kept_text *kept;
    HASH_FIND(hh, table->text_index, text, length, kept);
    if (!kept) {
        kept = arena_alloc(&table->arena, sizeof(*kept) + length + 1);
        memcpy(kept->text, text, length + 1);
        HASH_ADD_KEYPTR(hh, table->text_index, kept->text, length, kept);
    }
    return kept->text;
}

const struct frame *stack_table_frame(struct stack_table *table, const struct frame *frame)
{
    struct frame key;
    memset(&key, 0, sizeof(key));
    key.kind = frame->kind;
    key.line = frame->line;
    key.function = stack_table_text(table, frame->function);
    key.full_function = stack_table_text(table, frame->full_function);
    key.qualname = stack_table_text(table, frame->qualname);
    key.file = stack_table_text(table, frame->file);
    key.module = stack_table_text(table, frame->module);
    key.build_id = stack_table_text(table, frame->build_id);
    key.address = frame->address;
    key.offset = frame->offset;
    key.inlined = frame->inlined;
    key.guessed = frame->guessed;
    key.plumbing = frame->plumbing;

    struct kept_frame *kept;
    HASH_FIND(hh, table->frame_index, &key, sizeof(key), kept);
    if (!kept) {
        kept = arena_alloc(&table->arena, sizeof(*kept));
        memcpy(&kept->frame, &key, sizeof(key));
        *LIST_PUSH(&table->arena, &table->frames) = &kept->frame;
        kept->id = table->frames.count;
        HASH_ADD(hh, table->frame_index, frame, sizeof(key), kept);
    }
    return &kept->frame;
}

bool frame_equal(const struct frame *a, const struct frame *b)
{
    return a->kind == b->kind && a->line == b->line && a->address == b->address &&
           a->offset == b->offset && a->inlined == b->inlined && a->guessed == b->guessed &&
           a->plumbing == b->plumbing && text_equal(a->function, b->function) &&
           text_equal(a->full_function, b->full_function) && text_equal(a->qualname, b->qualname) &&
           text_equal(a->file, b->file) && text_equal(a->module, b->module) &&
           text_equal(a->build_id, b->build_id);
}

size_t stack_table_frame_id(const struct frame *frame)
{
    return ((const struct kept_frame *)frame)->id;
}

const struct stack *stack_table_push(struct stack_table *table, const struct stack *caller,
                                     const struct frame *frame)
{
    struct stack key;
    memset(&key, 0, sizeof(key));
    key.caller = caller;
    key.frame = frame;
    struct kept_stack *kept;
    HASH_FIND(hh, table->stack_index, &key, STACK_KEY_SIZE, kept);
    if (!kept) {
        kept = arena_alloc(&table->arena, sizeof(*kept));
        kept->stack =
            (struct stack){caller, frame, table->stacks.count + 1, caller ? caller->depth + 1 : 1};
        *LIST_PUSH(&table->arena, &table->stacks) = &kept->stack;
        HASH_ADD(hh, table->stack_index, stack, STACK_KEY_SIZE, kept);
    }
    return &kept->stack;
}

const struct stack *stack_table_note(struct stack_table *table, const struct stack *caller,
                                     const char *text)
{
    struct frame note = {.kind = FRAME_NOTE, .function = text};
    return stack_table_push(table, caller, stack_table_frame(table, &note));
}

void stack_table_clear(struct stack_table *table)
{
    HASH_CLEAR(hh, table->text_index);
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
