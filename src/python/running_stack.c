/* Reads the Python frames of a thread that is not stopped. They can change during a read, so they
 * are read until two reads in a row agree. */
#include "interpreter.h"

#define MAX_READS 8

struct pystack python_read_running_stack(struct interpreter *interpreter,
                                         remote_addr thread_pointer, bool with_locals,
                                         struct arena *arena)
{
    struct pystack stack = python_read_stack(interpreter, thread_pointer, false);
    for (int attempt = 0; attempt < MAX_READS; attempt++) {
        struct pystack previous = stack;
        python_begin_read(interpreter, arena);
        stack = python_read_stack(interpreter, thread_pointer, with_locals);
        if (python_stacks_agree(&previous, &stack, true))
            return stack;
    }
    stack.truncated = "they changed during each read, so those above may mix two moments";
    return stack;
}
