/* Writes the comparisons of a profile as text: with a baseline, and between ranks or processes. */
#include <string.h>

#include "profile_printer.h"

#define CHANGE_ROWS 15
#define PEER_ROWS 32
#define MAX_OUTLIERS 4
#define DIFFERENCE_ROWS 5
#define MAX_NAME_COLUMNS 48
#define MIN_RATE 0.005
/* The lengths of two whole runs differ if by over one part in this many. */
#define LENGTH_PART 5

static void put_change(FILE *out, const struct change *change)
{
    fprintf(out, "  %+7.3f  ±%5.3f  %7.3f  %7.3f  ", change->after - change->before, change->noise,
            change->before, change->after);
}

static void put_line_changes(struct profile_printer *printer, const change_list *changes,
                             size_t limit)
{
    size_t count = min_u64(changes->count, limit), width = 0;
    for (size_t i = 0; i < count; i++) {
        size_t length = strlen(profile_printer_line_name(printer, changes->items[i].frame));
        width = length <= MAX_NAME_COLUMNS ? max_u64(width, length) : width;
    }
    for (size_t i = 0; i < count; i++) {
        put_change(printer->out, &changes->items[i]);
        profile_printer_put_line(printer, changes->items[i].frame, width);
    }
}

static void put_function_changes(struct profile_printer *printer,
                                 const struct comparison *comparison)
{
    for (size_t i = 0; i < min_u64(comparison->function_changes.count, CHANGE_ROWS); i++) {
        const struct function_change *change = &comparison->function_changes.items[i];
        if (!i)
            profile_printer_heading(printer, "Functions that changed, with what they call",
                                    "   change   noise   before    after      own\n");
        put_change(printer->out, &change->total);
        if (change_is_real(&change->own))
            fprintf(printer->out, "%+7.3f  ", change->own.after - change->own.before);
        else
            fprintf(printer->out, "%7s  ", "-");
        profile_printer_put_function(printer, change->total.frame, false);
    }
}

text_list comparison_caveats(const struct profile *before, const struct profile *after,
                             struct arena *arena)
{
    text_list caveats = {0};
    int64_t old = before->end - before->start, recent = after->end - after->start;
    if (before->ends_with_exit && after->ends_with_exit &&
        max_i64(old, recent) - min_i64(old, recent) > max_i64(old, recent) / LENGTH_PART)
        *LIST_PUSH(arena, &caveats) = arena_printf(
            arena, "The job ended after %s before, and after %s now. Rates do not show that.",
            clock_format_duration(arena, old), clock_format_duration(arena, recent));
    const char *queued[] = {label_queued_time(before, arena), label_queued_time(after, arena)};
    for (size_t i = 0; i < COUNT_OF(queued); i++) {
        if (queued[i])
            *LIST_PUSH(arena, &caveats) = arena_printf(
                arena, "The load %s may cause changes, as %s.", i ? "after" : "before", queued[i]);
    }
    return caveats;
}

void summary_put_changes(struct profile_printer *printer)
{
    const struct profile *before = printer->options.baseline, *after = printer->profile;
    struct arena *arena = &printer->arena;
    struct comparison comparison CLEANUP(comparison_clear) =
        comparison_build(before, after, &printer->options.view);
    fprintf(printer->out, "Changes in %s time, in seconds for each second of the run\n",
            label_mode(after->options.mode));
    fprintf(printer->out, "  before  %s, %s\n", label_profile(before, arena),
            profile_period_text(before, arena));
    fprintf(printer->out, "  after   %s, %s\n", label_profile(after, arena),
            profile_period_text(after, arena));
    text_list caveats = comparison_caveats(before, after, arena);
    FOR_EACH (caveat, &caveats)
        fprintf(printer->out, "  %s\n", *caveat);
    if (comparison.line_changes.count) {
        profile_printer_heading(printer, "Lines that changed, with what they call",
                                "   change   noise   before    after\n");
        put_line_changes(printer, &comparison.line_changes, CHANGE_ROWS);
    }
    if (comparison.await_changes.count) {
        profile_printer_heading(printer, "Awaits that changed, in suspended tasks on average",
                                "   change   noise   before    after\n");
        put_line_changes(printer, &comparison.await_changes, CHANGE_ROWS);
    }
    profile_printer_put_source_notes(printer);
    put_function_changes(printer, &comparison);
    const struct change *all = &comparison.stacks[0];
    fprintf(printer->out, "\nAll threads%s: %.3f before and %.3f after%s.\n",
            after->hides_idle ? ", without idle time" : "", all->before, all->after,
            change_is_real(all) ? "" : ", which is within the noise");
    if (!comparison.line_changes.count && !comparison.await_changes.count &&
        !comparison.function_changes.count)
        fprintf(printer->out,
                "No rate has changed by more than the sampling noise, which is up to %.3f. "
                "Longer recordings have less.\n",
                comparison.largest_noise);
    else
        fputs("Differences within the sampling noise are left out. If a job never rests, what one "
              "line saves goes to the others.\n",
              printer->out);
}

static void put_peer_table(struct profile_printer *printer, const struct peers *peers,
                           const char *noun)
{
    bool has_column[TIME_KINDS] = {[TIME_PYTHON] = true, [TIME_NATIVE] = true};
    FOR_EACH (peer, &peers->all) {
        for (size_t kind = 0; kind < TIME_KINDS; kind++)
            has_column[kind] |= peer->rates[kind] >= MIN_RATE;
    }
    profile_printer_heading(
        printer, arena_printf(&printer->arena, "Time by %s, in seconds for each second", noun),
        " ");
    for (size_t kind = 0; kind < TIME_KINDS; kind++) {
        if (has_column[kind])
            fprintf(printer->out, "%8s", time_kind_wordings[kind].name);
    }
    putc('\n', printer->out);
    size_t omitted = 0;
    FOR_EACH (peer, &peers->all) {
        if (peer - peers->all.items >= PEER_ROWS && !peer->is_straggler && printer->options.group) {
            omitted++;
            continue;
        }
        putc(' ', printer->out);
        for (size_t kind = 0; kind < TIME_KINDS; kind++) {
            if (has_column[kind])
                fprintf(printer->out, "%8.3f", peer->rates[kind]);
        }
        fputs("  ", printer->out);
        text_print(printer->out, peer->label);
        if (peer->parent)
            fprintf(printer->out, ", a child of %d", peer->parent);
        putc('\n', printer->out);
    }
    if (omitted)
        fprintf(printer->out, "  and %zu more; --no-group lists them all\n", omitted);
}

const char *peer_title(const struct peer *peer, struct arena *arena)
{
    if (!peer->is_straggler)
        return arena_printf(arena, "Where %s differs from its peers", peer->label);
    return arena_printf(arena,
                        "The straggler is %s: it spends %.0f%% of the time in collectives, and its "
                        "peers %.0f%%",
                        peer->label, 100 * peer->collectives.after, 100 * peer->collectives.before);
}

static void put_outlier(struct profile_printer *printer, const struct peer *peer)
{
    profile_printer_heading(printer, peer_title(peer, &printer->arena),
                            "   excess   noise    peers      its\n");
    put_line_changes(printer, &peer->differences, DIFFERENCE_ROWS);
}

void summary_put_peers(struct profile_printer *printer, enum grouping by)
{
    const char *noun = by == BY_RANK ? "rank" : "process";
    struct peers peers CLEANUP(peers_clear) =
        peers_build(printer->profile, by, &printer->options.view);
    for (size_t i = 0; i < min_u64(peers.outliers.count, MAX_OUTLIERS); i++)
        put_outlier(printer, peers.outliers.items[i]);
    profile_printer_put_source_notes(printer);
    if (peers.outliers.count > MAX_OUTLIERS)
        fprintf(printer->out, "\n%zu more differ from their peers too.\n",
                peers.outliers.count - MAX_OUTLIERS);
    if (peers.all.count < 2)
        fprintf(printer->out, "\nThere is only one %s, so it has no peers to differ from.\n", noun);
    else if (!peers.has_siblings)
        fputs("\nNo two processes have one parent, so none has a peer to differ from.\n",
              printer->out);
    else if (!peers.outliers.count)
        fprintf(printer->out, "\nNo %s differs from its peers by more than the sampling noise.\n",
                noun);
    put_peer_table(printer, &peers, noun);
}
