/* A library that runs code in a second interpreter. Python calls it through ctypes, with the GIL
 * held. */
#include "scene.h"

void *Py_NewInterpreter(void);
void *PyThreadState_Get(void);
void *PyThreadState_Swap(void *state);
int PyRun_SimpleStringFlags(const char *source, void *flags);
int Py_AtExit(void (*function)(void));

static void *other;

void make_interpreter(void)
{
    void *own = PyThreadState_Get();
    other = Py_NewInterpreter();
    PyThreadState_Swap(own);
}

FRAME void run_in_interpreter(const char *source)
{
    void *own = PyThreadState_Swap(other);
    PyRun_SimpleStringFlags(source, NULL);
    PyThreadState_Swap(own);
}

FRAME static void after_the_end(void)
{
    say("ready");
    await_line();
    KEEP_FRAME();
}

void wait_after_the_end(void)
{
    Py_AtExit(after_the_end);
}
