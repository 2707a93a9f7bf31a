/* Draws the lines about the whole job at the top of the screen: its command, its resource usage,
 * the status line, and the banner with the first finding or the root blocker. */
#include <string.h>

#include "paint.h"

#define KIB 1024.0
/* Shares of wall time: the CPU use below which a working job is "nearly idle", and the time paused
 * by sampling from which that cost is highlighted. */
#define NEARLY_IDLE_CPU 0.02
#define COSTLY_PAUSE_SHARE 0.1
#define MAIN_STUCK_TIME (5 * SECOND)
#define MIN_COMMAND_WIDTH 20

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

static void paint_identity(struct line_writer *writer, const struct thread_table *table)
{
    const struct process *first = &table->programs.items[0]->process;
    const char *version = NULL;
    FOR_EACH (program, &table->programs)
        version = version ?: (*program)->process.python_version;
    size_t others = table->programs.count - 1;
    const char *facts = LINE_TEXT(writer, "  PID %d%s%s%s", first->pid,
                                  others ? LINE_TEXT(writer, " and %zu more", others) : "",
                                  version ? "  CPython " : "", version ?: "");
    const char *command = process_command(first, &writer->canvas->arena);
    int room = line_writer_room(writer) - line_writer_measure(facts);
    if (room < MIN_COMMAND_WIDTH)
        room = MIN_COMMAND_WIDTH;
    struct line_writer part =
        line_writer_split(writer, (int)min_i64(line_writer_measure(command), room));
    line_writer_put(&part, STYLE_BOLD, command);
    line_writer_put(writer, STYLE_DIM, facts);
}

static void paint_figure(struct line_writer *writer, const char *name, const char *value)
{
    LINE_PUTF(writer, STYLE_DIM, "%s ", name);
    LINE_PUTF(writer, STYLE_BOLD, "%s  ", value);
}

static const char *percentage(struct line_writer *writer, double share)
{
    return share < 0 ? "-" : LINE_TEXT(writer, "%.0f%%", share * 100);
}

static void paint_states(struct line_writer *writer, const struct thread_table *table)
{
    enum {
        RUNNING,
        BLOCKED,
        STOPPED,
        SLEEPING,
    };
    static const struct {
        const char *word;
        enum style style;
    } kinds[] = {[RUNNING] = {"running", STYLE_GOOD},
                 [BLOCKED] = {"in D", STYLE_PROBLEM},
                 [STOPPED] = {"stopped", STYLE_ALERT},
                 [SLEEPING] = {"asleep", STYLE_PLAIN}};
    size_t counts[COUNT_OF(kinds)] = {0};
    FOR_EACH (thread, &table->threads) {
        char state = thread->track.sample.state;
        if (state == 'R')
            counts[RUNNING]++;
        else if (state == 'D')
            counts[BLOCKED]++;
        else if (state == 'T' || state == 't')
            counts[STOPPED]++;
        else
            counts[SLEEPING]++;
    }
    line_writer_put(writer, STYLE_DIM, "Threads ");
    LINE_PUTF(writer, STYLE_BOLD, "%zu", table->threads.count);
    const char *separator = ": ";
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        if (!counts[kind])
            continue;
        line_writer_put(writer, STYLE_PLAIN, separator);
        LINE_PUTF(writer, kinds[kind].style, "%zu %s", counts[kind], kinds[kind].word);
        separator = ", ";
    }
}

static void paint_usage(struct line_writer *writer, const struct thread_table *table)
{
    double mib = (double)table->resident / KIB / KIB;
    bool python = false;
    FOR_EACH (program, &table->programs)
        python |= process_has_readable_python(&(*program)->process);
    paint_figure(writer, "CPU", percentage(writer, table->cpu));
    /* With several processes the figure is a sum, in which a shared memory page counts once for
     * each process that maps it. */
    paint_figure(writer, table->programs.count > 1 ? "RSS sum" : "Memory",
                 mib < KIB ? LINE_TEXT(writer, "%.0f MiB", mib)
                           : LINE_TEXT(writer, "%.1f GiB", mib / KIB));
    if (python)
        paint_figure(writer, "GIL", percentage(writer, table->gil));
    paint_states(writer, table);
    if (table->tasks) {
        line_writer_put(writer, STYLE_PLAIN, "  ");
        paint_figure(writer, "Tasks", LINE_TEXT(writer, "%zu", table->tasks));
    }
}

static const char *rate_text(struct line_writer *writer, const struct thread_table *table)
{
    if (table->header.interval > SECOND)
        return LINE_TEXT(writer, "every %s, last %s ago",
                         paint_age(writer->canvas, table->header.interval, false),
                         paint_age(writer->canvas, table->now - table->time, false));
    const char *rate = table->rate < 0 ? "- Hz" : LINE_TEXT(writer, "%.0f Hz", table->rate);
    if (table->paused < 0)
        return rate;
    return LINE_TEXT(writer, "%s, pauses it %.1f%%", rate, table->paused * 100);
}

static void paint_sampling_cost(struct line_writer *writer, const struct ui_state *ui)
{
    const struct thread_table *table = &ui->snapshot->thread_table;
    const char *rate = rate_text(writer, table);
    const char *text = LINE_TEXT(writer, " Sampling %s", rate);
    if (line_writer_measure(text) > line_writer_room(writer))
        text = LINE_TEXT(writer, " %s", rate);
    if (line_writer_measure(text) <= line_writer_room(writer))
        line_writer_put_right(writer,
                              table->paused < COSTLY_PAUSE_SHARE ? STYLE_DIM : STYLE_PROBLEM, text);
}

static void paint_status(struct line_writer *writer, const struct ui_state *ui)
{
    const struct thread_table *table = &ui->snapshot->thread_table;
    const struct job_status *status = &ui->status;
    const char *age =
        paint_age(writer->canvas, table->time - status->since, status->since <= table->first);
    if (status->kind == JOB_WORKING) {
        bool idle = table->cpu >= 0 && table->cpu < NEARLY_IDLE_CPU;
        int64_t since = job_status_last_move(table->threads.items, &(struct view){0});
        line_writer_put(writer, idle ? STYLE_ALERT : STYLE_GOOD, idle ? "Nearly idle" : "Working");
        LINE_PUTF(writer, STYLE_PLAIN, ": %zu thread%s on the move", status->moved,
                  plural(status->moved));
        /* A thread that moves now and then, such as a heartbeat, must not hide that the main thread
         * is stuck. */
        if (idle && table->time - since >= MAIN_STUCK_TIME)
            LINE_PUTF(writer, STYLE_PLAIN, ", the main one not for %s",
                      paint_age(writer->canvas, table->time - since, since <= table->first));
    } else if (status->kind == JOB_BUSY) {
        LINE_PUTF(writer, STYLE_ALERT, "Busy in one place for %s", age);
        LINE_PUTF(writer, STYLE_PLAIN, ": %zu thread%s", status->running, plural(status->running));
    } else if (status->kind == JOB_STILL) {
        LINE_PUTF(writer, STYLE_PROBLEM, "Still for %s", age);
        if (status->woke)
            LINE_PUTF(writer, STYLE_PLAIN, ": %zu thread%s woke, none moved", status->woke,
                      plural(status->woke));
        else
            line_writer_put(writer, STYLE_PLAIN, ": no thread runs");
    } else {
        line_writer_put(writer, STYLE_PLAIN, "Watching…");
    }
    paint_sampling_cost(writer, ui);
}

static void paint_findings(struct canvas *canvas, const struct ui_state *ui)
{
    const finding_list *findings = &ui->snapshot->thread_table.findings;
    const char *line = ui->snapshot->thread_table.blocker ?: "";
    if (findings->count)
        line = arena_printf(&canvas->arena, "%s\nTry: %s", findings->items->text,
                            findings->items->advice ?: "");
    for (int i = 0; i < ui->banner.height; i++) {
        struct line_writer writer = line_writer_at(canvas, &ui->banner, i);
        int length = (int)strcspn(line, "\n");
        if (!i && findings->count > 1)
            line_writer_put_right(&writer, STYLE_BANNER,
                                  LINE_TEXT(&writer, " and %zu more: d ", findings->count - 1));
        if (i) {
            LINE_PUTF(&writer, STYLE_PLAIN, " %.*s", length, line);
        } else if (!findings->count) {
            LINE_PUTF(&writer, STYLE_ALERT, " %.*s", length, line);
        } else {
            LINE_PUTF(&writer, STYLE_BANNER, " %s%s: %.*s", finding_title(findings->items->kind),
                      findings->items->inferred ? " (inferred)" : "", length, line);
            line_writer_fill(&writer, STYLE_BANNER, " ");
        }
        line += length;
        if (*line)
            line++;
    }
}

void paint_header(struct canvas *canvas, const struct ui_state *ui)
{
    int last = ui->header.height - 1;
    const struct thread_table *table = NULL;
    if (ui->snapshot && ui->snapshot->thread_table.threads.count)
        table = &ui->snapshot->thread_table;
    struct line_writer first = line_writer_at(canvas, &ui->header, 0);
    struct line_writer second = line_writer_at(canvas, &ui->header, 1);
    struct line_writer status_line = line_writer_at(canvas, &ui->header, last);
    bool frozen = ui->finished || ui->stale;
    if (ui->ending && !frozen && last > 0)
        line_writer_put_right(&first, STYLE_BANNER, LINE_TEXT(&first, " %s ", ui->ending));
    if (table && last > 0) {
        paint_identity(&first, table);
        paint_usage(&second, table);
    }
    if (ui->snapshot && ui->banner.height)
        paint_findings(canvas, ui);
    if (frozen) {
        const char *reason = "No thread can be read";
        if (ui->finished)
            reason = ui->ending ?: "The job has ended";
        LINE_PUTF(&status_line, STYLE_BANNER, " %s. %s the last picture.", reason,
                  ui->paused ? "Space shows" : "This is");
        line_writer_fill(&status_line, STYLE_BANNER, " ");
    } else if (table) {
        paint_status(&status_line, ui);
    } else {
        line_writer_put(&status_line, STYLE_PLAIN, "Reading the job…");
    }
}
