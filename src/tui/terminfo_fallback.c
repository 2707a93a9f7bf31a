#include "terminfo_fallback.h"

#include <curses.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lwpstack/base.h"

/* Last, as it makes macros of common words. */
#include <term.h>

static const struct {
    const char *name, *compiled;
} descriptions[] = {
#include "terminals.inc"
    {NULL, NULL},
};

void description_offer(char **before)
{
    int found;
    *before = NULL;
    if (setupterm(NULL, STDOUT_FILENO, &found) != ERR) {
        del_curterm(cur_term);
        return;
    }
    for (size_t i = 0; descriptions[i].name && !*before; i++) {
        if (!text_equal(descriptions[i].name, getenv("TERM")))
            continue;
        *before = must_have(strdup(getenv("TERMINFO") ?: ""));
        setenv("TERMINFO", descriptions[i].compiled, true);
    }
}

void description_withdraw(char **before)
{
    if (*before && **before)
        setenv("TERMINFO", *before, true);
    else if (*before)
        unsetenv("TERMINFO");
    free(*before);
}
