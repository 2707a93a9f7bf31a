/* Poses as a version of CPython that does not exist yet, by exporting Py_GetVersion. */
#include "scene.h"

FRAME const char *Py_GetVersion(void)
{
    static char version[250];
    snprintf(version, sizeof(version), "3.99.1 (main) [%d]", getpid());
    return version;
}

int main(void)
{
    say(*Py_GetVersion() ? "ready" : "");
    return pause() + 1;
}
