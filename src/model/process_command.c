/* A process's command line, shortened for display. */
#include <string.h>

#include "lwpstack/model.h"

#define COMMAND_MAX_BYTES 100

const char *process_command(const struct process *process, struct arena *arena)
{
    const char *command = "";
    FOR_EACH (word, &process->cmdline) {
        /* An interpreter's script loses its directory too. */
        size_t index = (size_t)(word - process->cmdline.items);
        const char *shown = !index || (index == 1 && **word == '/') ? text_basename(*word) : *word;
        if (*command && strlen(command) + strlen(shown) > COMMAND_MAX_BYTES)
            return arena_printf(arena, "%s …", command);
        command =
            *command ? arena_printf(arena, "%s %s", command, shown) : arena_strdup(arena, shown);
    }
    return command;
}
