/* Provides built-in terminfo entries for common terminals, for a machine that has no terminfo
 * database. An entry that the machine has is always preferred.
 *
 * The caller keeps `*saved_terminfo` between the two calls, and the second call frees it. */
#ifndef LWPSTACK_TUI_TERMINFO_FALLBACK_H
#define LWPSTACK_TUI_TERMINFO_FALLBACK_H

/* Between these two calls, ncurses uses the built-in entry for TERM if the machine has none. The
 * first call may set TERMINFO in the environment, and the second restores that variable. */
void terminfo_fallback_enable(char **saved_terminfo);
void terminfo_fallback_disable(char **saved_terminfo);

#endif
