/* Descriptions of the usual terminals, for a machine that has none. */
#ifndef LWPSTACK_TUI_TERMINFO_FALLBACK_H
#define LWPSTACK_TUI_TERMINFO_FALLBACK_H

/* From the first to the second, ncurses takes the built-in one if the machine has none for TERM.
 * They change the environment meanwhile. */
void terminfo_fallback_enable(char **saved_terminfo);
void terminfo_fallback_disable(char **saved_terminfo);

#endif
