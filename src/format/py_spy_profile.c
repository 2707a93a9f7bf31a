/* Writes a profile in the formats of `py-spy record`. All four are made from one call tree, which
 * has py-spy's frames. */
#include "json_value.h"
#include "py_spy_frames.h"
#include "tree_writers.h"

/* A PID can be reused during a recording, so a chain of parents can loop. */
#define MAX_ANCESTORS 64

/* The frames of the tree have their files as they are to be displayed. */
static const struct view as_converted = {.full_names = true};

struct py_spy_tree_builder {
    const struct py_spy_style *style;
    struct stack_table *table;
    struct arena arena;
    struct hash_index processes; /* one profile_thread for each PID */
    const struct frame **frames; /* the conversions so far, by the original's ID */
    stack_list path;             /* a buffer for convert_row */
};

static const struct profile_thread *find_process(const struct py_spy_tree_builder *builder,
                                                 pid_t pid)
{
    FOR_EACH_MATCH (const struct profile_thread, thread, &builder->processes,
                    hash_mix(0, (uint64_t)pid)) {
        if (thread->pid == pid)
            return thread;
    }
    return NULL;
}

/* Returns the frames that name the thread, its process and the recorded ancestors of that. */
static const struct stack *root_of(struct py_spy_tree_builder *builder,
                                   const struct profile_thread *thread)
{
    SCOPED_ARENA(scratch);
    text_list names = {0};
    if (builder->style->by_thread)
        *LIST_PUSH(&scratch, &names) = arena_printf(&scratch, "thread (%d)%s%s", thread->tid,
                                                    *thread->name ? ": " : "", thread->name);
    for (const struct profile_thread *process = thread;
         builder->style->by_process && process && names.count < MAX_ANCESTORS;
         process = find_process(builder, process->ppid))
        *LIST_PUSH(&scratch, &names) =
            arena_printf(&scratch, "process %d:\"%s\"", process->pid, process->command);
    const struct stack *root = NULL;
    while (names.count)
        root = stack_table_note(builder->table, root, names.items[--names.count]);
    return root;
}

static bool is_incomplete(const struct py_spy_style *style, const struct profile_row *row)
{
    return row->flags.python_truncated || (style->native && row->flags.native_truncated);
}

/* Returns NULL for a sample of a thread that runs no Python code, which py-spy would not see. */
static const struct stack *convert_row(struct py_spy_tree_builder *builder,
                                       const struct profile_row *row, const struct stack *stack)
{
    bool has_python = row->flags.python_truncated;
    stack_path(row->stack, &builder->path, &builder->arena);
    FOR_EACH (step, &builder->path)
        has_python |= (*step)->frame->kind == FRAME_PYTHON && !(*step)->frame->in_parent;
    if (!has_python)
        return NULL;
    if (is_incomplete(builder->style, row))
        stack = stack_table_note(builder->table, stack, PY_SPY_INCOMPLETE);
    FOR_EACH (step, &builder->path) {
        const struct frame *frame = (*step)->frame;
        if (!py_spy_shows_frame(builder->style, frame))
            continue;
        const struct frame **known = &builder->frames[stack_table_frame_id(frame)];
        if (!*known) {
            struct frame converted =
                py_spy_convert_frame(builder->style, row->thread->pid, frame, &builder->arena);
            *known = stack_table_intern_frame(builder->table, &converted);
        }
        stack = stack_table_push(builder->table, stack, *known);
    }
    return stack;
}

/* It also sets the style's counts. */
static struct call_tree build_tree(const struct profile *profile, struct py_spy_style *style)
{
    struct call_tree tree = {0};
    struct py_spy_tree_builder builder = {.style = style, .table = &tree.table};
    builder.frames =
        arena_alloc(&builder.arena, (profile->stacks.frames.count + 1) * sizeof(struct frame *));
    /* A process can exec during the recording, and is then named by its last command. */
    for (size_t i = profile->threads.count; i-- > 0;) {
        struct profile_thread *thread = profile->threads.items[i];
        if (!find_process(&builder, thread->pid))
            hash_index_add(&builder.processes, hash_mix(0, (uint64_t)thread->pid), thread);
    }
    const struct stack **roots =
        arena_alloc(&builder.arena, profile->threads.count * sizeof(struct stack *));
    for (size_t i = 0; i < profile->threads.count; i++)
        roots[i] = root_of(&builder, profile->threads.items[i]);
    tree.rows = arena_alloc(&tree.table.arena, profile->rows.count * sizeof(struct stack *));
    FOR_EACH (item, &profile->rows) {
        const struct profile_row *row = *item;
        tree.rows[row->index] = convert_row(&builder, row, roots[row->thread->index]);
        uint64_t samples = tree.rows[row->index] ? profile_samples(profile, row->time) : 0;
        style->samples += samples;
        style->incomplete += is_incomplete(style, row) ? samples : 0;
    }
    hash_index_clear(&builder.processes);
    arena_clear(&builder.arena);
    call_tree_add_up(&tree, profile);
    return tree;
}

void format_py_spy_raw(FILE *out, const struct profile *profile,
                       const struct format_options *options)
{
    struct call_tree tree CLEANUP(call_tree_clear) = build_tree(profile, options->py_spy);
    folded_write(out, profile, &tree, &as_converted);
}

void format_py_spy_flamegraph(FILE *out, const struct profile *profile,
                              const struct format_options *options)
{
    struct call_tree tree CLEANUP(call_tree_clear) = build_tree(profile, options->py_spy);
    flamegraph_write(out, profile, &tree, &as_converted);
}

void format_py_spy_chrome_trace(FILE *out, const struct profile *profile,
                                const struct format_options *options)
{
    struct call_tree tree CLEANUP(call_tree_clear) = build_tree(profile, options->py_spy);
    chrome_trace_write_events(out, profile, &tree, NULL);
    putc('\n', out);
}

/* Programs count the samples of a thread, so unlike lwpstack's own format this merges none. */
static void put_speedscope_samples(FILE *out, const struct profile *profile,
                                   const struct call_tree *tree,
                                   const struct profile_thread *thread)
{
    SCOPED_ARENA(arena);
    stack_list path = {0};
    uint64_t count = 0;
    fputs(",\"samples\":[", out);
    FOR_EACH (span, &thread->spans) {
        stack_path(tree->rows[span->row->index], &path, &arena);
        for (uint64_t left = profile_samples(profile, span->weight); path.count && left; left--) {
            fputs(count++ ? "," : "", out);
            speedscope_write_sample(out, &path);
        }
    }
    double seconds = (double)profile->interval / SECOND;
    fputs("],\"weights\":[", out);
    for (uint64_t i = 0; i < count; i++)
        fprintf(out, "%s%.9g", i ? "," : "", seconds);
    fprintf(out, "],\"startValue\":0.0,\"endValue\":%.9f}", (double)count * seconds);
}

static bool has_samples(const struct call_tree *tree, const struct profile_thread *thread)
{
    FOR_EACH (span, &thread->spans) {
        if (tree->rows[span->row->index])
            return true;
    }
    return false;
}

void format_py_spy_speedscope(FILE *out, const struct profile *profile,
                              const struct format_options *options)
{
    SCOPED_ARENA(arena);
    struct call_tree tree CLEANUP(call_tree_clear) = build_tree(profile, options->py_spy);
    json_t *frames = json_array();
    FOR_EACH (frame, &tree.table.frames)
        json_array_append_new(frames, json_pack("{s:o, s:o, s:i, s:n}", "name",
                                                jsonv_text((*frame)->function), "file",
                                                jsonv_text((*frame)->module ?: ""), "line",
                                                (*frame)->line, "col"));
    jsonv_write_members(out, json_pack("{s:s, s:s, s:o, s:n, s:{s:o}}", "$schema",
                                       SPEEDSCOPE_SCHEMA, "exporter", "lwpstack", "name",
                                       jsonv_text(label_profile(profile, &arena)),
                                       "activeProfileIndex", "shared", "frames", frames));
    fputs(",\"profiles\":[", out);
    const char *separator = "\n";
    FOR_EACH (item, &profile->threads) {
        const struct profile_thread *thread = *item;
        if (!has_samples(&tree, thread))
            continue;
        const char *name = arena_printf(&arena, "Thread %d \"%s\"", thread->tid, thread->name);
        if (options->py_spy->by_process)
            name = arena_printf(&arena, "Process %d %s", thread->pid, name);
        fputs(separator, out);
        separator = ",\n";
        jsonv_write_members(out, json_pack("{s:s, s:o, s:s}", "type", "sampled", "name",
                                           jsonv_text(name), "unit", "seconds"));
        put_speedscope_samples(out, profile, &tree, thread);
    }
    fputs("]}\n", out);
}
