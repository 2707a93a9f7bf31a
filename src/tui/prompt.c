/* Typing a filter, or the name of a file. */
#include <string.h>
#include <time.h>

#include "ui_state.h"

static void offer_path(struct board *board, const char *ending)
{
    const struct thread_table *thread_table = &board->picture->thread_table;
    time_t seconds =
        (thread_table->header.start + thread_table->header.utc_offset + thread_table->time) /
        SECOND;
    struct tm parts;
    char stamp[32];
    strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", gmtime_r(&seconds, &parts));
    snprintf(board->path, sizeof(board->path), "lwpstack-%d-%s%s",
             thread_table->programs.items[0]->process.pid, stamp, ending);
    board->path_is_offer = true;
}

void prompt_open(struct board *board, enum prompt prompt)
{
    if (prompt == PROMPT_FILTER) {
        if (board->page == PAGE_OUTPUT) {
            board_tell(board, true, "The output has no filter");
            return;
        }
        /* A filter is for the list. */
        while (board->page == PAGE_FUNCTIONS && function_page_back(&board->functions))
            board->filled = false;
        board->threads.expanded &= board->page != PAGE_THREADS;
    } else if (!board->picture || !board->picture->thread_table.threads.count) {
        board_tell(board, true, "There is nothing to save: no thread has been seen");
        return;
    } else {
        offer_path(board, prompt == PROMPT_DUMP ? ".txt" : ".svg");
    }
    board->prompt = prompt;
}

static void edit(char *text, int code)
{
    size_t length = strlen(text);
    if (code == PRESS_CONTROL('U')) {
        length = 0;
    } else if (code == PRESS_BACKSPACE) {
        length = length ? text_whole_length(text, length - 1) : 0;
    } else if (length + 4 < TYPED_BYTES) {
        length += text_encode((uint32_t)code, text + length);
    }
    text[length] = '\0';
}

enum effect prompt_press(struct board *board, int code)
{
    enum prompt prompt = board->prompt;
    char *text = prompt == PROMPT_FILTER ? board->filters[board->page] : board->path;
    bool printable = code < PRESS_UP && !text_is_control((uint32_t)code);
    board->filled = false;
    if (code == PRESS_ESCAPE || (printable && text == board->path && board->path_is_offer))
        *text = '\0';
    if (printable || code == PRESS_BACKSPACE || code == PRESS_CONTROL('U')) {
        edit(text, code);
        board->path_is_offer = false;
    }
    if (code != PRESS_ENTER && code != PRESS_ESCAPE)
        return EFFECT_NONE;
    board->prompt = PROMPT_NONE;
    return prompt == PROMPT_FILTER || !*text ? EFFECT_NONE
           : prompt == PROMPT_DUMP           ? EFFECT_SAVE_DUMP
                                             : EFFECT_SAVE_PROFILE;
}
