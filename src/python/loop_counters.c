/* Finds the variables that count the turns of own code's loops, so that ranks can be compared. A
 * variable is one if it has a counter's usual name, or if it holds the number that a `range`,
 * `enumerate` or `count` of its frame gave out last. No other variable is read out. */
#include "interpreter.h"

/* Only the iterators of the loops that enclose a statement are sure to be at the bottom of the
 * value stack, among the slots of `with` blocks. */
#define MAX_LOOP_SLOTS 8

static bool has_name_of_counter(const char *name)
{
    static const char *const names[] = {"step",      "global_step", "train_step", "epoch",
                                        "iteration", "iter_num",    "batch_idx",  "step_idx"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (text_equal(name, names[i]))
            return true;
    }
    return false;
}

/* Returns the number that the iterator gave out last, or -1 if it is not one that counts by ones.
 */
static int64_t last_number_of(struct object iterator)
{
    const struct layout *layout = &iterator.interpreter->layout;
    const char *type = object_type_name(iterator);
    int64_t fields[3];
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        fields[i] =
            (int64_t)object_pointer(&iterator, layout->object_body + (int64_t)i * WORD_SIZE);
    /* These two begin with the next number. */
    if (text_equal(type, "enumerate") || text_equal(type, "itertools.count"))
        return fields[0] > 0 ? fields[0] - 1 : -1;
    if (!text_equal(type, "range_iterator") && !text_equal(type, "rangeiterator"))
        return -1;
    /* From 3.12 it has the next number and the step, and before that an index, the start and the
     * step. */
    if (layout->has_unicode && layout->minor >= 12)
        return fields[1] == 1 && fields[0] > 0 ? fields[0] - 1 : -1;
    return fields[2] == 1 ? (int64_t)((uint64_t)fields[0] + (uint64_t)fields[1] - 1) : -1;
}

static void add_counter(struct interpreter *interpreter, counter_list *counters,
                        const struct pyframe *frame, const struct pyvariable *variable)
{
    struct counter counter = {.function = frame->code->name,
                              .name = object_as_text(variable->name),
                              .value = object_as_count(variable->value)};
    FOR_EACH (known, counters) {
        if (text_equal(known->function, counter.function) && text_equal(known->name, counter.name))
            return;
    }
    if (counter.name && counter.value >= 0 && counters->count < MAX_COUNTERS)
        *LIST_PUSH(interpreter->read_arena, counters) = counter;
}

/* Another variable can hold the same number by chance, as `rank` does early on. The loop's own is
 * then the one with a counter's name, or else the last, as arguments and settings come first. */
static const struct pyvariable *find_loop_variable(const pyvariable_list *variables, int64_t number)
{
    const struct pyvariable *found = NULL;
    FOR_EACH (variable, variables) {
        if (object_as_count(variable->value) != number)
            continue;
        found = variable;
        if (has_name_of_counter(object_as_text(variable->name)))
            break;
    }
    return found;
}

static void add_frame(struct interpreter *interpreter, counter_list *counters,
                      const struct pyframe *frame)
{
    pyvariable_list variables = frame_slots_scope(interpreter, frame);
    int64_t slot_count;
    struct object slots = frame_slots_value_stack(interpreter, frame, &slot_count);
    for (int64_t i = 0; i < min_i64(slot_count, MAX_LOOP_SLOTS); i++) {
        int64_t number = last_number_of(object_follow_slot(&slots, i * WORD_SIZE));
        const struct pyvariable *variable =
            number < 0 ? NULL : find_loop_variable(&variables, number);
        if (variable)
            add_counter(interpreter, counters, frame, variable);
    }
    FOR_EACH (variable, &variables) {
        if (has_name_of_counter(object_as_text(variable->name)))
            add_counter(interpreter, counters, frame, variable);
    }
}

counter_list python_loop_counters(struct interpreter *interpreter, const struct pystack *stack)
{
    counter_list counters = {0};
    for (size_t i = stack->frames.count; i-- > 0 && counters.count < MAX_COUNTERS;) {
        const struct pyframe *frame = &stack->frames.items[i];
        struct frame described = {
            .kind = FRAME_PYTHON, .file = frame->code->file, .origin = frame->code->origin};
        if (frame_origin(&described) == OWN_PYTHON)
            add_frame(interpreter, &counters, frame);
    }
    return counters;
}
