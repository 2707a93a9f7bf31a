/* Which threads a profile counts. */
#include <fnmatch.h>
#include <string.h>

#include "lwpstack/profile.h"

bool thread_filter_matches(const struct thread_filter *filter, pid_t pid, pid_t tid,
                           const char *name)
{
    bool has_process = !filter->pids.count, has_thread = !filter->threads.count;
    char number[16];
    snprintf(number, sizeof(number), "%d", tid);
    FOR_EACH (wanted, &filter->pids)
        has_process |= *wanted == pid;
    FOR_EACH (pattern, &filter->threads)
        has_thread |= strcmp(*pattern, number) == 0 || strcmp(*pattern, name) == 0 ||
                      fnmatch(*pattern, name, 0) == 0;
    return has_process && has_thread;
}
