/* For the test programs that run code which is in no file. */
#ifndef GENERATED_CODE_H
#define GENERATED_CODE_H

#include <string.h>
#include <sys/mman.h>

/* Runs machine code from anonymous memory, with a function for it to call. */
static inline __attribute__((always_inline)) void run_code(const char *code, size_t size,
                                                           void (*callback)(void))
{
    char *page = (char *)mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, size);
    __builtin___clear_cache(page, page + size);
    ((void (*)(void (*)(void)))page)(callback);
}

#endif
