/* Sets up and restores the terminal, handles signals, and translates ncurses's input into the codes
 * of page_helpers.h. See terminal.h. */
#include "terminal.h"

#include <curses.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <termios.h>
#include <unistd.h>

#include "crash_guard.h"
#include "lwpstack/base_ancestor.h"
#include "lwpstack/tui.h"
#include "terminfo_fallback.h"

/* term.h comes last, because it defines common words such as `lines` as macros. */
#include <term.h>

#define ESCAPE_DELAY_MS 25
#define WRITE_TIMEOUT_MS 100

/* What it takes to restore the terminal without ncurses, for which the heap is needed. */
static struct {
    _Atomic bool needed;
    struct termios modes;
    char escapes[256];
} saved;

static struct error *error_no_terminal(const char *why)
{
    return error_set_remedy(
        error_new(ERROR_USAGE, "top needs a terminal: %s", why),
        "Use `lwpstack dump` for a single dump, or `lwpstack record` to sample to a "
        "file.");
}

/* Opens the terminal for reading keys. Standard input may be redirected for the launched command,
 * in which case /dev/tty is used. */
static int open_keyboard(void)
{
    return isatty(STDIN_FILENO) ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                : open("/dev/tty", O_RDONLY | O_CLOEXEC);
}

/* Returns a terminfo string capability, or NULL if the terminal lacks it. */
static const char *capability(const char *name)
{
    const char *value = tigetstr(name);
    return (intptr_t)value == -1 ? NULL : value;
}

struct error *tui_check_terminal(void)
{
    SCOPED_ARENA(arena);
    if (!isatty(STDOUT_FILENO))
        return error_no_terminal("standard output is not one");
    int keyboard CLEANUP(fd_close) = open_keyboard();
    if (keyboard < 0)
        return error_no_terminal("there is none to read keys from");
    const char *name = getenv("TERM");
    if (!name || !*name)
        return error_no_terminal("TERM is not set; TERM=xterm suits most");
    char *saved_terminfo CLEANUP(terminfo_fallback_disable);
    terminfo_fallback_enable(&saved_terminfo);
    int found;
    if (setupterm(name, STDOUT_FILENO, &found) == ERR)
        return error_no_terminal(arena_printf(
            &arena, "this machine does not know TERM=%s; TERM=xterm suits most", name));
    bool can_move = capability("cup");
    del_curterm(cur_term);
    if (!can_move)
        return error_no_terminal(arena_printf(&arena, "TERM=%s cannot move its cursor", name));
    return NULL;
}

static void do_nothing(int signal)
{
    (void)signal;
}

/* Redirects to a signalfd the signals that would end or suspend the process without restoring the
 * terminal, and the two that call for a redraw, SIGWINCH and SIGCONT. */
static void block_signals(struct terminal *terminal)
{
    static const int left_alone[] = {SIGTTIN, SIGTTOU, SIGCHLD, SIGURG, SIGALRM};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(left_alone); i++)
        sigdelset(&blocked, left_alone[i]);
    pthread_sigmask(SIG_BLOCK, NULL, &terminal->saved_mask);
    for (int signal = 1; signal < NSIG; signal++) {
        struct sigaction action;
        if (sigaction(signal, NULL, &action) != 0 || action.sa_handler == SIG_IGN ||
            sigismember(&terminal->saved_mask, signal))
            sigdelset(&blocked, signal);
    }
    sigaddset(&blocked, SIGWINCH);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    terminal->signal_fd = signalfd(-1, &blocked, SFD_CLOEXEC | SFD_NONBLOCK);
    crash_guard_install();
    crash_guard_cover_thread();
    set_out_of_memory_hook(tui_restore_terminal);
    /* Unless SIGTSTP has a handler, ncurses ignores that signal while it draws, which would lose a
     * Ctrl-Z. */
    if (sigismember(&blocked, SIGTSTP))
        signal(SIGTSTP, do_nothing);
}

static void release_files_and_signals(struct terminal *terminal)
{
    if (terminal->in)
        fclose(terminal->in);
    if (terminal->out)
        fclose(terminal->out);
    fd_close(&terminal->signal_fd);
    crash_guard_remove();
    static const int handled[] = {SIGTSTP, SIGINT, SIGTERM, SIGWINCH};
    for (size_t i = 0; i < COUNT_OF(handled); i++) {
        struct sigaction action;
        if (sigaction(handled[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            signal(handled[i], SIG_DFL);
    }
    pthread_sigmask(SIG_SETMASK, &terminal->saved_mask, NULL);
}

static void update_size(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
        resize_term(size.ws_row, size.ws_col);
    clearok(curscr, true);
}

struct error *terminal_open(struct terminal *terminal)
{
    *terminal = (struct terminal){0};
    char *saved_terminfo CLEANUP(terminfo_fallback_disable);
    terminfo_fallback_enable(&saved_terminfo);
    block_signals(terminal);
    terminal->in = fdopen(open_keyboard(), "r");
    terminal->out = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "w");
    if (terminal->signal_fd >= 0 && terminal->in && terminal->out &&
        tcgetattr(STDOUT_FILENO, &saved.modes) == 0)
        terminal->screen = newterm(NULL, terminal->out, terminal->in);
    if (!terminal->screen) {
        struct error *error = error_from_errno("cannot use the terminal");
        release_files_and_signals(terminal);
        return error;
    }
    cbreak();
    noecho();
    nonl();
    /* ncurses refreshes a window before reading a key from it, and that write could block. It never
     * refreshes a pad in this way. */
    terminal->keyboard = newpad(1, 1);
    keypad(terminal->keyboard, true);
    nodelay(terminal->keyboard, true);
    leaveok(stdscr, true);
    typeahead(-1);
    curs_set(0);
    set_escdelay(ESCAPE_DELAY_MS);
    mousemask(BUTTON1_PRESSED | BUTTON4_PRESSED | BUTTON5_PRESSED, NULL);
    mouseinterval(0);
    update_size();
    snprintf(saved.escapes, sizeof(saved.escapes), "%s%s%s%s%s", capability("sgr0") ?: "",
             has_mouse() ? "\033[?1000l\033[?1006l" : "", capability("rmkx") ?: "",
             capability("cnorm") ?: "", capability("rmcup") ?: "");
    saved.needed = true;
    return NULL;
}

static bool write_escapes(void)
{
    return write(STDOUT_FILENO, saved.escapes, strlen(saved.escapes)) >= 0;
}

void tui_restore_terminal(void)
{
    if (!saved.needed || !terminal_in_foreground())
        return;
    saved.needed = false;
    tcsetattr(STDOUT_FILENO, TCSANOW, &saved.modes);
    if (poll(&(struct pollfd){STDOUT_FILENO, POLLOUT, 0}, 1, 0) > 0) {
        write_escapes();
        return;
    }
    /* A detached child writes the escape sequences whenever the terminal reads again. The C
     * library's fork would take the heap's locks. */
    if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0) {
        setsid();
        _exit(!write_escapes());
    }
}

bool terminal_in_foreground(void)
{
    pid_t group = tcgetpgrp(STDOUT_FILENO);
    return group <= 0 || group == getpgrp();
}

/* Leaves curses mode, if lwpstack is in it and in the foreground. Returns false if that cannot be
 * done, because the terminal is not reading or is gone. */
static bool restore_screen(struct terminal *terminal)
{
    struct pollfd out = {fileno(terminal->out), POLLOUT, 0};
    if (isendwin() || !terminal_in_foreground())
        return true;
    if (!isatty(out.fd) || poll(&out, 1, WRITE_TIMEOUT_MS) == 0)
        return false;
    endwin();
    return true;
}

void terminal_close(struct terminal *terminal)
{
    if (!restore_screen(terminal))
        tui_restore_terminal();
    saved.needed = false;
    delscreen(terminal->screen);
    release_files_and_signals(terminal);
}

static void suspend(struct terminal *terminal)
{
    if (!restore_screen(terminal))
        tcsetattr(STDOUT_FILENO, TCSANOW, &saved.modes);
    terminal->needs_reinit = true;
    ancestor_pause();
    signal_raise_default(SIGTSTP);
    ancestor_resume();
    signal(SIGTSTP, do_nothing);
}

bool terminal_handle_signals(struct terminal *terminal)
{
    bool any = false;
    for (struct signalfd_siginfo info; read(terminal->signal_fd, &info, sizeof(info)) > 0;) {
        any = true;
        if (info.ssi_signo == SIGTSTP) {
            suspend(terminal);
        } else if (info.ssi_signo == SIGCONT) {
            terminal->needs_reinit = true;
        } else if (info.ssi_signo != SIGWINCH) {
            terminal->fatal_signal = (int)info.ssi_signo;
        }
        update_size();
    }
    return any;
}

void terminal_refresh(struct terminal *terminal)
{
    /* A refresh that follows endwin sets the terminal up again, except for keypad mode. */
    if (terminal->needs_reinit && !isendwin())
        endwin();
    refresh();
    if (terminal->needs_reinit)
        keypad(terminal->keyboard, true);
    terminal->needs_reinit = false;
}

static int translate_mouse(struct key_press *press)
{
    MEVENT event;
    if (getmouse(&event) != OK)
        return 0;
    press->x = event.x;
    press->y = event.y;
    if (event.bstate & BUTTON1_PRESSED)
        return PRESS_CLICK;
    if (event.bstate & BUTTON4_PRESSED)
        return PRESS_WHEEL_UP;
    if (event.bstate & BUTTON5_PRESSED)
        return PRESS_WHEEL_DOWN;
    return 0;
}

static int translate_key(wint_t key, bool special)
{
    static const struct {
        wint_t key;
        bool special;
        int code;
    } keys[] = {
        {KEY_UP, true, PRESS_UP},         {KEY_DOWN, true, PRESS_DOWN},
        {KEY_LEFT, true, PRESS_LEFT},     {KEY_RIGHT, true, PRESS_RIGHT},
        {KEY_PPAGE, true, PRESS_PAGE_UP}, {KEY_NPAGE, true, PRESS_PAGE_DOWN},
        {KEY_HOME, true, PRESS_HOME},     {KEY_END, true, PRESS_END},
        {KEY_ENTER, true, PRESS_ENTER},   {KEY_BACKSPACE, true, PRESS_BACKSPACE},
        {KEY_BTAB, true, PRESS_BACK_TAB}, {'\r', false, PRESS_ENTER},
        {'\n', false, PRESS_ENTER},       {'\t', false, PRESS_TAB},
        {'\033', false, PRESS_ESCAPE},    {'\b', false, PRESS_BACKSPACE},
        {'\177', false, PRESS_BACKSPACE},
    };
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (keys[i].key == key && keys[i].special == special)
            return keys[i].code;
    }
    return special || key >= PRESS_UP ? 0 : (int)key;
}

/* Reads what follows an ESC byte, and returns its key code, or 0 for an unknown sequence. A
 * terminal can send sequences that its terminfo entry lacks, and such a sequence must not count as
 * several keys. */
static int read_escape_sequence(WINDOW *keyboard)
{
    wint_t key, first = 0;
    int kind = wget_wch(keyboard, &key);
    if (kind == ERR)
        return PRESS_ESCAPE;
    if (kind == KEY_CODE_YES || (key != '[' && key != 'O')) {
        if (kind == KEY_CODE_YES)
            ungetch((int)key);
        else
            unget_wch((wchar_t)key);
        return PRESS_ESCAPE;
    }
    while (wget_wch(keyboard, &key) == OK && key < '@')
        first = first ?: key;
    static const char finals[] = "ABDCHF14";
    static const int codes[] = {PRESS_UP,   PRESS_DOWN, PRESS_LEFT, PRESS_RIGHT,
                                PRESS_HOME, PRESS_END,  PRESS_HOME, PRESS_END};
    wint_t final = key == '~' ? first : key;
    const char *found = final && final < '~' ? strchr(finals, (int) final) : NULL;
    return found ? codes[found - finals] : 0;
}

bool terminal_read_key(struct terminal *terminal, struct key_press *press)
{
    *press = (struct key_press){0};
    while (!press->code) {
        wint_t key;
        int kind = wget_wch(terminal->keyboard, &key);
        if (kind == ERR)
            break;
        bool special = kind == KEY_CODE_YES;
        press->code =
            special && key == KEY_MOUSE ? translate_mouse(press) : translate_key(key, special);
        if (press->code == PRESS_ESCAPE)
            press->code = read_escape_sequence(terminal->keyboard);
    }
    return press->code;
}
