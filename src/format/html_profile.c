/* Writes a profile as one HTML page. The scripts of src/format/web make its views from the data
 * that it holds. */
#include "html_profile.h"

#include <ctype.h>
#include <stdlib.h>

#include "flame_boxes.h"

#define CHANGE_ROWS 40
#define MAX_OUTLIERS 4
#define DIFFERENCE_ROWS 5
#define MAX_PEERS 256
#define MIN_CHANGE_WIDTH (1.0 / 1000)
#define MAX_CHANGE_BOXES 6000

static json_t *change_value(struct profile_printer *printer, const struct change *change,
                            bool is_line)
{
    const struct frame *frame = change->frame;
    const char *name = is_line ? profile_printer_line_name(printer, frame) : frame->function;
    const char *detail = is_line
                             ? source_finder_line(&printer->sources, frame)
                             : label_file_or_module(frame, &printer->options.view, &printer->arena);
    return json_pack("{s:o, s:o, s:f, s:f, s:f}", "name", markup_json_text(name), "detail",
                     markup_json_text(detail), "before", change->before, "after", change->after,
                     "noise", change->noise);
}

static json_t *line_changes_value(struct profile_printer *printer, const change_list *changes,
                                  size_t limit)
{
    json_t *values = json_array();
    for (size_t i = 0; i < min_u64(changes->count, limit); i++)
        json_array_append_new(values, change_value(printer, &changes->items[i], true));
    return values;
}

static json_t *comparison_value(struct profile_printer *printer)
{
    struct arena *arena = &printer->arena;
    const struct profile *baseline = printer->options.baseline;
    struct comparison comparison CLEANUP(comparison_clear) =
        comparison_build(baseline, printer->profile, &printer->options.view);
    json_t *functions = json_array(), *values = json_array();
    FOR_EACH (change, &comparison.function_changes) {
        if (json_array_size(functions) < CHANGE_ROWS && change_is_real(&change->total))
            json_array_append_new(functions, change_value(printer, &change->total, false));
    }
    flamegraph_box_list boxes =
        flame_boxes_of_comparison(&comparison, &printer->options.view, MIN_CHANGE_WIDTH, arena);
    boxes.count = min_u64(boxes.count, MAX_CHANGE_BOXES);
    FOR_EACH (box, &boxes)
        json_array_append_new(values, json_pack("{s:o, s:s, s:s, s:I, s:f, s:f}", "name",
                                                markup_json_text(box->label), "detail", box->detail,
                                                "fill", box->fill, "depth", (json_int_t)box->depth,
                                                "start", box->start, "width", box->width));
    text_list caveats = comparison_caveats(baseline, printer->profile, arena);
    json_t *caveat_values = json_array();
    FOR_EACH (caveat, &caveats)
        json_array_append_new(caveat_values, jsonv_text(*caveat));
    return json_pack("{s:o, s:o, s:o, s:f, s:o, s:o, s:o}", "caveats", caveat_values, "awaits",
                     line_changes_value(printer, &comparison.await_changes, CHANGE_ROWS),
                     "baseline",
                     jsonv_text(arena_printf(arena, "%s, %s", label_profile(baseline, arena),
                                             profile_period_text(baseline, arena))),
                     "noise", comparison.largest_noise, "lines",
                     line_changes_value(printer, &comparison.line_changes, CHANGE_ROWS),
                     "functions", functions, "boxes", values);
}

/* Returns null unless there are peers to compare. */
static json_t *peers_value(struct profile_printer *printer)
{
    enum grouping by = printer->options.by ?: BY_RANK;
    if (!printer->profile->timeline)
        return json_null();
    struct peers peers CLEANUP(peers_clear) =
        peers_build(printer->profile, by, &printer->options.view);
    if (!peers.has_siblings)
        return json_null();
    json_t *all = json_array(), *outliers = json_array();
    FOR_EACH (peer, &peers.all) {
        if (json_array_size(all) >= MAX_PEERS && !peer->is_straggler)
            continue;
        json_t *rates = json_array();
        for (size_t kind = 0; kind < TIME_KINDS; kind++)
            json_array_append_new(rates, json_real(peer->rates[kind]));
        json_array_append_new(
            all, json_pack("{s:o, s:o}", "label", markup_json_text(peer->label), "rates", rates));
    }
    for (size_t i = 0; i < min_u64(peers.outliers.count, MAX_OUTLIERS); i++) {
        const struct peer *peer = peers.outliers.items[i];
        json_array_append_new(
            outliers,
            json_pack("{s:o, s:o}", "title", markup_json_text(peer_title(peer, &printer->arena)),
                      "lines", line_changes_value(printer, &peer->differences, DIFFERENCE_ROWS)));
    }
    return json_pack("{s:s, s:o, s:o}", "noun", by == BY_RANK ? "rank" : "process", "all", all,
                     "outliers", outliers);
}

static json_t *loop_blockers_value(struct profile_printer *printer)
{
    struct location_totals totals = profile_loop_totals(printer->profile, &printer->arena);
    json_t *values = json_array();
    FOR_EACH (total, &totals.items) {
        double share = percent_of(total->time, totals.whole);
        if (json_array_size(values) >= DIFFERENCE_ROWS || share < MIN_LOOP_PERCENT)
            break;
        json_array_append_new(
            values,
            json_pack("{s:o, s:f, s:f}", "name",
                      markup_json_text(location_text(&total->location, false, &printer->arena)),
                      "total", share, "asleep", percent_of(total->asleep, totals.whole)));
    }
    return values;
}

static json_t *settings_value(struct profile_printer *printer,
                              const struct reduced_profile *reduced)
{
    const struct profile *profile = printer->profile;
    json_t *kinds = json_array(), *groups = json_array();
    for (enum time_kind kind = 0; kind < TIME_KINDS; kind++)
        json_array_append_new(
            kinds, json_pack("{s:s, s:s, s:s, s:b}", "name", time_kind_wordings[kind].name,
                             "meaning", time_kind_wordings[kind].meaning, "color",
                             markup_time_color(kind), "isTask", kind == TIME_SUSPENDED));
    FOR_EACH (group, &reduced->groups)
        json_array_append_new(groups, markup_json_text(*group));
    bool is_all_idle = !profile->hides_idle && profile->options.mode == MODE_WALL;
    return json_pack("{s:s, s:i, s:b, s:b, s:o, s:o}", "mode", label_mode(profile->options.mode),
                     "view", (int)printer->options.view.frames, "idle",
                     profile->options.shows_idle || is_all_idle, "hasOwnCode",
                     profile->has_own_code, "kinds", kinds, "groups", groups);
}

static void put_header(struct profile_printer *printer)
{
    const struct profile *profile = printer->profile;
    struct arena *arena = &printer->arena;
    FILE *out = printer->out;
    fputs("<header><h1>", out);
    markup_put_text(out, label_profile(profile, arena));
    fprintf(out, "</h1>\n<p>%s", profile_period_text(profile, arena));
    if (profile->threads.count && *profile->threads.items[0]->host) {
        fputs(" · ", out);
        markup_put_text(out, profile->threads.items[0]->host);
        fputs(profile->recording_count > 1 ? " and others" : "", out);
    }
    fprintf(out, " · a sample every %s", clock_format_duration(arena, profile->interval));
    const char *accuracy = label_accuracy(profile, arena);
    if (accuracy)
        fprintf(out, " · %s", accuracy);
    fputs("</p></header>\n", out);
    text_list warnings = label_warnings(profile, arena);
    FOR_EACH (warning, &warnings) {
        fprintf(out, "<p class=\"warning\">%c", toupper(**warning));
        markup_put_text(out, *warning + 1);
        fputs(".</p>\n", out);
    }
}

/* This is what a reader without scripts gets, and what is pasted into a ticket. */
static void put_text_summary(struct profile_printer *printer)
{
    char *text;
    size_t size;
    struct format_options options = printer->options;
    options.color = false;
    options.baseline = NULL;
    options.by = BY_NOTHING;
    FILE *buffer = check_allocation(open_memstream(&text, &size));
    format_summary(buffer, printer->profile, &options);
    fclose(buffer);
    fputs("<details id=\"text\" open><summary>The whole recording, as text</summary><pre>",
          printer->out);
    markup_put_lines(printer->out, text);
    fputs("</pre></details>\n", printer->out);
    free(text);
}

void format_html_profile(FILE *out, const struct profile *profile,
                         const struct format_options *options)
{
    struct profile_printer printer CLEANUP(profile_printer_clear);
    profile_printer_init(&printer, out, profile, options);
    struct reduced_profile reduced CLEANUP(reduced_profile_clear) = reduced_profile_build(profile);
    json_t *data = settings_value(&printer, &reduced);
    jsonv_set(data, "comparison", options->baseline ? comparison_value(&printer) : json_null());
    jsonv_set(data, "peers", peers_value(&printer));
    jsonv_set(data, "loopBlockers", loop_blockers_value(&printer));
    html_add_timeline(data, &printer, &reduced);
    html_add_stacks(data, &printer, &reduced);
    markup_begin_page(
        out, arena_printf(&printer.arena, "Profile of %s", label_profile(profile, &printer.arena)));
    put_header(&printer);
    markup_put_assets(out, (const char *[]){"profile_page.html", NULL});
    put_text_summary(&printer);
    markup_end_page(out, data,
                    (const char *[]){"page.js", "flame_graph.js", "profile_model.js", "timeline.js",
                                     "flame_view.js", "source_view.js", "cost_tables.js",
                                     "change_views.js", "profile_page.js", NULL});
}
