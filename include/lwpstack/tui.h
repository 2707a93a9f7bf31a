/* The live view. It samples in a thread of its own, so a slow tick never delays a key, and a
 * terminal that stops reading never delays a tick. It prints no messages and writes no files. */
#ifndef LWPSTACK_TUI_H
#define LWPSTACK_TUI_H

#include "lwpstack/format.h"
#include "lwpstack/sampler.h"

struct tui;

struct tui_options {
    struct format_options display;
    enum profile_mode mode;
    int64_t interval;
    int transcript; /* a growing file with a launched command's output, or -1 */
    const char *output_path;
};

/* Whether standard output is a terminal that the view can use. It changes nothing. */
struct error *tui_check_terminal(void);
/* Takes the terminal over, and starts the sampler, which must keep its stacks in the ledger's.
 * Neither may be touched until tui_close. */
struct error *tui_open(const struct tui_options *options, struct sampler *sampler,
                       struct live_profile *live_profile, struct tui **tui);
/* The descriptor that the screen is written to. */
int tui_output(const struct tui *tui);

struct tui_outcome {
    int fatal_signal;   /* one that the caller should now die of, or 0 */
    text_list warnings; /* that were shown */
    bool sampling;      /* a tick is stuck, so the sampler and the ledger must be left alone */
};

/* Restores the terminal. */
struct tui_outcome tui_close(struct tui *tui, struct arena *arena);

enum tui_request {
    TUI_NOTHING,
    TUI_QUIT,
    TUI_SAVE_DUMP,
    TUI_SAVE_PROFILE,
    TUI_FAILED, /* sampling has stopped for good; the last warning says why */
};

/* Draws, and then handles what comes next: keys, signals or samples. It returns at least once a
 * second, and as soon as `wake_fd` is readable. */
enum tui_request tui_step(struct tui *tui, int wake_fd);

/* What a request to save is about. All of it lasts until the next step. */
struct tui_save_request {
    const char *path;
    struct format_options display;
    const struct thread_table *thread_table;
    const struct profile *profile;
};

struct tui_save_request tui_save_request(struct tui *tui);
/* Shows a line until the next key. */
void tui_show_message(struct tui *tui, bool is_problem, const char *text);
/* Adds to the banner that says how processes ended. */
void tui_announce_end(struct tui *tui, const char *text);
/* Turns to the command's output. */
void tui_show_output(struct tui *tui);

#endif
