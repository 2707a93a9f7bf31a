/* Makes a thread of another process fault, at a moment when it does not block SIGSEGV:
 * cause_fault TID. The thread goes on at address 0, and with no stack. */
#include <elf.h>
#include <signal.h>
#include <stdint.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "scene.h"

int main(int argc, char **argv)
{
    require(argc == 2, "the arguments");
    pid_t tid = (pid_t)strtol(argv[1], NULL, 10);
    for (int attempt = 0; attempt < 20000; attempt++, usleep(500)) {
        uint64_t blocked;
        struct user_regs_struct registers;
        struct iovec buffer = {&registers, sizeof(registers)};
        require(ptrace(PTRACE_SEIZE, tid, NULL, NULL) == 0 &&
                    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0 &&
                    waitpid(tid, NULL, __WALL) == tid &&
                    ptrace(PTRACE_GETSIGMASK, tid, sizeof(blocked), &blocked) == 0 &&
                    ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &buffer) == 0,
                "ptrace");
        int chosen = !(blocked >> (SIGSEGV - 1) & 1);
#ifdef __aarch64__
        registers.pc = registers.sp = 0;
#else
        registers.rip = registers.rsp = 0;
        registers.orig_rax = -1;
#endif
        if (chosen)
            ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &buffer);
        ptrace(PTRACE_DETACH, tid, NULL, NULL);
        if (chosen)
            return 0;
    }
    return 1;
}
