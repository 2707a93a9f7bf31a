/* `lwpstack report` for saved JSON dumps: merges them into one snapshot, and diagnoses it again. */
#include <stdlib.h>
#include <string.h>

#include "cli.h"
#include "lwpstack/diagnose.h"

static const char *why_not_a_dump(struct input_file *source, enum file_kind kind)
{
    if (kind == FILE_RECORDING)
        return "it is a recording, and the others are dumps";
    if (kind == FILE_EMPTY)
        return input_file_error_text(source) ?: "it is empty";
    return "it is not a JSON dump";
}

static struct error *read_file(struct options *options, size_t index, bool keep_addresses,
                               struct snapshot *snapshot)
{
    struct input_file *source;
    TRY(report_open_input(options, index, &source));
    enum file_kind kind = input_file_kind(source);
    struct error *error;
    if (kind == FILE_DUMP)
        error = format_read_dumps(source, keep_addresses, snapshot);
    else
        error = error_new(ERROR_UNSUPPORTED, "cannot read %s: %s", options->files.items[index],
                          why_not_a_dump(source, kind));
    input_file_close(source);
    return error;
}

/* Orders processes by rank, host and PID, so that the result does not depend on the files' order.
 */
static int compare_processes(const void *left, const void *right)
{
    const struct process *a = left, *b = right;
    int rank_a = a->has_rank ? a->rank : 0, rank_b = b->has_rank ? b->rank : 0;
    return compare_u64(a->has_rank, b->has_rank) ?: compare_u64((uint64_t)rank_a, (uint64_t)rank_b)
               ?: strverscmp(a->host ?: "", b->host ?: "")
               ?: compare_u64((uint64_t)a->pid, (uint64_t)b->pid);
}

static void warn_of_duplicates(const struct snapshot *snapshot)
{
    SCOPED_ARENA(arena);
    for (size_t i = 1; i < snapshot->processes.count; i++) {
        const struct process *process = &snapshot->processes.items[i];
        if (compare_processes(process - 1, process) != 0)
            continue;
        print_message(arena_printf(
            &arena, "process %d on %s is in more than one dump, and counts once for each",
            process->pid, process->host ?: "?"));
        return;
    }
}

static void select_threads(struct snapshot *snapshot, const struct thread_filter *filter)
{
    size_t processes = 0;
    FOR_EACH (process, &snapshot->processes) {
        size_t threads = 0;
        FOR_EACH (thread, &process->threads) {
            if (thread_filter_matches(filter, process->pid, thread->tid, thread->name ?: ""))
                process->threads.items[threads++] = *thread;
        }
        process->threads.count = threads;
        if (threads)
            snapshot->processes.items[processes++] = *process;
    }
    snapshot->processes.count = processes;
}

static void drop_source(struct snapshot *snapshot)
{
    FOR_EACH (process, &snapshot->processes) {
        for (size_t i = 0; i < process_member_count(process); i++) {
            FOR_EACH (frame, &process_member(process, i)->frames)
                frame->source = NULL;
        }
    }
    FOR_EACH (process, &snapshot->neighbours) {
        FOR_EACH (thread, &process->threads) {
            FOR_EACH (frame, &thread->frames)
                frame->source = NULL;
        }
    }
}

int report_dumps(struct options *options, const struct format *format, struct output *output)
{
    struct snapshot snapshot = {0};
    int status = 0;
    /* The formats for people need no addresses, and without them processes can share their stacks
     * in memory.
     */
    bool keep_addresses = format->write_snapshot != format_text &&
                          format->write_snapshot != format_tree &&
                          format->write_snapshot != format_html_dump;
    for (size_t i = 0; i < options->files.count; i++) {
        struct error *error = read_file(options, i, keep_addresses, &snapshot);
        if (error)
            status = print_error(error);
    }
    if (snapshot.sources > 1)
        LIST_SORT(&snapshot.processes, compare_processes);
    if (options->display.hides_source)
        drop_source(&snapshot);
    warn_of_duplicates(&snapshot);
    diagnose(&snapshot);
    size_t read_count = snapshot.processes.count;
    select_threads(&snapshot, &options->profile.filter);
    if (read_count && !snapshot.processes.count)
        status = print_error(error_new(ERROR_SYSTEM, "no saved thread matches"));
    else if (!read_count && !status)
        status = print_error(error_new(ERROR_SYSTEM, "the dumps hold no process"));
    print_warnings(&snapshot);
    bool keep = snapshot.processes.count || (!read_count && snapshot.failures.count);
    if (keep)
        output_write_dump(output, options, format, &snapshot);
    snapshot_clear(&snapshot);
    struct error *error = output_close(output, keep);
    return error ? print_error(error) : status;
}
