/* Writes a profile in Chrome's Trace Event format. Each period that a function spends on a thread's
 * stack is a slice, from a B (begin) event to an E (end) event. */
#include <inttypes.h>

#include "json_value.h"
#include "tree_writers.h"

/* Linux PIDs and TIDs fit in 22 bits. They can repeat between recordings, so the recording's index
 * goes into the bits above. */
#define PID_BITS 22
/* Tracks of tasks share their loop's TID, so they get numbers of their own from here. */
#define FIRST_TASK_TID (1 << 30)

struct chrome_trace_writer {
    FILE *out;
    const struct profile *profile;
    const char **labels; /* by frame ID; NULL if events have arguments instead */
    size_t event_count;
    int64_t pid, tid;
    const struct stack *open_stack; /* the frames whose slices have begun and not ended */
    stack_list path;                /* a buffer for switch_stack */
    struct arena *arena;
};

/* Writes the fields that all events have, and leaves the object open. */
static void begin_event(struct chrome_trace_writer *writer, char phase)
{
    fprintf(writer->out, "%s\n{\"ph\":\"%c\",\"pid\":%" PRId64 ",\"tid\":%" PRId64,
            writer->event_count ? "," : "", phase, writer->pid, writer->tid);
    writer->event_count++;
}

/* Writes an M (metadata) event that names the current process or thread. */
static void put_name_event(struct chrome_trace_writer *writer, const char *event_name,
                           const char *name)
{
    begin_event(writer, 'M');
    fprintf(writer->out, ",\"name\":\"%s\",\"args\":{\"name\":", event_name);
    jsonv_write(writer->out, jsonv_text(text_printable(writer->arena, name)));
    fputs("}}", writer->out);
}

static void put_slice_event(struct chrome_trace_writer *writer, char phase,
                            const struct frame *frame, int64_t micros)
{
    begin_event(writer, phase);
    fprintf(writer->out, ",\"ts\":%" PRId64, micros);
    if (phase == 'B' || !writer->labels) {
        fprintf(writer->out, ",\"cat\":\"%s\",\"name\":", label_frame_kind(frame->kind));
        jsonv_write(writer->out,
                    jsonv_text(writer->labels ? writer->labels[stack_table_frame_id(frame)]
                                              : frame->function));
    }
    if (!writer->labels) {
        fputs(",\"args\":", writer->out);
        jsonv_write(writer->out, json_pack("{s:o, s:i}", "filename",
                                           jsonv_text(frame->module ?: ""), "line", frame->line));
    }
    putc('}', writer->out);
}

/* Ends the open slices that `stack` does not share, and begins slices for its other frames. A NULL
 * `stack` ends all slices. */
static void switch_stack(struct chrome_trace_writer *writer, const struct stack *stack,
                         int64_t time)
{
    int64_t micros = (time - writer->profile->start) / MICROSECOND;
    stack_list *path = &writer->path;
    stack_path(stack, path, writer->arena);
    const struct stack *shared = writer->open_stack;
    for (; shared && (shared->depth > path->count || path->items[shared->depth - 1] != shared);
         shared = shared->caller)
        put_slice_event(writer, 'E', shared->frame, micros);
    for (size_t depth = shared ? shared->depth : 0; depth < path->count; depth++)
        put_slice_event(writer, 'B', path->items[depth]->frame, micros);
    writer->open_stack = stack;
}

void chrome_trace_write_events(FILE *out, const struct profile *profile,
                               const struct call_tree *tree, const struct view *view)
{
    SCOPED_ARENA(arena);
    struct chrome_trace_writer writer = {.out = out,
                                         .profile = profile,
                                         .labels = view ? label_frames(tree, view, &arena) : NULL,
                                         .arena = &arena};
    putc('[', out);
    FOR_EACH (item, &profile->threads) {
        const struct profile_thread *thread = *item;
        writer.pid = thread->pid + ((int64_t)thread->recording << PID_BITS);
        writer.tid = thread->tid + ((int64_t)thread->recording << PID_BITS);
        if (thread->task_kind)
            writer.tid = FIRST_TASK_TID + (item - profile->threads.items);
        put_name_event(&writer, "process_name", thread->command);
        put_name_event(&writer, "thread_name", thread->name);
        int64_t end = 0;
        FOR_EACH (span, &thread->spans) {
            if (span->start != end)
                switch_stack(&writer, NULL, end);
            switch_stack(&writer, tree->rows[span->row->index], span->start);
            end = span->end;
        }
        switch_stack(&writer, NULL, end);
    }
    fputs("\n]", out);
}

void format_chrome_trace(FILE *out, const struct profile *profile,
                         const struct format_options *options)
{
    SCOPED_ARENA(arena);
    struct call_tree tree CLEANUP(call_tree_clear) =
        call_tree_build(profile, &(struct call_tree_options){.view = options->view});
    fprintf(out, "{\"displayTimeUnit\":\"ms\",\"otherData\":{\"start\":\"%s\"},\"traceEvents\":",
            clock_format(&arena, profile->start));
    chrome_trace_write_events(out, profile, &tree, &options->view);
    fputs("}\n", out);
}
