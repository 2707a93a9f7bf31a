#include "lwpstack/procfs.h"

#include <linux/capability.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define YAMA_ADMIN_ONLY 2
#define YAMA_NO_ATTACH 3

static struct error *refusal(const struct permission_facts *facts, const char *why,
                             const char *remedy)
{
    return error_advise(error_new(ERROR_PERMISSION, "cannot read process %d: %s", facts->pid, why),
                        "%s", remedy);
}

struct error *permission_error_explain(const struct permission_facts *facts)
{
    SCOPED_ARENA(arena);
    const char *grant = "Start the container with --cap-add=SYS_PTRACE, use `docker exec "
                        "--privileged`, or run lwpstack as root on the host.";
    const char *elevate = facts->can_be_granted ? "Run lwpstack with sudo." : grant;

    if (facts->yama_scope >= YAMA_NO_ATTACH)
        return refusal(facts, "Yama forbids all tracing (kernel.yama.ptrace_scope is 3)",
                       "Only a reboot with a lower kernel.yama.ptrace_scope lifts this.");
    if (!facts->privileged) {
        if (facts->root)
            return refusal(facts, "root lacks CAP_SYS_PTRACE here, as in most containers", grant);
        if (!facts->same_user)
            return refusal(
                facts,
                arena_printf(&arena, "it runs as another user or group (user %s)", facts->owner),
                elevate);
        if (!facts->dumpable)
            return refusal(
                facts, "it is not dumpable (it changed its user, or turned PR_SET_DUMPABLE off)",
                elevate);
        if (facts->yama_scope > 0)
            return refusal(
                facts,
                arena_printf(&arena, "Yama allows tracing only %s (kernel.yama.ptrace_scope is %d)",
                             facts->yama_scope == YAMA_ADMIN_ONLY ? "by root" : "of descendants",
                             facts->yama_scope),
                arena_printf(&arena, "%s To allow it for all, set kernel.yama.ptrace_scope=0.",
                             elevate));
    }
    return refusal(facts,
                   "a security policy forbids it (seccomp, SELinux, AppArmor, capabilities "
                   "that we lack, or another user namespace)",
                   "Run lwpstack as root on the host, outside any sandbox.");
}

static bool has_ptrace_capability(const char *status, const char *set)
{
    return procfs_number(status, set, 0, 16) >> CAP_SYS_PTRACE & 1;
}

/* getpwuid would load libraries, which a static program cannot, and may ask a server. */
static const char *user_name(uid_t id, struct arena *arena)
{
    const char *name = NULL;
    FILE *users = fopen("/etc/passwd", "re");
    for (const struct passwd *user; users && !name && (user = fgetpwent(users));)
        name = user->pw_uid == id ? arena_strdup(arena, user->pw_name) : NULL;
    if (users)
        fclose(users);
    return name ?: arena_printf(arena, "%u", id);
}

struct error *permission_error_for(pid_t pid, pid_t tid)
{
    SCOPED_ARENA(arena);
    const char *theirs = procfs_read(&arena, tid, "status", NULL) ?: "";
    const char *ours = procfs_read_path(&arena, "/proc/self/status", NULL) ?: "";
    const char *yama = procfs_read_path(&arena, "/proc/sys/kernel/yama/ptrace_scope", NULL) ?: "0";
    uid_t owner = (uid_t)procfs_number(theirs, "Uid", 1, 10);
    struct permission_facts facts = {
        .pid = pid,
        .owner = user_name(owner, &arena),
        .same_user = true,
        .privileged = has_ptrace_capability(ours, "CapEff"),
        .can_be_granted = has_ptrace_capability(ours, "CapBnd"),
        .root = geteuid() == 0,
        .yama_scope = (int)strtol(yama, NULL, 10),
    };
    for (int i = 0; i < 3; i++) {
        if (procfs_number(theirs, "Uid", i, 10) != getuid() ||
            procfs_number(theirs, "Gid", i, 10) != getgid())
            facts.same_user = false;
    }
    /* The files of a process that is not dumpable belong to root. */
    struct stat file;
    facts.dumpable =
        stat(arena_printf(&arena, "/proc/%d/mem", tid), &file) == 0 && file.st_uid == owner;
    return permission_error_explain(&facts);
}
