/* Writes the parts of the text and tree formats that are not stacks: the list of processes, the
 * findings, the summary, and the details of each process. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "printer.h"

#define MAX_COMMAND_BYTES 200
/* With more processes than this, those that run the same command share a line. */
#define MAX_PROCESS_LINES 16
/* With more processes than this, their list follows the verdict, so that this fits the screen. */
#define MAX_LEADING_PROCESSES 4
#define MAX_FINDINGS 20
#define MAX_SUMMARY_ENTRIES 8
#define MIB (1024.0 * 1024)

static void put_command(struct printer *printer, const struct process *process)
{
    size_t bytes_left = printer->options->view.full_names ? SIZE_MAX : MAX_COMMAND_BYTES;
    FOR_EACH (argument, &process->cmdline) {
        size_t length = text_char_boundary(*argument, strnlen(*argument, bytes_left));
        printer_put(printer, STYLE_PLAIN, " ");
        printer_put(printer, STYLE_PLAIN, arena_strndup(printer->arena, *argument, length));
        if ((*argument)[length]) {
            printer_put(printer, STYLE_PLAIN, "…");
            return;
        }
        bytes_left -= min_u64(bytes_left, length + 1);
    }
}

static void put_process(struct printer *printer, const struct process *process)
{
    PRINTER_PUTF(printer, STYLE_BOLD, "Process %d ", process->pid);
    if (printer->many_hosts && process->host)
        PRINTER_PUTF(printer, STYLE_BOLD, "on %s ", process->host);
    put_command(printer, process);
    printer_put(printer, STYLE_PLAIN, "  (");
    const char *role = process_role_text(process, printer->arena);
    if (role)
        PRINTER_PUTF(printer, STYLE_PLAIN, "%s, ", role);
    if (process->python_version)
        PRINTER_PUTF(printer, STYLE_PLAIN, "CPython %s, ", process->python_version);
    PRINTER_PUTF(printer, STYLE_PLAIN, "%zu thread%s", process->threads.count,
                 process->threads.count == 1 ? "" : "s");
    if (process->tasks.count)
        PRINTER_PUTF(printer, STYLE_PLAIN, ", %s%zu %s%s", process->has_more_tasks ? "over " : "",
                     process->tasks.count, process_task_noun(process),
                     process->tasks.count == 1 ? "" : "s");
    /* A negative pause is unknown, and is not mentioned. */
    if (process->core)
        PRINTER_PUTF(printer, STYLE_PLAIN, ", from %s)", process->core);
    else if (process->pause > 0)
        PRINTER_PUTF(printer, STYLE_PLAIN, ", paused %.*f ms)",
                     process->pause < MILLISECOND ? 2 : 1, (double)process->pause / MILLISECOND);
    else
        printer_put(printer, STYLE_PLAIN, process->pause ? ")" : ", not paused)");
    putc('\n', printer->out);
}

/* Orders processes by the first two words of their command lines, since ranks often differ in their
 * later arguments. Ranks come first, and then their workers. */
static int compare_commands(const struct process *a, const struct process *b)
{
    int order = compare_u64(b->has_rank, a->has_rank) ?: compare_u64(b->worker, a->worker);
    for (size_t i = 0; !order && i < 2; i++)
        order = strcmp(i < a->cmdline.count ? a->cmdline.items[i] : "",
                       i < b->cmdline.count ? b->cmdline.items[i] : "");
    return order;
}

static int compare_processes(const void *left, const void *right)
{
    const struct process *a = *(const struct process *const *)left;
    const struct process *b = *(const struct process *const *)right;
    return compare_commands(a, b) ?: compare_u64((uintptr_t)a, (uintptr_t)b);
}

static void put_process_group(struct printer *printer, const process_refs *processes)
{
    size_t threads = 0;
    FOR_EACH (process, processes)
        threads += (*process)->threads.count;
    PRINTER_PUTF(printer, STYLE_BOLD, "%zu processes ", processes->count);
    put_command(printer, processes->items[0]);
    PRINTER_PUTF(printer, STYLE_PLAIN, "  (%s; %zu threads)",
                 processes_text(processes, true, printer->many_hosts, printer->arena), threads);
    putc('\n', printer->out);
}

static void put_process_groups(struct printer *printer)
{
    process_refs all = {0};
    FOR_EACH (process, &printer->snapshot->processes)
        *LIST_PUSH(printer->arena, &all) = process;
    LIST_SORT(&all, compare_processes);
    for (size_t first = 0, end; first < all.count; first = end) {
        end = first + 1;
        while (end < all.count && compare_commands(all.items[first], all.items[end]) == 0)
            end++;
        if (end - first == 1)
            put_process(printer, all.items[first]);
        else
            put_process_group(printer,
                              &(process_refs){.items = &all.items[first], .count = end - first});
    }
}

/* Ends the current line with the first line of `text`, and writes its other lines with `indent`. */
static void put_lines(struct printer *printer, const char *text, enum printer_style first_style,
                      const char *indent)
{
    for (const char *line = text; line;) {
        size_t length = strcspn(line, "\n");
        PRINTER_PUTF(printer, line == text ? first_style : STYLE_PLAIN, "%s%.*s",
                     line == text ? "" : indent, (int)length, line);
        putc('\n', printer->out);
        line = line[length] ? line + length + 1 : NULL;
    }
}

static void put_finding(struct printer *printer, const struct finding *finding)
{
    putc('\n', printer->out);
    PRINTER_PUTF(printer, STYLE_ERROR, "%s%s: ", finding_title(finding->kind),
                 finding->inferred ? " (inferred)" : "");
    put_lines(printer, finding->text, STYLE_BOLD, "  ");
    PRINTER_PUTF(printer, STYLE_PLAIN, "  Try: %s", finding->advice);
    putc('\n', printer->out);
}

static void put_findings(struct printer *printer)
{
    const finding_list *findings = &printer->snapshot->findings;
    for (size_t i = 0; i < min_u64(findings->count, MAX_FINDINGS); i++)
        put_finding(printer, &findings->items[i]);
    if (findings->count > MAX_FINDINGS)
        fprintf(printer->out, "\n%zu more findings are listed by -f json.\n",
                findings->count - MAX_FINDINGS);
}

/* Writes the first `limit` entries. With more than one, the idle entry is written in any case. */
static void put_summary(struct printer *printer, size_t limit)
{
    const summary_list *summary = &printer->snapshot->summary;
    if (!summary->count)
        return;
    putc('\n', printer->out);
    printer_put(printer, STYLE_BOLD, "Summary");
    putc('\n', printer->out);
    size_t busy = summary->count - (summary->items[summary->count - 1].activity == ACTIVITY_IDLE);
    for (size_t i = 0; i < (limit == 1 ? 1 : summary->count); i++) {
        if (i == limit && i < busy)
            fprintf(printer->out, "  %zu more location%s, whose stacks follow\n", busy - limit,
                    busy - limit == 1 ? "" : "s");
        if (i >= limit && i < busy)
            continue;
        printer_put(printer, STYLE_PLAIN, "  ");
        put_lines(printer, summary->items[i].text, i < busy ? STYLE_BOLD : STYLE_PLAIN, "    ");
    }
}

static void put_processes(struct printer *printer)
{
    const process_list *processes = &printer->snapshot->processes;
    if (processes->count > MAX_PROCESS_LINES) {
        put_process_groups(printer);
        return;
    }
    FOR_EACH (process, processes)
        put_process(printer, process);
}

static void put_job(struct printer *printer)
{
    const process_list *processes = &printer->snapshot->processes;
    size_t threads = 0;
    FOR_EACH (process, processes)
        threads += process->threads.count;
    PRINTER_PUTF(printer, STYLE_BOLD, "Job %d ", processes->items->pid);
    put_command(printer, processes->items);
    PRINTER_PUTF(printer, STYLE_PLAIN, "  (%zu processes, %zu threads)", processes->count, threads);
    putc('\n', printer->out);
}

static void put_failures(struct printer *printer)
{
    FOR_EACH (failure, &printer->snapshot->failures) {
        const char *on_host = "";
        if (printer->many_hosts)
            on_host = arena_printf(printer->arena, " on %s", failure->host ?: "?");
        PRINTER_PUTF(printer, STYLE_WARNING, "Process %d%s is missing", failure->pid, on_host);
        PRINTER_PUTF(printer, STYLE_PLAIN, ": %s", failure->text);
        putc('\n', printer->out);
    }
}

void text_header_put_verdict(struct printer *printer)
{
    put_failures(printer);
    put_findings(printer);
    put_summary(printer, MAX_SUMMARY_ENTRIES);
}

void text_header_put(struct printer *printer)
{
    bool is_large = printer->snapshot->processes.count > MAX_LEADING_PROCESSES;
    if (is_large)
        put_job(printer);
    else
        put_processes(printer);
    text_header_put_verdict(printer);
    if (is_large) {
        putc('\n', printer->out);
        put_processes(printer);
    }
}

void text_header_put_processes(struct printer *printer)
{
    put_processes(printer);
    put_failures(printer);
}

void text_header_put_headline(struct printer *printer)
{
    if (printer->snapshot->findings.count)
        put_finding(printer, printer->snapshot->findings.items);
    else
        put_summary(printer, 1);
}

static const char *limit_text(struct printer *printer, int64_t value)
{
    return value < 0 ? "unlimited" : arena_printf(printer->arena, "%" PRId64, value);
}

static void put_line(struct printer *printer, const char *line)
{
    printer_put(printer, STYLE_PLAIN, line);
    putc('\n', printer->out);
}

#define PUT_LINE(printer, ...) put_line(printer, arena_printf((printer)->arena, __VA_ARGS__))

void text_header_put_details(struct printer *printer, const struct process *process)
{
    const struct details *details = process->details;
    if (!details)
        return;
    putc('\n', printer->out);
    PRINTER_PUTF(printer, STYLE_BOLD, "Details of %s",
                 processes_text(&(process_refs){.items = &process, .count = 1}, false,
                                printer->many_hosts, printer->arena));
    putc('\n', printer->out);
    /* A core records only the modules. What is unknown is NULL, zero or empty, and is left out. */
    if (details->directory)
        PUT_LINE(printer, "  Working directory  %s", details->directory);
    if (details->mapped)
        PUT_LINE(printer,
                 "  Memory  %.1f MiB resident, %.1f at most so far, %.1f mapped, %.1f swapped",
                 (double)details->resident / MIB, (double)details->peak / MIB,
                 (double)details->mapped / MIB, (double)details->swapped / MIB);
    if (details->limits.count)
        put_line(printer, "  Limits, soft and hard");
    FOR_EACH (limit, &details->limits)
        PUT_LINE(printer, "    %-18s %12s %12s%s%s", limit->name, limit_text(printer, limit->soft),
                 limit_text(printer, limit->hard), limit->unit ? "  " : "", limit->unit ?: "");
    if (details->files.count)
        put_line(printer, "  Open files");
    FOR_EACH (file, &details->files)
        PUT_LINE(printer, "    %4d  %s", file->fd, file->name);
    put_line(printer, "  Modules, with their load bias and build ID");
    FOR_EACH (module, &details->modules)
        PUT_LINE(printer, "    0x%012" PRIx64 "  %-40s  %s", module->bias,
                 module->build_id ?: "none", module->path);
}
