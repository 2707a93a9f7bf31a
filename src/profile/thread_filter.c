/* Matches a thread against the PIDs, TIDs and name patterns that the user selected. */
#include <fnmatch.h>
#include <string.h>

#include "lwpstack/profile.h"

bool thread_filter_matches(const struct thread_filter *filter, pid_t pid, pid_t tid,
                           const char *name)
{
    bool process_matches = !filter->pids.count, thread_matches = !filter->threads.count;
    char tid_text[16];
    snprintf(tid_text, sizeof(tid_text), "%d", tid);
    FOR_EACH (listed_pid, &filter->pids)
        process_matches |= *listed_pid == pid;
    FOR_EACH (pattern, &filter->threads)
        thread_matches |= strcmp(*pattern, tid_text) == 0 || strcmp(*pattern, name) == 0 ||
                          fnmatch(*pattern, name, 0) == 0;
    return process_matches && thread_matches;
}
