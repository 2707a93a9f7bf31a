/* The dump for programs. Its fields are a contract: add to them, but rename and remove nothing. */
#include "json_value.h"
#include "lwpstack/format.h"

#define SCHEMA 1

/* Completes a thread or a task. */
static json_t *with_frames(json_t *value, const struct thread *thread, const struct view *view)
{
    json_t *frames = json_array();
    if (thread->native_cut || thread->python_cut) {
        json_t *truncated = json_object();
        jsonv_set_text(truncated, "native", thread->native_cut);
        jsonv_set_text(truncated, "python", thread->python_cut);
        jsonv_set(value, "truncated", truncated);
    }
    FOR_EACH (frame, &thread->frames)
        json_array_append_new(frames, jsonv_frame(frame, view));
    jsonv_set(value, "frames", frames);
    return value;
}

static json_t *thread_value(const struct thread *thread, const struct view *view)
{
    static const char *const readings[] = {[READ_STOPPED] = "stopped",
                                           [READ_ASLEEP] = "asleep",
                                           [READ_RUNNING] = "running",
                                           [READ_STILL] = NULL};
    json_t *value = json_object();
    jsonv_set(value, "tid", json_integer(thread->tid));
    if (thread->inner_tid)
        jsonv_set(value, "inner_tid", json_integer(thread->inner_tid));
    jsonv_set_text(value, "name", thread->name);
    jsonv_set_text(value, "kernel_name", thread->kernel_name);
    jsonv_set_text(value, "state", (char[]){thread->state, '\0'});
    jsonv_set_text(value, "read", readings[thread->reading]);
    jsonv_set_text(value, "gil", thread->holds_gil ? "holds" : thread->awaits_gil ? "waits" : NULL);
    jsonv_set_flag(value, "gc", thread->in_gc);
    jsonv_set_flag(value, "approximate", thread->approximate);
    return with_frames(value, thread, view);
}

static json_t *tasks_value(const thread_list *tasks, const struct view *view)
{
    json_t *values = json_array();
    FOR_EACH (task, tasks) {
        json_t *value = json_object();
        jsonv_set_text(value, "name", task->name);
        json_array_append_new(values, with_frames(value, task, view));
    }
    return values;
}

static json_t *process_value(const struct process *process, const struct view *view)
{
    SCOPED_ARENA(scratch);
    json_t *value = json_object(), *threads = json_array();
    jsonv_set_text(value, "host", process->host);
    jsonv_set(value, "pid", json_integer(process->pid));
    jsonv_set(value, "ppid", json_integer(process->ppid));
    if (process->inner_pid)
        jsonv_set(value, "inner_pid", json_integer(process->inner_pid));
    jsonv_set_text(value, "time", clock_format(&scratch, process->time));
    jsonv_set(value, "cmdline", jsonv_texts(process->cmdline.items, process->cmdline.count));
    if (process->python_version)
        jsonv_set(value, "python",
                  json_pack("{s:o}", "version", jsonv_text(process->python_version)));
    if (process->pause >= 0)
        jsonv_set(value, "pause_us", json_integer(process->pause / MICROSECOND));
    if (process->warnings.count)
        jsonv_set(value, "warnings", jsonv_texts(process->warnings.items, process->warnings.count));
    FOR_EACH (thread, &process->threads)
        json_array_append_new(threads, thread_value(thread, view));
    jsonv_set(value, "threads", threads);
    if (process->tasks_read)
        jsonv_set(value, "tasks", tasks_value(&process->tasks, view));
    return value;
}

static json_t *failure_value(const struct failure *failure)
{
    json_t *value = json_object();
    jsonv_set_text(value, "host", failure->host);
    jsonv_set(value, "pid", json_integer(failure->pid));
    jsonv_set_text(value, "kind", error_kind_name(failure->kind));
    jsonv_set_text(value, "text", failure->text);
    return value;
}

void format_json(FILE *out, const struct snapshot *snapshot, const struct format_options *options)
{
    json_t *root = json_object(), *processes = json_array(), *errors = json_array();
    FOR_EACH (process, &snapshot->processes)
        json_array_append_new(processes, process_value(process, &options->view));
    FOR_EACH (failure, &snapshot->failures)
        json_array_append_new(errors, failure_value(failure));
    jsonv_set(root, "schema", json_integer(SCHEMA));
    jsonv_set(root, "processes", processes);
    jsonv_set(root, "findings", json_array());
    jsonv_set(root, "errors", errors);
    jsonv_write(out, root);
}
