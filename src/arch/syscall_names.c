/* The names of the system calls, which the Makefile takes from the kernel's headers. */
#include "lwpstack/arch_syscalls.h"

const char *arch_syscall_name(long syscall)
{
    static const char *const names[] = {
#include "syscall_names.inc"
    };
    return (unsigned long)syscall < COUNT_OF(names) ? names[syscall] : NULL;
}
