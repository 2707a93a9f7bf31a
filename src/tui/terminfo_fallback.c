/* Passes a built-in terminfo entry to ncurses through TERMINFO. See terminfo_fallback.h. */
#include "terminfo_fallback.h"

#include <curses.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lwpstack/base.h"

/* term.h comes last, because it defines common words such as `lines` as macros. */
#include <term.h>

static const struct {
    const char *name, *compiled;
} descriptions[] = {
#include "terminals.inc"
    {NULL, NULL},
};

void terminfo_fallback_enable(char **saved_terminfo)
{
    int found;
    *saved_terminfo = NULL;
    if (setupterm(NULL, STDOUT_FILENO, &found) != ERR) {
        del_curterm(cur_term);
        return;
    }
    for (size_t i = 0; descriptions[i].name && !*saved_terminfo; i++) {
        if (!text_equal(descriptions[i].name, getenv("TERM")))
            continue;
        *saved_terminfo = check_allocation(strdup(getenv("TERMINFO") ?: ""));
        setenv("TERMINFO", descriptions[i].compiled, true);
    }
}

void terminfo_fallback_disable(char **saved_terminfo)
{
    if (*saved_terminfo && **saved_terminfo)
        setenv("TERMINFO", *saved_terminfo, true);
    else if (*saved_terminfo)
        unsetenv("TERMINFO");
    free(*saved_terminfo);
}
