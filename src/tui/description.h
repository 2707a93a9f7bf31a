/* Descriptions of the usual terminals, for a machine that has none. */
#ifndef LWPSTACK_TUI_DESCRIPTION_H
#define LWPSTACK_TUI_DESCRIPTION_H

/* From the first to the second, ncurses takes the built-in one if the machine has none for TERM.
 * The second is given the result of the first. They change the environment meanwhile. */
char *description_offer(void);
void description_withdraw(char **before);

#endif
