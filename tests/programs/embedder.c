/* A program that embeds Python, as uWSGI and plug-in hosts do. It loads any version's libpython.
 *
 *   embedder lend|lend-sub|rotate LIBRARY HOME CODE...
 *       The main thread makes a thread state for each CODE, which another thread then runs. With
 *       lend-sub they belong to a subinterpreter. With rotate, each thread runs its code again and
 *       again, on whichever state has been free for longest.
 *   embedder copies|namespaces LIBRARY HOME CODE [LIBRARY HOME CODE]...
 *       Each library is loaded, with dlopen or dlmopen, and runs its code in a thread. A library
 *       whose code is "-" is never initialised, and one whose code is "" runs none.
 *
 * The threads are called runs-0, runs-1 and so on. */
#include <dlfcn.h>

#include "scene.h"

#define MAX_WORKERS 8
#define CALL(library, type, name) ((type)dlsym(library, name))

struct worker {
    void *library, *state;
    const char *code;
    int number;
};

static struct worker workers[MAX_WORKERS];
static int free_states[2];

static void name_thread(const struct worker *worker)
{
    char name[16];
    snprintf(name, sizeof(name), "runs-%d", worker->number);
    pthread_setname_np(pthread_self(), name);
}

static void *release_gil(void *library)
{
    return CALL(library, void *(*)(void), "PyEval_SaveThread")();
}

FRAME static void run_code(const struct worker *worker, void *state)
{
    CALL(worker->library, void (*)(void *), "PyEval_RestoreThread")(state);
    int (*run)(const char *, void *) = dlsym(worker->library, "PyRun_SimpleStringFlags");
    require(run(worker->code, NULL) == 0, "the code");
    release_gil(worker->library);
}

static void *run_once(void *argument)
{
    struct worker *worker = argument;
    name_thread(worker);
    run_code(worker, worker->state);
    return NULL;
}

static void *run_in_turns(void *argument)
{
    name_thread(argument);
    for (void *state; read(free_states[0], &state, sizeof(state)) == sizeof(state);) {
        run_code(argument, state);
        write(free_states[1], &state, sizeof(state));
    }
    return NULL;
}

static void *load(const char *path, const char *home, int own_namespace, int flags)
{
    setenv("PYTHONHOME", home, 1);
    void *library =
        own_namespace ? dlmopen(LM_ID_NEWLM, path, RTLD_NOW) : dlopen(path, RTLD_NOW | flags);
    require(library != NULL, path);
    return library;
}

static void initialise(void *library)
{
    CALL(library, void (*)(void), "Py_Initialize")();
    if (dlsym(library, "PyEval_InitThreads"))
        CALL(library, void (*)(void), "PyEval_InitThreads")();
}

static void lend_states(const char *mode, char **words)
{
    void *library = load(words[0], words[1], 0, RTLD_GLOBAL);
    int count = 0, rotates = strcmp(mode, "rotate") == 0;
    initialise(library);
    if (strcmp(mode, "lend-sub") == 0)
        CALL(library, void *(*)(void), "Py_NewInterpreter")();
    void *interpreter = CALL(library, void *(*)(void), "PyInterpreterState_Head")();
    require(pipe(free_states) == 0, "pipe");
    for (; words[2 + count]; count++) {
        void *state = CALL(library, void *(*)(void *), "PyThreadState_New")(interpreter);
        workers[count] = (struct worker){library, state, words[2 + count], count};
        write(free_states[1], &state, sizeof(state));
    }
    /* With a state to spare, no thread gets the same one twice in a row. */
    void *spare = CALL(library, void *(*)(void *), "PyThreadState_New")(interpreter);
    write(free_states[1], &spare, sizeof(spare));
    release_gil(library);
    for (int i = 0; i < count; i++)
        start_thread_on(rotates ? run_in_turns : run_once, &workers[i]);
}

static void load_copies(int own_namespaces, char **words)
{
    for (int i = 0; *words; i++, words += 3) {
        void *library = load(words[0], words[1], own_namespaces, RTLD_LOCAL);
        if (strcmp(words[2], "-") == 0)
            continue;
        initialise(library);
        workers[i] = (struct worker){library, release_gil(library), words[2], i};
    }
    /* In a namespace of its own, the library has its own C library, which must know the thread. The
     * other C library then does not, and would not wake it from a wait for the loader's lock. So
     * the threads start only when all is loaded. */
    for (struct worker *worker = workers; worker < workers + MAX_WORKERS; worker++) {
        if (!worker->code || !*worker->code)
            continue;
        typeof(&pthread_create) create =
            own_namespaces ? dlsym(worker->library, "pthread_create") : (void *)pthread_create;
        create(&(pthread_t){0}, NULL, run_once, worker);
    }
}

int main(int argc, char **argv)
{
    require(argc > 4, "the arguments");
    if (strcmp(argv[1], "copies") == 0 || strcmp(argv[1], "namespaces") == 0)
        load_copies(*argv[1] == 'n', argv + 2);
    else
        lend_states(argv[1], argv + 2);
    say("ready");
    for (;;)
        pause();
}
