/* Taking the terminal over and giving it back, its keys, and the signals that concern it. */
#ifndef LWPSTACK_TUI_TERMINAL_H
#define LWPSTACK_TUI_TERMINAL_H

#include <curses.h>
#include <signal.h>
#include <termios.h>

#include "keys.h"

struct terminal {
    FILE *in, *out;
    SCREEN *screen;
    WINDOW *keyboard;
    struct termios saved_modes; /* as they were */
    sigset_t saved_mask;        /* as it was */
    int signal_fd;              /* readable when one has come */
    int fatal_signal;
    bool needs_reinit; /* the shell may have had the terminal, and changed its modes */
};

/* Signals that are already blocked are left to the caller. */
struct error *terminal_open(struct terminal *terminal);
/* It does not wait long for a terminal that has stopped reading. */
void terminal_close(struct terminal *terminal);
/* Follows a resize, suspends for Ctrl-Z, or sets `fatal_signal`. True if any signal had come. */
bool terminal_handle_signals(struct terminal *terminal);
/* False in the background, where to draw or to read would stop the whole job. */
bool terminal_in_foreground(void);
/* Puts what was drawn on the screen. */
void terminal_refresh(struct terminal *terminal);
/* False if no key is waiting. */
bool terminal_read_key(struct terminal *terminal, struct key_press *press);

#endif
