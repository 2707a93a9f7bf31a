/* Writes a flame graph as one self-contained SVG file, with its root at the top. It is complete
 * without its script, which adds zooming and searching. */
#include "flame_boxes.h"
#include "markup.h"
#include "profile_printer.h"
#include "tree_writers.h"

/* In pixels. */
#define ROW_HEIGHT 18
#define HEADER_HEIGHT 104
/* A narrower box is left out, to keep the file usable. */
#define MIN_WIDTH (1.0 / 20000)

/* Each box is a nested <svg>, which clips its label. The script reads the data-* attributes. */
static void put_box(FILE *out, const struct flamegraph_box *box)
{
    fprintf(out,
            "<svg class=\"%s\" x=\"%.4f%%\" y=\"%zu\" width=\"%.4f%%\" height=\"%d\" "
            "data-start=\"%.9f\" data-width=\"%.9f\" data-depth=\"%zu\"><title>",
            label_frame_kind(box->kind), 100 * box->start, box->depth * ROW_HEIGHT,
            100 * box->width, ROW_HEIGHT, box->start, box->width, box->depth);
    markup_put_text(out, box->label);
    fprintf(
        out,
        ": %s</title><rect width=\"100%%\" height=\"100%%\" fill=\"%s\"/><text x=\"3\" y=\"13\">",
        box->detail, box->fill);
    markup_put_text(out, box->label);
    fputs("</text></svg>\n", out);
}

static void put_key(FILE *out, const char *color, const char *meaning)
{
    fprintf(out, "<tspan fill=\"%s\">█</tspan> %s ", color, meaning);
}

static void put_legend(FILE *out, const struct profile *profile, const struct profile *baseline,
                       struct arena *arena)
{
    fputs("<text x=\"1%\" y=\"46\">", out);
    if (baseline) {
        put_key(out, "#f78278", "more time");
        put_key(out, "#6eaaf7", "less time");
        put_key(out, "#d2d2d2", "no change beyond the noise");
    } else {
        put_key(out, "#6cadf5", "your Python");
        put_key(out, "#b7d5f7", "libraries");
        put_key(out, "#fab86d", "native");
    }
    fprintf(out, "· %s time</text>\n<text x=\"1%%\" y=\"66\">%s", label_mode(profile->options.mode),
            profile_period_text(profile, arena));
    if (baseline) {
        fprintf(out, ", against %s · widths are those of both runs together",
                profile_period_text(baseline, arena));
    } else {
        const char *remarks[] = {label_idle_time(profile, "--idle", arena),
                                 label_queued_time(profile, arena)};
        for (size_t i = 0; i < COUNT_OF(remarks); i++)
            fprintf(out, "%s%s", remarks[i] ? " · " : "", remarks[i] ?: "");
    }
    fputs("</text>\n", out);
}

static void put_header(FILE *out, const struct profile *profile, const struct profile *baseline,
                       size_t depth, struct arena *arena)
{
    fprintf(out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%%\" height=\"%zu\">\n<style>\n",
            HEADER_HEIGHT + (depth + 2) * ROW_HEIGHT);
    markup_put_assets(out, (const char *[]){"svg_page.css", "flame_graph.css", NULL});
    fputs("</style>\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n"
          "<text id=\"title\" x=\"1%\" y=\"22\">",
          out);
    markup_put_text(out, label_profile(profile, arena));
    fputs("</text>\n", out);
    put_legend(out, profile, baseline, arena);
    fprintf(out, "<text id=\"details\" x=\"1%%\" y=\"94\">%s</text>\n",
            depth ? "Click a frame to zoom. Esc resets."
                  : "No sample counts in this mode. If the job only waits, a dump says what for.");
    fputs("<foreignObject x=\"79%\" y=\"28\" width=\"20%\" height=\"26\">"
          "<input xmlns=\"http://www.w3.org/1999/xhtml\" id=\"search\" placeholder=\"Search (/)\"/>"
          "</foreignObject>\n<text id=\"matched\" x=\"99%\" y=\"94\" text-anchor=\"end\"/>\n"
          "<text id=\"reset\" x=\"78%\" y=\"46\" text-anchor=\"end\">Reset zoom</text>\n",
          out);
}

static void put_graph(FILE *out, const struct profile *profile, const struct profile *baseline,
                      const flamegraph_box_list *boxes, struct arena *arena)
{
    put_header(out, profile, baseline, boxes->items[boxes->count - 1].depth, arena);
    fprintf(out, "<svg id=\"frames\" class=\"flame\" x=\"1%%\" y=\"%d\" width=\"98%%\">\n",
            HEADER_HEIGHT);
    FOR_EACH (box, boxes)
        put_box(out, box);
    fputs("</svg>\n<script><![CDATA[\n", out);
    markup_put_assets(out, (const char *[]){"flame_graph.js", "svg_page.js", NULL});
    fputs("]]></script>\n</svg>\n", out);
}

void flamegraph_write(FILE *out, const struct profile *profile, const struct call_tree *tree,
                      const struct view *view)
{
    SCOPED_ARENA(arena);
    flamegraph_box_list boxes = flame_boxes_of_tree(profile, tree, view, MIN_WIDTH, &arena);
    put_graph(out, profile, NULL, &boxes, &arena);
}

void format_flamegraph(FILE *out, const struct profile *profile,
                       const struct format_options *options)
{
    const struct format_options for_people = format_options_for_people(options);
    SCOPED_ARENA(arena);
    flamegraph_box_list boxes;
    if (options->baseline) {
        struct comparison comparison CLEANUP(comparison_clear) =
            comparison_build(options->baseline, profile, &for_people.view);
        boxes = flame_boxes_of_comparison(&comparison, &for_people.view, MIN_WIDTH, &arena);
    } else {
        boxes = flame_boxes_of_profile(profile, &for_people, MIN_WIDTH, &arena);
    }
    put_graph(out, profile, options->baseline, &boxes, &arena);
}
