/* --match: selects processes by their command line. */
#include <regex.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

struct match_search {
    regex_t pattern;
    struct arena arena;
    proc_info_list processes;
    id_list ancestors;
    size_t next; /* the index in `processes` of the next one to try */
    target_pid_list *targets;
    struct arena *targets_arena;
};

static void list_ancestors(struct match_search *search)
{
    struct proc_info process = {.ppid = getpid()};
    while (process.ppid && !id_list_has(&search->ancestors, process.ppid)) {
        *LIST_PUSH(&search->arena, &search->ancestors) = process.ppid;
        if (!proc_read_info(process.ppid, &process))
            break;
    }
}

static bool matches(const struct match_search *search, pid_t pid)
{
    SCOPED_ARENA(scratch);
    text_list words = proc_cmdline(pid, &scratch);
    const char *line = text_join(&scratch, &words);
    /* Skip other lwpstack processes, and the shells that run them. A launcher may start several on
     * this host, each in a shell whose command line contains the pattern. */
    const char *own_name = strstr(line, "lwpstack");
    if (!words.count || strcmp(text_basename(words.items[0]), "lwpstack") == 0 ||
        (own_name && strstr(own_name, " --match")))
        return false;
    return regexec(&search->pattern, line, 0, NULL, 0) == 0;
}

static struct error *match_remaining(struct tracer *tracer, void *context)
{
    struct match_search *search = context;
    for (; search->next < search->processes.count; search->next++) {
        pid_t pid = search->processes.items[search->next].pid;
        tracer_set_timeout(tracer, TRACER_EXTRA_TIME);
        if (!id_list_has(&search->ancestors, pid) && matches(search, pid))
            *LIST_PUSH(search->targets_arena, search->targets) =
                (struct target_pid){.pid = pid, .found = true};
    }
    return NULL;
}

struct error *match_processes(const char *pattern, target_pid_list *targets, struct arena *arena)
{
    struct match_search search = {.targets = targets, .targets_arena = arena};
    int regex_error = regcomp(&search.pattern, pattern, REG_EXTENDED | REG_NOSUB);
    if (regex_error) {
        char reason[128];
        regerror(regex_error, &search.pattern, reason, sizeof(reason));
        return error_new(ERROR_USAGE, "bad --match '%s': %s", pattern, reason);
    }
    size_t before = targets->count;
    struct error *error = NULL;
    search.processes = proc_read_all(&search.arena);
    list_ancestors(&search);
    /* Reading a command line blocks if that process's memory does not respond, so the reads run in
     * a tracer. After a timeout, that process is skipped and a new tracer takes the rest. */
    for (; search.next < search.processes.count && !error; search.next++) {
        error = tracer_run(search.processes.items[search.next].pid, TRACER_EXTRA_TIME,
                           match_remaining, &search);
        if (error && error->kind == ERROR_TIMEOUT) {
            error_free(error);
            error = NULL;
        }
    }
    if (!error && targets->count == before)
        error = error_set_remedy(error_new(ERROR_NO_PROCESS, "no process on %s matches '%s'",
                                           proc_hostname(&search.arena), pattern),
                                 "The pattern is a regular expression, matched against the whole "
                                 "command line as with `pgrep -f`.");
    regfree(&search.pattern);
    arena_clear(&search.arena);
    return error;
}
