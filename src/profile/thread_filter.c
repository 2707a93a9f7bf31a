/* Which threads a profile counts. */
#include <fnmatch.h>
#include <string.h>

#include "lwpstack/profile.h"

bool selection_has(const struct selection *selection, pid_t pid, pid_t tid, const char *name)
{
    bool has_process = !selection->pids.count, has_thread = !selection->threads.count;
    char number[16];
    snprintf(number, sizeof(number), "%d", tid);
    FOR_EACH (wanted, &selection->pids)
        has_process |= *wanted == pid;
    FOR_EACH (pattern, &selection->threads)
        has_thread |= strcmp(*pattern, number) == 0 || strcmp(*pattern, name) == 0 ||
                      fnmatch(*pattern, name, 0) == 0;
    return has_process && has_thread;
}
