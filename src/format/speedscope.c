/* Writes a profile in speedscope's file format: one "sampled" profile for each thread, with its
 * samples in the order of time. */
#include "json_value.h"
#include "tree_writers.h"

static void put_frames(FILE *out, const struct call_tree *call_tree, const struct view *view,
                       struct arena *arena)
{
    const char **labels = label_frames(call_tree, view, arena);
    FOR_EACH (frame, &call_tree->table.frames) {
        json_t *value = json_pack("{s:s}", "name", labels[stack_table_frame_id(*frame)]);
        jsonv_set_text(value, "file", (*frame)->file ?: (*frame)->module);
        fputs(frame == call_tree->table.frames.items ? "" : ",", out);
        jsonv_write(out, value);
    }
}

void speedscope_write_sample(FILE *out, const stack_list *path)
{
    putc('[', out);
    /* speedscope numbers frames from 0, and a stack table from 1. */
    FOR_EACH (step, path)
        fprintf(out, "%s%zu", step == path->items ? "" : ",",
                stack_table_frame_id((*step)->frame) - 1);
    putc(']', out);
}

static void put_thread(FILE *out, const struct profile *profile, const struct call_tree *call_tree,
                       const struct profile_thread *thread)
{
    SCOPED_ARENA(arena);
    /* Consecutive spans that have the same stack in the call tree become one sample. */
    LIST(struct {
        const struct stack *stack;
        int64_t weight;
    }) runs = {0};
    typeof(runs.items) run = NULL;
    FOR_EACH (span, &thread->spans) {
        const struct stack *stack = call_tree->rows[span->row->index];
        if (!run || run->stack != stack) {
            run = LIST_PUSH(&arena, &runs);
            run->stack = stack;
        }
        run->weight += span->weight;
    }
    fputs("{\"type\":\"sampled\",\"unit\":\"seconds\",\"name\":", out);
    jsonv_write(out,
                jsonv_text(text_printable(&arena, profile_thread_label(profile, thread, &arena))));
    fprintf(out, ",\"startValue\":0,\"endValue\":%.9f,\"samples\":[",
            (double)thread->times[profile->options.mode] / SECOND);
    stack_list path = {0};
    FOR_EACH (item, &runs) {
        stack_path(item->stack, &path, &arena);
        fputs(item == runs.items ? "" : ",", out);
        speedscope_write_sample(out, &path);
    }
    fputs("],\"weights\":[", out);
    FOR_EACH (item, &runs)
        fprintf(out, "%s%.9g", item == runs.items ? "" : ",", (double)item->weight / SECOND);
    fputs("]}", out);
}

void format_speedscope(FILE *out, const struct profile *profile,
                       const struct format_options *options)
{
    SCOPED_ARENA(arena);
    struct call_tree call_tree CLEANUP(call_tree_clear) =
        call_tree_build(profile, &(struct call_tree_options){.view = options->view});
    fputs("{\"$schema\":\"" SPEEDSCOPE_SCHEMA "\","
          "\"exporter\":\"lwpstack\",\"name\":",
          out);
    jsonv_write(out, jsonv_text(label_profile(profile, &arena)));
    fputs(",\"shared\":{\"frames\":[", out);
    put_frames(out, &call_tree, &options->view, &arena);
    fputs("]},\"profiles\":[", out);
    const char *separator = "\n";
    FOR_EACH (thread, &profile->threads) {
        if (!(*thread)->spans.count)
            continue;
        fputs(separator, out);
        separator = ",\n";
        put_thread(out, profile, &call_tree, *thread);
    }
    fputs("]}\n", out);
}
