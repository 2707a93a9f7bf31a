/* Finds the words of memory that a thread writes whenever its Python stack changes. */
#include "interpreter.h"

address_list python_progress_words(struct interpreter *interpreter, remote_addr thread_pointer,
                                   const struct pystack *stack)
{
    const struct layout *layout = &interpreter->layout;
    address_list words = {0};
    size_t count;
    const struct pythread_state *states = thread_states_of(interpreter, thread_pointer, &count);
    for (size_t i = 0; i < count && stack->frames.count && !words.count; i++) {
        struct object top_pointer =
            object_at(interpreter, pythread_state_top_pointer(layout, &states[i]));
        /* This frame is not in `stack` if it is still being set up, or is an entry frame. */
        remote_addr top = object_pointer(&top_pointer, 0);
        if (!top || (count > 1 && top != stack->frames.items[0].address))
            continue;
        *LIST_PUSH(interpreter->read_arena, &words) = top + (uint64_t)layout->frame_position;
        *LIST_PUSH(interpreter->read_arena, &words) = top_pointer.address;
        remote_addr cframe_pointer = states[i].address + (uint64_t)layout->thread_top;
        if (cframe_pointer != top_pointer.address)
            *LIST_PUSH(interpreter->read_arena, &words) = cframe_pointer;
    }
    return words;
}
