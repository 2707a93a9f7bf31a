/* Writes a dump as `py-spy dump` does: as text, to which it adds the verdict, or as JSON. */
#include <stdlib.h>
#include <string.h>

#include "json_value.h"
#include "printer.h"
#include "py_spy_frames.h"

#define SEPARATOR_COLUMNS 80
/* No line of py-spy's begins like this, so parsers of threads and frames pass over such lines. */
#define VERDICT_PREFIX "lwpstack|"

struct listed_frame {
    struct frame frame;           /* from py_spy_convert_frame */
    const struct frame *original; /* NULL for a frame that marks a fault of the stack */
};

typedef LIST(struct listed_frame) listed_frame_list;

/* py-spy knows only the threads that the interpreter does. */
static bool lists_thread(const struct thread *thread)
{
    return thread->has_python_state || thread->python_truncated || thread_innermost_python(thread);
}

static const char *python_name_of(const struct thread *thread)
{
    return thread->has_python_name ? thread->name : NULL;
}

static void add_fault(listed_frame_list *frames, const char *name, const char *why,
                      struct arena *arena)
{
    if (why)
        LIST_PUSH(arena, frames)->frame =
            (struct frame){.kind = FRAME_NOTE, .function = name, .file = why, .module = why};
}

static listed_frame_list list_frames(const struct py_spy_style *style,
                                     const struct process *process, const struct thread *thread,
                                     struct arena *arena)
{
    listed_frame_list frames = {0};
    /* The PID in a core may be that of another process by now. */
    pid_t pid = process->core ? 0 : process->pid;
    FOR_EACH (frame, &thread->frames) {
        if (py_spy_shows_frame(style, frame))
            *LIST_PUSH(arena, &frames) =
                (struct listed_frame){py_spy_convert_frame(style, pid, frame, arena), frame};
    }
    add_fault(&frames, PY_SPY_INCOMPLETE, thread->python_truncated, arena);
    if (style->native) {
        add_fault(&frames, PY_SPY_INCOMPLETE, thread->native_truncated, arena);
        add_fault(&frames, "[approximate order]",
                  thread->approximate ? "of Python frames among native ones" : NULL, arena);
    }
    return frames;
}

/* The text. */

#define PUT_LINE(printer, ...)                                                                     \
    (PRINTER_PUTF(printer, STYLE_PLAIN, __VA_ARGS__), putc('\n', (printer)->out))

/* Some parsers take any "(file:12)" for a frame, wherever it is. This makes it "[file:12]". */
static void bracket_locations(char *line)
{
    for (char *colon = line; (colon = strchr(colon, ':')); colon++) {
        size_t digits = strspn(colon + 1, "0123456789");
        char *open = memrchr(line, '(', (size_t)(colon - line));
        if (digits && colon[1 + digits] == ')' && open) {
            *open = '[';
            colon[1 + digits] = ']';
        }
    }
}

static void put_left_out(struct printer *printer)
{
    size_t count = 0;
    FOR_EACH (process, &printer->snapshot->processes) {
        FOR_EACH (thread, &process->threads)
            count += !process_has_readable_python(process) || !lists_thread(thread);
        count += process->tasks.count;
    }
    if (count)
        PUT_LINE(printer, "Not listed below: %zu native thread%s. The command lwpstack shows all.",
                 count, count == 1 ? " or suspended task" : "s or suspended tasks");
}

static void put_verdict(const struct printer *printer)
{
    char *text;
    size_t size;
    struct printer into_text = *printer;
    into_text.out = check_allocation(open_memstream(&text, &size));
    text_header_put_verdict(&into_text);
    put_left_out(&into_text);
    fclose(into_text.out);
    char *rest = text;
    for (char *line; (line = strtok_r(rest, "\n", &rest));) {
        bracket_locations(line);
        fprintf(printer->out, VERDICT_PREFIX " %s\n", line);
    }
    free(text);
}

static void put_variables(struct printer *printer, const struct variable_list *variables,
                          bool arguments)
{
    const char *heading = arguments ? "Arguments" : "Locals";
    FOR_EACH (variable, variables) {
        if (variable->is_argument != arguments)
            continue;
        if (heading)
            PUT_LINE(printer, "        %s:", heading);
        heading = NULL;
        PUT_LINE(printer, "            %s: %s", variable->name, variable->value);
    }
}

static void put_thread(struct printer *printer, const struct process *process,
                       const struct thread *thread)
{
    const char *name = python_name_of(thread), *status = "idle";
    if (thread->state == 'R')
        status = thread->holds_gil ? "active+gil" : "active";
    PUT_LINE(printer, "Thread %d (%s)%s", thread->tid, status,
             name ? arena_printf(printer->arena, ": \"%s\"", name) : "");
    listed_frame_list frames =
        list_frames(printer->options->py_spy, process, thread, printer->arena);
    FOR_EACH (listed, &frames) {
        PUT_LINE(printer, "    %s (%s)", listed->frame.function,
                 label_file_or_module(&listed->frame, &(struct view){.full_names = true},
                                      printer->arena));
        if (listed->original && listed->original->locals) {
            put_variables(printer, listed->original->locals, true);
            put_variables(printer, listed->original->locals, false);
        }
    }
}

static void put_heading(struct printer *printer, const struct process *process)
{
    PUT_LINE(printer, "Process %d: %s", process->pid, text_join(printer->arena, &process->cmdline));
    PUT_LINE(printer, "Python v%s (%s)", process->python_version, process->executable ?: "?");
    FOR_EACH (parent, &printer->snapshot->processes) {
        if (parent->pid == process->ppid)
            PUT_LINE(printer, "Parent Process %d: %s", parent->pid,
                     text_join(printer->arena, &parent->cmdline));
    }
}

void format_py_spy_text(FILE *out, const struct snapshot *snapshot,
                        const struct format_options *options)
{
    SCOPED_ARENA(arena);
    struct printer printer = {
        .out = out, .options = options, .arena = &arena, .snapshot = snapshot};
    char separator[SEPARATOR_COLUMNS + 1] = {0};
    memset(separator, '-', SEPARATOR_COLUMNS);
    bool is_first = true;
    FOR_EACH (process, &snapshot->processes) {
        if (!process_has_readable_python(process))
            continue;
        if (!is_first)
            fprintf(out, "\n%s\n", separator);
        put_heading(&printer, process);
        /* After a thread's line, a parser would take the verdict for frames of that thread. */
        if (is_first)
            put_verdict(&printer);
        is_first = false;
        putc('\n', out);
        FOR_EACH (thread, &process->threads) {
            if (lists_thread(thread))
                put_thread(&printer, process, thread);
            arena_reuse(&arena);
        }
    }
}

/* The JSON. Unlike lwpstack's own, it always has every key. */

static json_t *text_or_null(const char *text)
{
    return text ? jsonv_text(text) : json_null();
}

static json_t *variables_value(const struct variable_list *variables)
{
    json_t *value = json_array();
    for (size_t i = 0; variables && i < variables->count; i++) {
        const struct variable *variable = &variables->items[i];
        json_array_append_new(
            value, json_pack("{s:o, s:I, s:b, s:o}", "name", jsonv_text(variable->name), "addr",
                             (json_int_t)(variable->address & INT64_MAX), "arg",
                             variable->is_argument, "repr", jsonv_text(variable->value)));
    }
    return value;
}

/* py-spy has two flags for the first frame that an evaluator ran, one for CPython to 3.11 and one
 * for later versions. It sets the second for each thread's outermost frame too, and both for a
 * native frame. */
static void set_entry_flags(json_t *value, const struct process *process,
                            const struct thread *thread, const struct frame *frame)
{
    bool is_entry = true, is_shim_entry = true;
    if (frame && frame->kind == FRAME_PYTHON) {
        const struct frame *end = thread->frames.items + thread->frames.count, *caller = frame + 1;
        while (caller < end && caller->kind != FRAME_PYTHON)
            caller++;
        bool is_outermost = caller == end, is_first = is_outermost || caller != frame + 1;
        bool has_shims = strverscmp(process->python_version, "3.12") >= 0;
        is_entry = !has_shims && (is_first || strverscmp(process->python_version, "3.11") < 0);
        is_shim_entry = has_shims ? is_first : is_outermost;
    }
    jsonv_set(value, "is_entry", json_boolean(is_entry));
    jsonv_set(value, "is_shim_entry", json_boolean(is_shim_entry));
}

static json_t *thread_value(const struct py_spy_style *style, const struct process *process,
                            const struct thread *thread)
{
    SCOPED_ARENA(arena);
    json_t *values = json_array();
    listed_frame_list frames = list_frames(style, process, thread, &arena);
    FOR_EACH (listed, &frames) {
        const struct frame *frame = &listed->frame, *original = listed->original;
        bool has_locals = style->locals && original && original->kind == FRAME_PYTHON;
        json_t *value = json_pack(
            "{s:o, s:o, s:o, s:o, s:i, s:o}", "name", jsonv_text(frame->function), "filename",
            jsonv_text(frame->module), "module", text_or_null(original ? original->module : NULL),
            "short_filename", jsonv_text(frame->file), "line", frame->line, "locals",
            has_locals ? variables_value(original->locals) : json_null());
        set_entry_flags(value, process, thread, original);
        json_array_append_new(values, value);
    }
    return json_pack("{s:i, s:I, s:o, s:i, s:b, s:b, s:o, s:n}", "pid", process->pid, "thread_id",
                     (json_int_t)(thread->pthread_id & INT64_MAX), "thread_name",
                     text_or_null(python_name_of(thread)), "os_thread_id", thread->tid, "active",
                     thread->state == 'R', "owns_gil", thread->holds_gil, "frames", values,
                     "process_info");
}

void format_py_spy_json(FILE *out, const struct snapshot *snapshot,
                        const struct format_options *options)
{
    json_t *threads = json_array();
    FOR_EACH (process, &snapshot->processes) {
        /* Here the newest thread comes first, and the main one last. */
        for (size_t i = process->threads.count; process_has_readable_python(process) && i-- > 0;) {
            const struct thread *thread = &process->threads.items[i];
            if (lists_thread(thread))
                json_array_append_new(threads, thread_value(options->py_spy, process, thread));
        }
    }
    jsonv_write_indented(out, threads);
    putc('\n', out);
}
