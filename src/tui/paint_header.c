/* The lines about the whole job. */
#include <string.h>

#include "paint.h"

#define KIB 1024.0
/* Shares of the time. */
#define NEARLY_IDLE 0.02
#define COSTLY 0.1
#define LONG_STAY (5 * SECOND)

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

static void paint_identity(struct pen *pen, const struct thread_table *thread_table)
{
    const struct process *first = &thread_table->programs.items[0]->process;
    const char *version = NULL;
    FOR_EACH (program, &thread_table->programs)
        version = version ?: (*program)->process.python_version;
    size_t others = thread_table->programs.count - 1;
    const char *facts = PEN_TEXT(pen, "  PID %d%s%s%s", first->pid,
                                 others ? PEN_TEXT(pen, " and %zu more", others) : "",
                                 version ? "  CPython " : "", version ?: "");
    const char *command = process_command(first, &pen->canvas->arena);
    int room = pen_room(pen) - pen_measure(facts);
    struct pen part = pen_split(pen, (int)min_i64(pen_measure(command), room > 20 ? room : 20));
    pen_put(&part, INK_BOLD, command);
    pen_put(pen, INK_DIM, facts);
}

static void paint_figure(struct pen *pen, const char *name, const char *value)
{
    PEN_PUTF(pen, INK_DIM, "%s ", name);
    PEN_PUTF(pen, INK_BOLD, "%s  ", value);
}

static const char *percentage(struct pen *pen, double share)
{
    return share < 0 ? "-" : PEN_TEXT(pen, "%.0f%%", share * 100);
}

static void paint_states(struct pen *pen, const struct thread_table *thread_table)
{
    enum {
        RUNNING,
        BLOCKED,
        STOPPED,
        SLEEPING,
    };
    static const struct {
        const char *word;
        enum ink ink;
    } kinds[] = {[RUNNING] = {"running", INK_GOOD},
                 [BLOCKED] = {"in D", INK_PROBLEM},
                 [STOPPED] = {"stopped", INK_ALERT},
                 [SLEEPING] = {"asleep", INK_PLAIN}};
    size_t counts[COUNT_OF(kinds)] = {0};
    FOR_EACH (thread, &thread_table->threads) {
        char state = thread->track.sample.state;
        counts[state == 'R'                   ? RUNNING
               : state == 'D'                 ? BLOCKED
               : state == 'T' || state == 't' ? STOPPED
                                              : SLEEPING]++;
    }
    pen_put(pen, INK_DIM, "Threads ");
    PEN_PUTF(pen, INK_BOLD, "%zu", thread_table->threads.count);
    const char *separator = ": ";
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        if (!counts[kind])
            continue;
        pen_put(pen, INK_PLAIN, separator);
        PEN_PUTF(pen, kinds[kind].ink, "%zu %s", counts[kind], kinds[kind].word);
        separator = ", ";
    }
}

static void paint_usage(struct pen *pen, const struct thread_table *thread_table)
{
    double mib = (double)thread_table->resident / KIB / KIB;
    bool python = false;
    FOR_EACH (program, &thread_table->programs)
        python |= (*program)->process.python_version && !(*program)->process.python_unread;
    paint_figure(pen, "CPU", percentage(pen, thread_table->cpu));
    /* Pages that processes share count once for each. */
    paint_figure(pen, thread_table->programs.count > 1 ? "RSS sum" : "Memory",
                 mib < KIB ? PEN_TEXT(pen, "%.0f MiB", mib) : PEN_TEXT(pen, "%.1f GiB", mib / KIB));
    if (python)
        paint_figure(pen, "GIL", percentage(pen, thread_table->gil));
    paint_states(pen, thread_table);
}

static void paint_cost(struct pen *pen, const struct board *board)
{
    const struct thread_table *thread_table = &board->picture->thread_table;
    double asked = (double)SECOND / (double)thread_table->header.interval;
    const char *rate =
        asked < 1                ? PEN_TEXT(pen, "every %s, last %s ago",
                                            paint_age(pen->canvas, thread_table->header.interval, false),
                                            paint_age(pen->canvas, thread_table->now - thread_table->time, false))
        : thread_table->rate < 0 ? "- Hz"
                                 : PEN_TEXT(pen, "%.0f Hz", thread_table->rate);
    if (thread_table->paused >= 0 && asked >= 1)
        rate = PEN_TEXT(pen, "%s, pauses it %.1f%%", rate, thread_table->paused * 100);
    const char *text = PEN_TEXT(pen, " Sampling %s", rate);
    text = pen_measure(text) <= pen_room(pen) ? text : PEN_TEXT(pen, " %s", rate);
    if (pen_measure(text) <= pen_room(pen))
        pen_put_right(pen, thread_table->paused < COSTLY ? INK_DIM : INK_PROBLEM, text);
}

static void paint_pulse(struct pen *pen, const struct board *board)
{
    const struct thread_table *thread_table = &board->picture->thread_table;
    const struct pulse *pulse = &board->pulse;
    const char *age = paint_age(pen->canvas, thread_table->time - pulse->since,
                                pulse->since <= thread_table->first);
    if (pulse->kind == PULSE_WORKING) {
        bool idle = thread_table->cpu >= 0 && thread_table->cpu < NEARLY_IDLE;
        int64_t since = telling_since(thread_table->threads.items, &(struct view){0});
        pen_put(pen, idle ? INK_ALERT : INK_GOOD, idle ? "Nearly idle" : "Working");
        PEN_PUTF(pen, INK_PLAIN, ": %zu thread%s on the move", pulse->moved, plural(pulse->moved));
        /* A heartbeat must not hide that all else is stuck. */
        if (idle && thread_table->time - since >= LONG_STAY)
            PEN_PUTF(
                pen, INK_PLAIN, ", the main one not for %s",
                paint_age(pen->canvas, thread_table->time - since, since <= thread_table->first));
    } else if (pulse->kind == PULSE_BUSY) {
        PEN_PUTF(pen, INK_ALERT, "Busy in one place for %s", age);
        PEN_PUTF(pen, INK_PLAIN, ": %zu thread%s", pulse->running, plural(pulse->running));
    } else if (pulse->kind == PULSE_STILL) {
        PEN_PUTF(pen, INK_PROBLEM, "Still for %s", age);
        if (pulse->woke)
            PEN_PUTF(pen, INK_PLAIN, ": %zu thread%s woke, none moved", pulse->woke,
                     plural(pulse->woke));
        else
            pen_put(pen, INK_PLAIN, ": no thread runs");
    } else {
        pen_put(pen, INK_PLAIN, "Watching…");
    }
    paint_cost(pen, board);
}

static void paint_findings(struct canvas *canvas, const struct board *board)
{
    const finding_list *findings = &board->picture->thread_table.findings;
    const char *line = findings->count ? findings->items->text : "";
    for (int i = 0; findings->count && i < board->banner.height; i++) {
        struct pen pen = pen_at(canvas, &board->banner, i);
        int length = (int)strcspn(line, "\n");
        if (!i && findings->count > 1)
            pen_put_right(&pen, INK_BANNER,
                          PEN_TEXT(&pen, " and %zu more: d ", findings->count - 1));
        if (i) {
            PEN_PUTF(&pen, INK_PLAIN, " %.*s", length, line);
        } else {
            PEN_PUTF(&pen, INK_BANNER, " %s%s: %.*s", finding_title(findings->items->kind),
                     findings->items->inferred ? " (inferred)" : "", length, line);
            pen_fill(&pen, INK_BANNER, " ");
        }
        line += length + (line[length] != '\0');
    }
}

void paint_header(struct canvas *canvas, const struct board *board)
{
    int last = board->header.height - 1;
    const struct thread_table *thread_table =
        board->picture && board->picture->thread_table.threads.count ? &board->picture->thread_table
                                                                     : NULL;
    struct pen first = pen_at(canvas, &board->header, 0),
               second = pen_at(canvas, &board->header, 1),
               verdict = pen_at(canvas, &board->header, last);
    bool frozen = board->over || board->stale;
    if (board->ending && !frozen && last > 0)
        pen_put_right(&first, INK_BANNER, PEN_TEXT(&first, " %s ", board->ending));
    if (thread_table && last > 0) {
        paint_identity(&first, thread_table);
        paint_usage(&second, thread_table);
    }
    if (board->picture && board->banner.height)
        paint_findings(canvas, board);
    if (frozen) {
        PEN_PUTF(&verdict, INK_BANNER, " %s. %s the last picture.",
                 board->over ? board->ending ?: "The job has ended" : "No thread can be read",
                 board->paused ? "Space shows" : "This is");
        pen_fill(&verdict, INK_BANNER, " ");
    } else if (thread_table) {
        paint_pulse(&verdict, board);
    } else {
        pen_put(&verdict, INK_PLAIN, "Reading the job…");
    }
}
