/* Writes a snapshot as a JSON dump, as lwpstack-json(5) specifies it. Other programs rely on the
 * fields: add new ones, but never rename or remove one. */
#include <stdlib.h>

#include "json_parts.h"
#include "lwpstack/format.h"

const char *const jsonv_read_methods[] = {[READ_STOPPED] = "stopped",
                                          [READ_ASLEEP] = "asleep",
                                          [READ_RUNNING] = "running",
                                          [READ_STOPPED_OR_ASLEEP] = NULL};

/* Writes threads and tasks one at a time, as there can be a million. Those of a pool follow each
 * other and share their frames, so the text of the last frames is kept. */
struct stack_writer {
    FILE *out;
    const struct view *view;
    const struct thread *last;
    char *text;
    size_t size;
};

static void stack_writer_close(struct stack_writer *writer)
{
    free(writer->text);
}

static void make_frames_text(struct stack_writer *writer, const struct thread *thread)
{
    json_t *frames = json_array();
    FOR_EACH (frame, &thread->frames)
        json_array_append_new(frames, jsonv_frame(frame, writer->view));
    free(writer->text);
    FILE *stream = check_allocation(open_memstream(&writer->text, &writer->size));
    jsonv_write(stream, frames);
    check_allocation(!ferror(stream) && fclose(stream) == 0 ? writer->text : NULL);
    writer->last = thread;
}

/* Writes the object of a thread or a task, with "truncated" and "frames" added. */
static void put_with_stack(struct stack_writer *writer, json_t *value, const struct thread *thread)
{
    if (thread->native_truncated || thread->python_truncated) {
        json_t *truncated = json_object();
        jsonv_set_text(truncated, "native", thread->native_truncated);
        jsonv_set_text(truncated, "python", thread->python_truncated);
        jsonv_set(value, "truncated", truncated);
    }
    if (!writer->last || writer->last->frames.items != thread->frames.items ||
        writer->last->frames.count != thread->frames.count)
        make_frames_text(writer, thread);
    jsonv_write_members(writer->out, value);
    fputs(", \"frames\": ", writer->out);
    fwrite(writer->text, 1, writer->size, writer->out);
    putc('}', writer->out);
}

static json_t *thread_value(const struct process *process, const struct thread *thread)
{
    json_t *value = json_object();
    jsonv_set(value, "tid", json_integer(thread->tid));
    jsonv_set_number(value, "inner_tid", thread->inner_tid);
    jsonv_set_text(value, "name", thread->name);
    jsonv_set_text(value, "kernel_name", thread->kernel_name);
    jsonv_set_text(value, "state", (char[]){thread->state, '\0'});
    jsonv_set_text(value, "read", jsonv_read_methods[thread->read_method]);
    if (thread->read_later)
        jsonv_set(value, "read_later", json_true());
    if (thread->holds_gil)
        jsonv_set_text(value, "gil", "holds");
    else if (thread->awaits_gil)
        jsonv_set_text(value, "gil", "waits");
    jsonv_set_flag(value, "gc", thread->in_gc);
    jsonv_set_flag(value, "approximate", thread->approximate);
    if (thread->wait)
        jsonv_set(value, "wait", jsonv_wait(thread->wait));
    jsonv_set_text(value, "progress", progress_name(thread->progress));
    jsonv_set_text(value, "activity", activity_name(thread->activity));
    jsonv_set_flag(value, "bystander", thread->bystander);
    jsonv_set_flag(value, "keeps_gil", thread->keeps_gil);
    jsonv_set_flag(value, "varies", thread->varies);
    jsonv_set_number(value, "stalled_us", thread->stalled / MICROSECOND);
    jsonv_set_flag(value, "loops", thread->loops);
    jsonv_set_flag(value, "may_repeat", thread->may_repeat);
    jsonv_set_seconds(value, "unmoved_s", thread->unmoved);
    jsonv_set_text(value, "task_kind", task_kind_name(thread->task_kind));
    jsonv_set_text(value, "task_name", thread->task_name);
    jsonv_add_thread_ranks(value, process, thread);
    return value;
}

static json_t *task_value(const struct thread *task)
{
    json_t *value = json_object();
    jsonv_set_number(value, "task", task->task);
    jsonv_set_text(value, "task_kind", task_kind_name(task->task_kind));
    jsonv_set_text(value, "name", task->name);
    jsonv_set_number(value, "loop_tid", task->loop_tid);
    if (task->wait)
        jsonv_set(value, "wait", jsonv_wait(task->wait));
    jsonv_set_text(value, "progress", progress_name(task->progress));
    jsonv_set_text(value, "activity", activity_name(task->activity));
    return value;
}

static json_t *signal_value(const struct crash *crash, struct arena *scratch)
{
    json_t *value = json_object();
    jsonv_set_text(value, "name", signal_name(crash->number, scratch));
    jsonv_set_number(value, "number", crash->number);
    jsonv_set_number(value, "tid", crash->tid);
    if (crash->has_address)
        jsonv_set_hex(value, "address", crash->address);
    jsonv_set_text(value, "cause", crash->cause);
    jsonv_set_text(value, "message", crash->message);
    jsonv_set_number(value, "final", crash->final);
    return value;
}

static json_t *process_value(const struct process *process)
{
    SCOPED_ARENA(scratch);
    json_t *value = json_object();
    jsonv_set_text(value, "host", process->host);
    jsonv_set(value, "pid", json_integer(process->pid));
    jsonv_set(value, "ppid", json_integer(process->ppid));
    jsonv_set_number(value, "inner_pid", process->inner_pid);
    jsonv_add_process_ranks(value, process);
    jsonv_set_flag(value, "forked", process->forked);
    if (process->children.count) {
        json_t *children = json_array();
        FOR_EACH (child, &process->children)
            json_array_append_new(children, json_integer(*child));
        jsonv_set(value, "children", children);
    }
    jsonv_set_text(value, "frozen", process->restraints.frozen);
    jsonv_set_number(value, "cpu_quota_percent", process->restraints.quota_percent);
    jsonv_set_number(value, "memory_pressure_percent", process->restraints.memory_pressure);
    jsonv_set_text(value, "time", process->time ? clock_format(&scratch, process->time) : NULL);
    jsonv_set(value, "cmdline", jsonv_texts(process->cmdline.items, process->cmdline.count));
    jsonv_set_text(value, "executable", process->executable);
    if (process->executable_base)
        jsonv_set_hex(value, "executable_base", process->executable_base);
    jsonv_set_text(value, "core", process->core);
    if (process->crash.number)
        jsonv_set(value, "signal", signal_value(&process->crash, &scratch));
    if (process->python_version)
        jsonv_set(value, "python",
                  json_pack("{s:o}", "version", jsonv_text(process->python_version)));
    if (process->pause >= 0)
        jsonv_set(value, "pause_us", json_integer(process->pause / MICROSECOND));
    if (process->warnings.count)
        jsonv_set(value, "warnings", jsonv_texts(process->warnings.items, process->warnings.count));
    jsonv_set_flag(value, "tasks_unasked", process->tasks.count && !process->lists_all_tasks);
    jsonv_set_flag(value, "more_tasks", process->has_more_tasks);
    if (process->details)
        jsonv_set(value, "details", jsonv_details(process->details));
    return value;
}

static json_t *failure_value(const struct failure *failure)
{
    json_t *value = json_object();
    jsonv_set_text(value, "host", failure->host);
    jsonv_set_number(value, "pid", failure->pid);
    jsonv_set_text(value, "kind", error_kind_name(failure->kind));
    jsonv_set_text(value, "text", failure->text);
    return value;
}

static json_t *thread_ids_value(const thread_id_list *threads)
{
    json_t *values = json_array();
    FOR_EACH (thread, threads)
        json_array_append_new(values, jsonv_thread_id(thread));
    return values;
}

static json_t *finding_value(const struct finding *finding)
{
    json_t *value = json_object();
    jsonv_set_text(value, "kind", finding_kind_name(finding->kind));
    jsonv_set(value, "inferred", json_boolean(finding->inferred));
    jsonv_set_text(value, "text", finding->text);
    jsonv_set_text(value, "advice", finding->advice);
    jsonv_set(value, "threads", thread_ids_value(&finding->threads));
    if (finding->tasks.count)
        jsonv_set(value, "tasks", thread_ids_value(&finding->tasks));
    return value;
}

static json_t *summary_value(const summary_list *summary)
{
    json_t *values = json_array();
    FOR_EACH (entry, summary) {
        json_t *value = json_object();
        jsonv_set_text(value, "state", activity_name(entry->activity));
        jsonv_set_text(value, "text", entry->text);
        jsonv_set(value, "behind", json_integer((json_int_t)entry->behind));
        jsonv_set(value, "threads", thread_ids_value(&entry->threads));
        if (entry->tasks.count)
            jsonv_set(value, "tasks", thread_ids_value(&entry->tasks));
        json_array_append_new(values, value);
    }
    return values;
}

static void put_process(FILE *out, const struct process *process, const struct view *view)
{
    struct stack_writer writer CLEANUP(stack_writer_close) = {.out = out, .view = view};
    jsonv_write_members(out, process_value(process));
    fputs(", \"threads\": [", out);
    FOR_EACH (thread, &process->threads) {
        fputs(thread == process->threads.items ? "" : ", ", out);
        put_with_stack(&writer, thread_value(process, thread), thread);
    }
    if (process->tasks.count || process->lists_all_tasks)
        fputs("], \"tasks\": [", out);
    FOR_EACH (task, &process->tasks) {
        fputs(task == process->tasks.items ? "" : ", ", out);
        put_with_stack(&writer, task_value(task), task);
    }
    fputs("]}", out);
}

/* Builds and writes one process at a time, because the JSON tree of a large job would not fit in
 * memory. */
static void put_processes(FILE *out, const char *key, const process_list *processes,
                          const struct view *view)
{
    fprintf(out, ", \"%s\": [", key);
    FOR_EACH (process, processes) {
        fputs(process == processes->items ? "" : ", ", out);
        put_process(out, process, view);
    }
    putc(']', out);
}

void format_json(FILE *out, const struct snapshot *snapshot, const struct format_options *options)
{
    json_t *findings = json_array(), *errors = json_array();
    FOR_EACH (finding, &snapshot->findings)
        json_array_append_new(findings, finding_value(finding));
    FOR_EACH (failure, &snapshot->failures)
        json_array_append_new(errors, failure_value(failure));
    fprintf(out, "{\"schema\": %d", DUMP_SCHEMA);
    put_processes(out, "processes", &snapshot->processes, &options->view);
    if (snapshot->neighbours.count)
        put_processes(out, "neighbours", &snapshot->neighbours, &options->view);
    fputs(", \"findings\": ", out);
    jsonv_write(out, findings);
    fputs(", \"summary\": ", out);
    jsonv_write(out, summary_value(&snapshot->summary));
    fputs(", \"errors\": ", out);
    jsonv_write(out, errors);
    fputs("}\n", out);
}
