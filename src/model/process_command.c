/* A process's command line, shortened for display. */
#include <string.h>

#include "lwpstack/model.h"

#define COMMAND_MAX_BYTES 100

const char *process_command(const struct process *process, struct arena *arena)
{
    const char *command = "";
    FOR_EACH (word, &process->cmdline) {
        if (*command && strlen(command) + strlen(*word) > COMMAND_MAX_BYTES)
            return arena_printf(arena, "%s …", command);
        command = *command ? arena_printf(arena, "%s %s", command, *word)
                           : arena_strdup(arena, text_basename(*word));
    }
    return command;
}
