/* The main function of a Python interpreter, which tests link with libpython in several ways. */
#include <locale.h>
#include <stdlib.h>
#include <string.h>

int Py_Main(int argc, void *argv);

/* Referring to these symbols gives them copy relocations when libpython is a shared library. */
extern char PyCode_Type[], PyFrame_Type[];
#ifdef NO_CURRENT_STATE
static void *_PyThreadState_Current; /* NOLINT(bugprone-reserved-identifier) */
#else
extern void *_PyThreadState_Current; /* NOLINT(bugprone-reserved-identifier) */
#endif

int main(int argc, char **argv)
{
    if (PyCode_Type[0] == -1 && PyFrame_Type[0] == -1 && _PyThreadState_Current)
        return 1;
#ifdef WIDE_ARGUMENTS
    wchar_t **wide = calloc((size_t)argc + 1, sizeof(*wide));
    setlocale(LC_ALL, "");
    for (int i = 0; i < argc; i++) {
        wide[i] = calloc(strlen(argv[i]) + 1, sizeof(wchar_t));
        mbstowcs(wide[i], argv[i], strlen(argv[i]));
    }
    return Py_Main(argc, wide);
#else
    return Py_Main(argc, argv);
#endif
}
