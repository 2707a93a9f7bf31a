/* Reads saved JSON dumps into a snapshot. Unknown fields are ignored. */
#include <limits.h>

#include "dump_splitter.h"
#include "json_parts.h"

struct dump_reader {
    struct input_file *input;
    struct snapshot *snapshot;
    bool keep_addresses;
    struct arena scratch; /* holds one process until it is interned in the snapshot */
    const char *damage;   /* why a process was left out, or NULL */
};

static const struct variable_list *read_locals(const json_t *value, struct arena *arena)
{
    if (!json_is_object(value))
        return NULL;
    struct variable_list *locals = arena_alloc(arena, sizeof(*locals));
    const char *name;
    json_t *text;
    json_object_foreach ((json_t *)value, name, text)
        *LIST_PUSH(arena, locals) =
            (struct variable){.name = name, .value = json_string_value(text) ?: "?"};
    return locals;
}

static struct thread read_thread(struct dump_reader *reader, const json_t *value,
                                 const struct process *process)
{
    const json_t *truncated = json_object_get(value, "truncated");
    const json_t *frames = json_object_get(value, "frames"), *item;
    const char *gil = jsonv_get_text(value, "gil"), *progress = jsonv_get_text(value, "progress");
    struct thread thread = {
        .tid = jsonv_get_int(value, "tid"),
        .inner_tid = jsonv_get_int(value, "inner_tid"),
        .name = jsonv_get_text(value, "name"),
        .kernel_name = jsonv_get_text(value, "kernel_name"),
        .task_kind = jsonv_read_task_kind(value, "task_kind"),
        .task_name = jsonv_get_text(value, "task_name"),
        .state = *(jsonv_get_text(value, "state") ?: "?"),
        .read_method = READ_STOPPED_OR_ASLEEP,
        .read_later = json_is_true(json_object_get(value, "read_later")),
        .wait = jsonv_read_wait(json_object_get(value, "wait"), process, &reader->scratch),
        .holds_gil = text_equal(gil, "holds"),
        .awaits_gil = text_equal(gil, "waits"),
        .bystander = jsonv_get_flag(value, "bystander"),
        .keeps_gil = jsonv_get_flag(value, "keeps_gil"),
        .varies = jsonv_get_flag(value, "varies"),
        .stalled =
            jsonv_get_number_or_zero(value, "stalled_us", INT64_MAX / MICROSECOND) * MICROSECOND,
        .loops = jsonv_get_flag(value, "loops"),
        .may_repeat = jsonv_get_flag(value, "may_repeat"),
        .unmoved = jsonv_get_seconds(value, "unmoved_s"),
        .in_gc = jsonv_get_flag(value, "gc"),
        .approximate = jsonv_get_flag(value, "approximate"),
        .native_truncated = jsonv_get_text(truncated, "native"),
        .python_truncated = jsonv_get_text(truncated, "python"),
    };
    if (json_object_get(value, "read"))
        thread.read_method =
            jsonv_get_choice(value, "read", jsonv_read_methods, COUNT_OF(jsonv_read_methods));
    /* The field `gil` says "holds" for a thread that also waits for its own GIL. */
    thread.awaits_gil |= thread.wait && thread.wait->kind == WAIT_GIL;
    thread.crashed = process->crash.number && thread.tid && thread.tid == process->crash.tid;
    for (enum thread_progress kind = 0; kind < PROGRESS_KINDS; kind++) {
        if (text_equal(progress, progress_name(kind)))
            thread.progress = kind;
    }
    if (!json_is_array(frames))
        reader->damage = "a thread has no list of frames";
    size_t index;
    json_array_foreach (frames, index, item) {
        struct frame *frame = LIST_PUSH(&reader->scratch, &thread.frames);
        if (!jsonv_read_frame(item, frame))
            reader->damage = "a frame has no kind";
        if (!reader->keep_addresses)
            frame->address = 0;
        frame->locals = read_locals(json_object_get(item, "locals"), &reader->scratch);
    }
    origin_refine(&thread);
    jsonv_read_thread_ranks(value, &thread, &reader->scratch);
    return thread;
}

static thread_list read_threads(struct dump_reader *reader, const json_t *values,
                                const struct process *process)
{
    thread_list threads = {0};
    for (size_t i = 0; i < json_array_size(values); i++) {
        struct thread thread = read_thread(reader, json_array_get(values, i), process);
        *LIST_PUSH(&reader->scratch, &threads) = thread;
    }
    return threads;
}

/* The tasks of version 0.1.0 are all asyncio's, and have no number. */
static thread_list read_tasks(struct dump_reader *reader, const json_t *values,
                              const struct process *process)
{
    thread_list tasks = read_threads(reader, values, process);
    for (size_t i = 0; i < tasks.count; i++) {
        const json_t *value = json_array_get(values, i);
        struct thread *task = &tasks.items[i];
        task->tid = 0;
        task->state = 'S';
        task->task = jsonv_get_int(value, "task") ?: (int)i + 1;
        task->task_kind = task->task_kind ?: TASK_ASYNCIO;
        task->loop_tid = jsonv_get_int(value, "loop_tid");
    }
    return tasks;
}

static struct crash read_crash(const json_t *value)
{
    return (struct crash){
        .number = jsonv_get_int(value, "number"),
        .tid = jsonv_get_int(value, "tid"),
        .has_address = jsonv_get_text(value, "address"),
        .address = jsonv_get_hex(value, "address"),
        .cause = jsonv_get_text(value, "cause"),
        .message = jsonv_get_text(value, "message"),
        .final = jsonv_get_int(value, "final"),
    };
}

static void add_process(struct dump_reader *reader, const json_t *value, process_list *list)
{
    struct arena *scratch = &reader->scratch;
    struct time_of_day time = {0};
    json_int_t pause = jsonv_get_number(value, "pause_us", INT64_MAX / MICROSECOND);
    bool has_date =
        clock_parse_time_of_day(jsonv_get_text(value, "time") ?: "", &time) && time.has_date;
    struct process process = {
        .host = jsonv_get_text(value, "host"),
        .pid = jsonv_get_int(value, "pid"),
        .ppid = jsonv_get_int(value, "ppid"),
        .inner_pid = jsonv_get_int(value, "inner_pid"),
        .forked = jsonv_get_flag(value, "forked"),
        .restraints = {.frozen = jsonv_get_text(value, "frozen"),
                       .quota_percent = jsonv_get_int(value, "cpu_quota_percent"),
                       .memory_pressure = jsonv_get_int(value, "memory_pressure_percent")},
        .source = reader->snapshot->sources,
        .time = has_date ? time.time - time.utc_offset : 0,
        .cmdline = jsonv_get_texts(value, "cmdline", scratch),
        .executable = jsonv_get_text(value, "executable"),
        .executable_base = jsonv_get_hex(value, "executable_base"),
        .core = jsonv_get_text(value, "core"),
        .crash = read_crash(json_object_get(value, "signal")),
        .python_version = jsonv_get_text(json_object_get(value, "python"), "version"),
        .pause = pause < 0 ? -1 : pause * MICROSECOND,
        .lists_all_tasks = json_is_array(json_object_get(value, "tasks")) &&
                           !jsonv_get_flag(value, "tasks_unasked"),
        .has_more_tasks = jsonv_get_flag(value, "more_tasks"),
        .details = jsonv_read_details(json_object_get(value, "details"), scratch),
        .warnings = jsonv_get_texts(value, "warnings", scratch),
    };
    jsonv_read_process_ranks(value, &process, scratch);
    const json_t *children = json_object_get(value, "children");
    for (size_t i = 0; i < json_array_size(children); i++)
        *LIST_PUSH(scratch, &process.children) =
            (pid_t)jsonv_to_number(json_array_get(children, i), INT_MAX);
    process.threads = read_threads(reader, json_object_get(value, "threads"), &process);
    process.tasks = read_tasks(reader, json_object_get(value, "tasks"), &process);
    FOR_EACH (thread, &process.threads) {
        if (!thread->tid)
            reader->damage = "a thread has no TID";
    }
    if (!process.pid || !process.threads.count)
        reader->damage = "a process has no PID, or no threads";
    if (!reader->damage)
        *LIST_PUSH(&reader->snapshot->arena, list) =
            snapshot_intern_process(reader->snapshot, &process);
    arena_reuse(scratch);
}

static void add_failure(struct snapshot *snapshot, const json_t *value)
{
    struct failure failure = {
        .host = snapshot_intern_text(snapshot, jsonv_get_text(value, "host")),
        .pid = jsonv_get_int(value, "pid"),
        .text =
            snapshot_intern_text(snapshot, jsonv_get_text(value, "text") ?: "no reason was given"),
    };
    for (enum error_kind kind = 0; kind <= ERROR_CHANGED; kind++) {
        if (text_equal(jsonv_get_text(value, "kind"), error_kind_name(kind)))
            failure.kind = kind;
    }
    *LIST_PUSH(&snapshot->arena, &snapshot->failures) = failure;
}

/* Leaves out each damaged process and keeps the others. `reader->damage` ends up with the reason
 * for the first damaged process in the file. */
static void add_processes(struct dump_reader *reader, const json_t *values, process_list *list)
{
    const char *first_damage = reader->damage;
    for (size_t i = 0; i < json_array_size(values); i++) {
        reader->damage = NULL;
        add_process(reader, json_array_get(values, i), list);
        if (!first_damage)
            first_damage = reader->damage;
    }
    reader->damage = first_damage;
}

/* `line` is the line on which the dump starts. */
static struct error *add_dump(struct dump_reader *reader, const json_t *root, size_t line)
{
    struct snapshot *snapshot = reader->snapshot;
    const char *path = reader->input->path;
    const json_t *processes = json_object_get(root, "processes"), *item;
    json_int_t schema = jsonv_get_number(root, "schema", INT_MAX);
    if (schema > DUMP_SCHEMA)
        return error_set_remedy(error_new(ERROR_UNSUPPORTED,
                                          "cannot read %s: a later version of lwpstack made it",
                                          path),
                                "Upgrade lwpstack to read it.");
    if (schema < 1 || !json_is_array(processes))
        return error_new(ERROR_UNSUPPORTED,
                         "cannot read %s, line %zu: a dump needs a schema and a list of processes",
                         path, line);
    snapshot->sources++;
    add_processes(reader, processes, &snapshot->processes);
    add_processes(reader, json_object_get(root, "neighbours"), &snapshot->neighbours);
    size_t index;
    json_array_foreach (json_object_get(root, "errors"), index, item)
        add_failure(snapshot, item);
    return NULL;
}

static struct error *parse_dump(const struct dump_text *text, void *context)
{
    struct dump_reader *reader = context;
    json_error_t parse_error;
    json_t *root = json_loadb(text->bytes, text->size, 0, &parse_error);
    if (!root)
        return error_new(ERROR_UNSUPPORTED, "cannot read %s, line %zu: it is cut or damaged: %s",
                         reader->input->path,
                         text->line + (size_t)(parse_error.line > 0 ? parse_error.line - 1 : 0),
                         input_file_error_text(reader->input) ?: parse_error.text);
    struct error *error = add_dump(reader, root, text->line);
    json_decref(root);
    return error;
}

static struct error *read_dumps(struct dump_reader *reader)
{
    size_t before = reader->snapshot->sources;
    TRY(dump_splitter_run(reader->input, parse_dump, reader));
    const char *damage = input_file_error_text(reader->input) ?: reader->damage;
    if (damage)
        return error_new(ERROR_UNSUPPORTED, "cannot read all of %s: %s", reader->input->path,
                         damage);
    if (reader->snapshot->sources == before)
        return error_new(ERROR_UNSUPPORTED, "cannot read %s: it is not a JSON dump",
                         reader->input->path);
    return NULL;
}

struct error *format_read_dumps(struct input_file *input, bool keep_addresses,
                                struct snapshot *snapshot)
{
    struct dump_reader reader = {
        .input = input, .snapshot = snapshot, .keep_addresses = keep_addresses};
    struct error *error = read_dumps(&reader);
    arena_clear(&reader.scratch);
    return error;
}
