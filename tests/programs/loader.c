/* Sleeps inside a library that it loads: loader file|memfd|closed-memfd PATH. With no arguments, it
 * sleeps inside generated code. */
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "generated_code.h"
#include "scene.h"

FRAME static void call_back(void)
{
    say("ready");
    pause();
    KEEP_FRAME();
}

FRAME static void run_generated(void)
{
    /* push %rbp; mov %rsp, %rbp; call *%rdi. Or: stp x29, x30, [sp, #-16]!; mov x29, sp; blr x0 */
    static const char code[] = BY_PROCESSOR("\x55\x48\x89\xe5\xff\xd7\xcc",
                                            "\xfd\x7b\xbf\xa9\xfd\x03\x00\x91\x00\x00\x3f\xd6");
    run_code(code, sizeof(code), call_back);
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        run_generated();
        return 0;
    }
    char path[4096];
    int copy = -1;
    snprintf(path, sizeof(path), "%s", argv[2]);
    if (strcmp(argv[1], "file") != 0) {
        copy = memfd_create("plugin", 0);
        sendfile(copy, open(path, O_RDONLY), NULL, 1 << 30);
        snprintf(path, sizeof(path), "/proc/self/fd/%d", copy);
    }
    void *library = dlopen(path, RTLD_NOW);
    require(library != NULL, path);
    if (strcmp(argv[1], "closed-memfd") == 0)
        close(copy);
    ((void (*)(void (*)(void)))dlsym(library, "vendor_entry"))(call_back);
    return 0;
}
