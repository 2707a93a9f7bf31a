/* Takes the terminal over with ncurses and restores it, reads keys, and handles the signals that
 * concern the terminal. Drawing is left to paint.h.
 *
 * The caller provides the struct terminal. From terminal_open to terminal_close, that struct owns
 * its streams, the ncurses screen and the signalfd, and the calling thread's signal mask is
 * changed. */
#ifndef LWPSTACK_TUI_TERMINAL_H
#define LWPSTACK_TUI_TERMINAL_H

#include <curses.h>
#include <signal.h>

#include "page_helpers.h"

struct terminal {
    FILE *in, *out;
    SCREEN *screen;
    WINDOW *keyboard;    /* a pad that serves only to read keys */
    sigset_t saved_mask; /* the signal mask before terminal_open */
    int signal_fd;       /* a signalfd for the signals that terminal_open blocked */
    int fatal_signal;    /* a received signal that should end the process, or 0 */
    bool needs_reinit;   /* the shell may have had the terminal, and changed its modes */
};

/* Starts ncurses, and redirects to `signal_fd` the signals that would end or suspend the process.
 * Signals that are already blocked are left to the caller. */
struct error *terminal_open(struct terminal *terminal);
/* Restores the terminal and the signal mask. It waits only briefly for a terminal that has stopped
 * reading. */
void terminal_close(struct terminal *terminal);
/* Handles the pending signals: adapts to a resize, suspends the process for Ctrl-Z, or sets
 * `fatal_signal`. Returns true if any signal was pending. */
bool terminal_handle_signals(struct terminal *terminal);
/* Returns false if lwpstack is in the background, where drawing or reading keys would stop its
 * whole process group with SIGTTOU or SIGTTIN. */
bool terminal_in_foreground(void);
/* Sends what was drawn to the terminal, and first sets the terminal up again if `needs_reinit`. */
void terminal_refresh(struct terminal *terminal);
/* Reads one key or mouse event. Returns false if none is waiting. */
bool terminal_read_key(struct terminal *terminal, struct key_press *press);

#endif
