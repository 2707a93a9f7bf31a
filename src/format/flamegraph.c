/* Writes a flame graph as one self-contained SVG file, with its root at the top. The file embeds
 * flamegraph.js for zooming and searching. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lwpstack/format.h"

/* In pixels. */
#define ROW_HEIGHT 18
#define HEADER_HEIGHT 86
/* A box with less than 1/20000 of the total time is left out, to keep the file usable. */
#define MIN_SHARE_DIVISOR 20000

/* The build makes this string from flamegraph.js. */
static const char script[] =
#include "flamegraph_script.inc"
    ;

static const char style[] =
    "text, input { font: 12px 'DejaVu Sans Mono', Menlo, Consolas, monospace; }\n"
    "#title { font-size: 15px; font-weight: bold; }\n"
    "#frames > svg, #reset { cursor: pointer; }\n"
    "#frames rect { stroke: white; }\n"
    "#frames > svg:hover rect { stroke: black; }\n"
    "#frames .outer { opacity: 0.55; }\n"
    "#frames .hit rect { fill: #ee82ee; }\n"
    "#reset { display: none; fill: #1a56b0; text-decoration: underline; }\n"
    "input { width: 100%; box-sizing: border-box; }\n";

struct flamegraph_box {
    const struct stack *stack;
    const char *label;
};

/* Escapes the characters that are special in XML. `text` must already be printable UTF-8. */
static void put_xml(FILE *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            fprintf(out, "&#%d;", *text);
        else
            putc_unlocked(*text, out);
    }
}

/* Python is blue, a note is grey, and all other code is orange. A hash of the label picks one of 32
 * shades, so that a function has the same color everywhere. */
static void put_fill(FILE *out, enum frame_kind kind, const char *label)
{
    int shade = (int)(text_hash(0, label) >> 8 & 31);
    if (kind == FRAME_PYTHON)
        fprintf(out, "fill=\"rgb(%d,%d,240)\"", 110 + shade, 175 + shade);
    else if (kind != FRAME_NOTE)
        fprintf(out, "fill=\"rgb(250,%d,%d)\"", 160 + shade * 3 / 2, 85 + shade);
    else
        fputs("fill=\"rgb(210,210,210)\"", out);
}

/* Where a box is. `start` and `width` are in nanoseconds of profile time. */
struct flamegraph_extent {
    size_t depth;
    int64_t start, width;
};

/* Each box is a nested <svg>, which clips its label. The script reads the data-* attributes. */
static void put_box(FILE *out, const struct profile *profile, struct flamegraph_extent extent,
                    enum frame_kind kind, const char *label)
{
    double total = (double)(profile->total ?: 1);
    double percent = 100 * (double)extent.width / total;
    fprintf(out,
            "<svg class=\"%s\" x=\"%.4f%%\" y=\"%zu\" width=\"%.4f%%\" height=\"%d\" "
            "data-start=\"%" PRId64 "\" data-width=\"%" PRId64 "\" data-depth=\"%zu\"><title>",
            label_frame_kind(kind), 100 * (double)extent.start / total, extent.depth * ROW_HEIGHT,
            percent, ROW_HEIGHT, extent.start / MICROSECOND,
            (extent.start + extent.width) / MICROSECOND - extent.start / MICROSECOND, extent.depth);
    put_xml(out, label);
    fprintf(out, ": %" PRIu64 " samples, %.1f%%</title><rect width=\"100%%\" height=\"100%%\" ",
            profile_samples(profile, extent.width), percent);
    put_fill(out, kind, label);
    fputs("/><text x=\"3\" y=\"13\">", out);
    put_xml(out, label);
    fputs("</text></svg>\n", out);
}

static void put_header(FILE *out, const struct profile *profile, size_t depth, struct arena *arena)
{
    fprintf(out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%%\" "
            "height=\"%zu\">\n<style>\n%s</style>\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n<text id=\"title\" x=\"1%%\" "
            "y=\"22\">",
            HEADER_HEIGHT + (depth + 2) * ROW_HEIGHT, style);
    put_xml(out, label_profile(profile, arena));
    fprintf(out,
            "</text>\n<text x=\"1%%\" y=\"46\"><tspan fill=\"rgb(110,175,240)\">█</tspan> Python "
            "<tspan fill=\"rgb(250,170,90)\">█</tspan> native · %s mode · %s from %s</text>\n",
            label_mode(profile->options.mode),
            clock_format_duration(arena, profile->end - profile->start),
            clock_format_local(arena, profile->start, profile->utc_offset));
    fputs("<text id=\"details\" x=\"1%\" y=\"76\">Click a frame to zoom. Esc resets.</text>\n"
          "<foreignObject x=\"79%\" y=\"30\" width=\"20%\" height=\"26\">"
          "<input xmlns=\"http://www.w3.org/1999/xhtml\" id=\"search\" placeholder=\"Search (/)\"/>"
          "</foreignObject>\n<text id=\"matched\" x=\"99%\" y=\"76\" text-anchor=\"end\"/>\n"
          "<text id=\"reset\" x=\"78%\" y=\"46\" text-anchor=\"end\">Reset zoom</text>\n",
          out);
}

static int compare_boxes(const void *left, const void *right)
{
    const struct flamegraph_box *a = left, *b = right;
    if (a->stack->depth != b->stack->depth)
        return compare_u64(a->stack->depth, b->stack->depth);
    return strcmp(a->label, b->label) ?: compare_u64(a->stack->id, b->stack->id);
}

void format_flamegraph(FILE *out, const struct profile *profile,
                       const struct format_options *options)
{
    const struct format_options for_people = format_options_for_people(options);
    options = &for_people;
    SCOPED_ARENA(arena);
    struct call_tree call_tree CLEANUP(call_tree_clear) = call_tree_build(
        profile, &(struct call_tree_options){.view = options->view, .by_thread = !options->group});
    const char **labels = label_frames(&call_tree, &options->view, &arena);
    LIST(struct flamegraph_box) boxes = {0};
    size_t depth = 0;
    FOR_EACH (item, &call_tree.table.stacks) {
        const struct stack *stack = *item;
        if (call_tree.total[stack->id] < profile->total / MIN_SHARE_DIVISOR)
            continue;
        *LIST_PUSH(&arena, &boxes) = (struct flamegraph_box){
            .stack = stack, .label = labels[stack_table_frame_id(stack->frame)]};
        depth = max_u64(depth, stack->depth);
    }
    /* Callers must be laid out before their callees. Siblings go in the order of their labels. */
    LIST_SORT(&boxes, compare_boxes);

    put_header(out, profile, depth, &arena);
    fprintf(out, "<svg id=\"frames\" x=\"1%%\" y=\"%d\" width=\"98%%\">\n", HEADER_HEIGHT);
    put_box(out, profile, (struct flamegraph_extent){.width = profile->total}, FRAME_NOTE, "all");
    /* Indexed by stack ID: where the box of that stack's next callee starts. */
    int64_t *next_start = arena_alloc(&arena, (call_tree.table.stacks.count + 1) * sizeof(int64_t));
    FOR_EACH (box, &boxes) {
        const struct stack *stack = box->stack;
        int64_t *start = &next_start[stack->caller ? stack->caller->id : 0];
        next_start[stack->id] = *start;
        struct flamegraph_extent extent = {
            .depth = stack->depth, .start = *start, .width = call_tree.total[stack->id]};
        put_box(out, profile, extent, stack->frame->kind, box->label);
        *start += call_tree.total[stack->id];
    }
    fprintf(out, "</svg>\n<script><![CDATA[\n%s]]></script>\n</svg>\n", script);
}
