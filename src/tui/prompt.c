/* Edits the prompt, in which the user types a filter or the name of a file to save. */
#include <string.h>
#include <time.h>

#include "ui_state.h"

static void suggest_path(struct ui_state *ui, const char *extension)
{
    const struct thread_table *table = &ui->snapshot->thread_table;
    time_t seconds = (table->header.start + table->header.utc_offset + table->time) / SECOND;
    struct tm parts;
    char stamp[32];
    strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", gmtime_r(&seconds, &parts));
    snprintf(ui->path, sizeof(ui->path), "lwpstack-%d-%s%s", table->programs.items[0]->process.pid,
             stamp, extension);
    ui->path_is_suggested = true;
}

void prompt_open(struct ui_state *ui, enum ui_prompt prompt)
{
    if (prompt == PROMPT_FILTER) {
        if (ui->page == PAGE_OUTPUT) {
            ui_state_set_notice(ui, true, "The output has no filter");
            return;
        }
        /* A filter applies to the page's list, so an opened function or an expanded stack is closed
         * to show that list. */
        while (ui->page == PAGE_FUNCTIONS && function_page_back(&ui->functions))
            ui->page_valid = false;
        if (ui->page == PAGE_THREADS)
            ui->threads.expanded = false;
    } else if (!ui->snapshot || !ui->snapshot->thread_table.threads.count) {
        ui_state_set_notice(ui, true, "There is nothing to save: no thread has been seen");
        return;
    } else {
        suggest_path(ui, prompt == PROMPT_DUMP ? ".txt" : ".svg");
    }
    ui->prompt = prompt;
}

static void edit(char *text, int code)
{
    size_t length = strlen(text);
    if (code == PRESS_CONTROL('U')) {
        length = 0;
    } else if (code == PRESS_BACKSPACE) {
        length = length ? text_char_boundary(text, length - 1) : 0;
    } else if (length + 4 < PROMPT_MAX_BYTES) {
        length += text_encode((uint32_t)code, text + length);
    }
    text[length] = '\0';
}

enum ui_effect prompt_handle_key(struct ui_state *ui, int code)
{
    enum ui_prompt prompt = ui->prompt;
    char *text = prompt == PROMPT_FILTER ? ui->filters[ui->page] : ui->path;
    bool printable = code < PRESS_UP && !text_is_control((uint32_t)code);
    ui->page_valid = false;
    if (code == PRESS_ESCAPE || (printable && text == ui->path && ui->path_is_suggested))
        *text = '\0';
    if (printable || code == PRESS_BACKSPACE || code == PRESS_CONTROL('U')) {
        edit(text, code);
        ui->path_is_suggested = false;
    }
    if (code != PRESS_ENTER && code != PRESS_ESCAPE)
        return EFFECT_NONE;
    ui->prompt = PROMPT_NONE;
    if (prompt == PROMPT_FILTER || !*text)
        return EFFECT_NONE;
    return prompt == PROMPT_DUMP ? EFFECT_SAVE_DUMP : EFFECT_SAVE_PROFILE;
}
