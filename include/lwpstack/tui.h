/* The live view: the full-screen ncurses interface of `lwpstack top`. It samples in a thread of its
 * own, so a slow tick never delays a key, and a terminal that stops reading never delays a tick. It
 * prints no messages and writes no files. The caller runs the event loop, saves files when tui_step
 * asks for that, and reports processes that exit.
 *
 * A struct tui lasts from tui_open to tui_close, and owns the terminal for that time. It borrows
 * the sampler, the live profile, and the file and path of the command's output. */
#ifndef LWPSTACK_TUI_H
#define LWPSTACK_TUI_H

#include "lwpstack/format.h"
#include "lwpstack/sampler.h"

struct tui;

struct tui_options {
    struct format_options display;
    enum profile_mode mode;
    int64_t interval;
    int64_t refresh_interval; /* between updates of the screen; 0 for the default */
    bool starts_on_functions; /* and not on the page of threads */
    /* The descriptor of the growing file that has a launched command's output, or -1. */
    int output_fd;
    const char *output_path; /* the path of that file, to show to the user */
};

/* Returns an error unless standard output is a terminal that the view can use and keys can be read.
 * The terminal is not changed. */
struct error *tui_check_terminal(void);
/* Takes the terminal over, and starts the sampling thread. `sampler` must intern its stacks in
 * live_profile_stacks(live_profile). The caller must use neither object until tui_close. */
struct error *tui_open(const struct tui_options *options, struct sampler *sampler,
                       struct live_profile *live_profile, struct tui **tui);
/* Returns the descriptor that the screen is written to. */
int tui_output(const struct tui *tui);

struct tui_outcome {
    int fatal_signal;   /* a signal that the caller should now raise to die of it, or 0 */
    text_list warnings; /* all warnings of the sampling thread */
    /* The sampling thread is stuck in a tick, so the sampler and the live profile must be neither
     * used nor freed. */
    bool sampling_stuck;
};

/* Restores the terminal, stops the sampling thread and frees `tui`. The warnings are in `arena`. */
struct tui_outcome tui_close(struct tui *tui, struct arena *arena);

/* Restores the terminal, if a view has taken it over, when tui_close cannot be called. It uses no
 * heap and does not block, and any thread may call it. */
void tui_restore_terminal(void);

/* What tui_step asks its caller to do. */
enum tui_request {
    TUI_NOTHING,
    TUI_QUIT,
    TUI_SAVE_DUMP,
    TUI_SAVE_PROFILE,
    TUI_FAILED, /* sampling has stopped for good; the last warning says why */
};

/* Runs one pass of the event loop: waits for keys, signals or new samples, handles them, and draws
 * the screen if it is out of date. It returns at least once a second, and as soon as `wake_fd` is
 * readable. */
enum tui_request tui_step(struct tui *tui, int wake_fd);

/* What to save, and where, after TUI_SAVE_DUMP or TUI_SAVE_PROFILE. The pointers are borrowed, and
 * last until the next tui_step. */
struct tui_save_request {
    const char *path;
    struct format_options display;
    const struct thread_table *thread_table;
    struct profile *profile; /* the caller may choose its rows anew */
};

struct tui_save_request tui_save_request(struct tui *tui);
/* Shows a copy of `text` until the next key is pressed. */
void tui_show_message(struct tui *tui, bool is_problem, const char *text);
/* Appends a copy of `text` to the header's message about how processes ended. */
void tui_announce_end(struct tui *tui, const char *text);
/* Switches to the Output page, unless the user is typing at a prompt. */
void tui_show_output(struct tui *tui);

#endif
