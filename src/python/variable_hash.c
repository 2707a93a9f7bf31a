/* Hashes the variables of a stack, to tell whether they change. A loop that gets nowhere still
 * reads the clock and counts its attempts, so such variables are left out. */
#include <math.h>
#include <string.h>

#include "interpreter.h"

#define MAX_HASHED_FRAMES 12
/* A float within this many seconds of a clock's present reading is taken to be one. */
#define CLOCK_TOLERANCE 60.0

static bool has_name_of_clock_or_retries(struct object name)
{
    static const char *const words[] = {"attempt", "retr",    "tries",  "polls",
                                        "elapsed", "waited",  "remain", "deadline",
                                        "timeout", "backoff", "delay"};
    const char *text = object_as_text(name) ?: "";
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        const char *found = strcasestr(text, words[i]);
        if (found && (found == text || found[-1] == '_'))
            return true;
    }
    return false;
}

static bool is_clock_reading(double seconds)
{
    return fabs(seconds - (double)clock_wall() / SECOND) < CLOCK_TOLERANCE ||
           fabs(seconds - (double)clock_now() / SECOND) < CLOCK_TOLERANCE;
}

/* Numbers are hashed by value, and other objects by address. A variable that is given new numbers
 * often gets the address of the number before last again, so its address would hide the change. */
static uint64_t hash_variable(uint64_t hash, struct pyvariable variable)
{
    struct object value = variable.value;
    if (has_name_of_clock_or_retries(variable.name) ||
        text_starts_with(object_type_name(value) ?: "", "datetime."))
        return hash;
    uint64_t bits = object_as_uint(value);
    double seconds = (double)bits / SECOND;
    if (object_is_builtin(value, "float")) {
        bits = object_pointer(&value, value.interpreter->layout.object_body);
        memcpy(&seconds, &bits, sizeof(seconds));
    }
    /* Soon after boot, the monotonic clock reads as small as any other number. */
    if (seconds > CLOCK_TOLERANCE && is_clock_reading(seconds))
        return hash;
    return text_hash(hash + (bits ?: value.address), NULL);
}

uint64_t python_hash_variables(struct interpreter *interpreter, const struct pystack *stack)
{
    uint64_t hash = 0;
    size_t left = MAX_HASHED_FRAMES;
    FOR_EACH (frame, &stack->frames) {
        if (!left || frame->code->origin == STANDARD_PYTHON ||
            known_call_is_in_file(frame->code->file))
            continue;
        left--;
        pyvariable_list variables = frame_slots_scope(interpreter, frame);
        FOR_EACH (variable, &variables)
            hash = hash_variable(hash, *variable);
    }
    return hash;
}
