/* Writes a snapshot as one HTML page: the verdict, who waits for whom, and the grouped stacks. Only
 * the drawing and the search need the page's scripts. */
#include <stdlib.h>
#include <string.h>

#include "markup.h"
#include "task_list.h"

#define MAX_FINDINGS 50
#define MAX_SUMMARY_ENTRIES 12
#define OPEN_GROUPS 3
/* Groups come in the order in which they matter. Those beyond these limits are only counted. */
#define MAX_GROUPS 3000
#define MAX_GROUP_BYTES (6L << 20)

struct group_counts {
    size_t written, omitted;
};

static void put_group(struct printer *printer, const struct thread_group *group,
                      const struct task_list *tasks)
{
    struct group_counts *counts = printer->context;
    const struct thread *first = group->members.items->thread;
    if (counts->written == MAX_GROUPS || ftell(printer->out) > MAX_GROUP_BYTES) {
        counts->omitted++;
        return;
    }
    bool is_open =
        counts->written++ < OPEN_GROUPS && (first->activity != ACTIVITY_IDLE || first->crashed);
    fprintf(printer->out, "<details class=\"group %s\" data-entry=\"%zu\"%s><summary>",
            activity_name(first->activity) ?: "", first->entry, is_open ? " open" : "");
    text_put_group_heading(printer, group);
    fputs("</summary><pre>", printer->out);
    text_put_group_body(printer, group, tasks);
    fputs("</pre></details>", printer->out);
}

static void put_stacks(struct printer *printer)
{
    char *text;
    size_t size;
    struct group_counts counts = {0};
    struct printer buffered = *printer;
    buffered.out = check_allocation(open_memstream(&text, &size));
    buffered.put_group = put_group;
    buffered.context = &counts;
    text_put_groups(&buffered);
    fclose(buffered.out);
    fputs("<div id=\"groups\">", printer->out);
    fwrite(text, 1, size, printer->out);
    fputs("</div>\n", printer->out);
    free(text);
    if (counts.omitted)
        fprintf(printer->out,
                "<p class=\"warning\">%zu more groups did not fit in this page. -f text has them "
                "all.</p>\n",
                counts.omitted);
}

/* The first line is the headline. */
static void put_paragraph(FILE *out, const char *heading, const char *text)
{
    SCOPED_ARENA(scratch);
    size_t length = strcspn(text, "\n");
    fprintf(out, "<h3>%s", heading);
    markup_put_text(out, arena_strndup(&scratch, text, length));
    fputs("</h3>", out);
    if (!text[length])
        return;
    fputs("<p class=\"lines\">", out);
    markup_put_lines(out, text + length + 1);
    fputs("</p>", out);
}

static void put_findings(struct printer *printer)
{
    const finding_list *findings = &printer->snapshot->findings;
    for (size_t i = 0; i < min_u64(findings->count, MAX_FINDINGS); i++) {
        const struct finding *finding = &findings->items[i];
        fputs("<article class=\"finding\">", printer->out);
        put_paragraph(printer->out,
                      arena_printf(printer->arena, "<span class=error>%s%s:</span> ",
                                   finding_title(finding->kind),
                                   finding->inferred ? " (inferred)" : ""),
                      finding->text);
        fputs("<p><b>Try:</b> ", printer->out);
        markup_put_text(printer->out, finding->advice ?: "");
        fputs("</p></article>\n", printer->out);
    }
    if (findings->count > MAX_FINDINGS)
        fprintf(printer->out, "<p>%zu more findings are listed by -f json.</p>\n",
                findings->count - MAX_FINDINGS);
    if (!findings->count)
        fputs("<p class=\"hint\">There is no finding: nothing proves that the job cannot go "
              "on.</p>\n",
              printer->out);
}

static void put_summary(struct printer *printer)
{
    const summary_list *summary = &printer->snapshot->summary;
    size_t omitted = 0;
    FOR_EACH (entry, summary) {
        size_t index = (size_t)(entry - summary->items);
        if (index >= MAX_SUMMARY_ENTRIES && entry->activity != ACTIVITY_IDLE) {
            omitted++;
            continue;
        }
        fprintf(printer->out, "<article class=\"entry %s\">", activity_name(entry->activity) ?: "");
        put_paragraph(printer->out, "", entry->text);
        fputs("</article>\n", printer->out);
    }
    if (omitted)
        fprintf(printer->out, "<p class=\"hint\">The stacks show %zu more location%s.</p>\n",
                omitted, omitted == 1 ? "" : "s");
}

static json_t *graph_value(const struct wait_diagram *graph)
{
    json_t *nodes = json_array(), *edges = json_array();
    FOR_EACH (node, &graph->nodes)
        json_array_append_new(
            nodes,
            json_pack("{s:o, s:o, s:o, s:I, s:b}", "name", markup_json_text(node->name), "place",
                      markup_json_text(node->place), "state",
                      markup_json_text(activity_name(node->activity)), "entry",
                      node->has_entry ? (json_int_t)node->entry : -1, "accused", node->accused));
    FOR_EACH (edge, &graph->edges)
        json_array_append_new(edges, json_pack("{s:I, s:I, s:o}", "from", (json_int_t)edge->from,
                                               "to", (json_int_t)edge->to, "label",
                                               markup_json_text(edge->label)));
    return json_pack("{s:o, s:o, s:b}", "nodes", nodes, "edges", edges, "isPartial",
                     graph->is_partial);
}

static void put_header(struct printer *printer)
{
    const process_list *processes = &printer->snapshot->processes;
    const char *command =
        processes->count ? process_command(processes->items, printer->arena) : "nothing";
    size_t threads = 0;
    FOR_EACH (process, processes)
        threads += process->threads.count;
    markup_begin_page(printer->out, arena_printf(printer->arena, "Dump of %s", command));
    fputs("<header><h1>", printer->out);
    markup_put_text(printer->out, command);
    fprintf(printer->out, "</h1>\n<p>%zu process%s, %zu thread%s", processes->count,
            processes->count == 1 ? "" : "es", threads, threads == 1 ? "" : "s");
    if (processes->count && processes->items->time)
        fprintf(printer->out, " · %s", clock_format(printer->arena, processes->items->time));
    if (processes->count && processes->items->host) {
        fputs(" · ", printer->out);
        markup_put_text(printer->out, processes->items->host);
        fputs(printer->many_hosts ? " and other hosts" : "", printer->out);
    }
    fputs("</p></header>\n", printer->out);
    if (printer->snapshot->failures.count)
        fprintf(printer->out,
                "<p class=\"warning\">Not all could be read: <a href=\"#processes\">%zu "
                "missing</a>.</p>\n",
                printer->snapshot->failures.count);
}

static void put_page(struct printer *printer)
{
    FILE *out = printer->out;
    printer->is_html = true;
    put_header(printer);
    fputs("<section id=\"verdict\"><h2>Verdict</h2>\n", out);
    put_findings(printer);
    put_summary(printer);
    fputs("</section>\n", out);
    markup_put_assets(out, (const char *[]){"dump_page.html", NULL});
    put_stacks(printer);
    fputs("</section>\n<section id=\"processes\"><h2>Processes</h2><pre>", out);
    text_header_put_processes(printer);
    fputs("</pre></section>\n", out);
    markup_end_page(out, graph_value(&printer->snapshot->wait_diagram),
                    (const char *[]){"page.js", "wait_diagram.js", "dump_page.js", NULL});
}

void format_html_dump(FILE *out, const struct snapshot *snapshot,
                      const struct format_options *options)
{
    struct format_options for_page = *options;
    for_page.terminal_rows = 0;
    printer_write_dump(out, snapshot, &for_page, put_page);
}
