/* Working out why the kernel refused access to a process, and what the user can do about it. */
#include "lwpstack/procfs.h"

#include <linux/capability.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lwpstack/base_ancestor.h"

/* Values of kernel.yama.ptrace_scope. */
#define YAMA_ANCESTORS_ONLY 1
#define YAMA_ADMIN_ONLY 2
#define YAMA_NO_ATTACH 3
#define MAX_ANCESTORS 1000

static struct error *new_permission_error(const struct permission_facts *facts, const char *why,
                                          const char *remedy)
{
    /* Programs that call py-spy look for the word "permission". */
    return error_set_remedy(error_new(ERROR_PERMISSION,
                                      "cannot read process %d: permission denied, as %s",
                                      facts->pid, why),
                            "%s", remedy);
}

struct error *permission_error_explain(const struct permission_facts *facts)
{
    SCOPED_ARENA(arena);
    const char *container_remedy =
        "Start the container with --cap-add=SYS_PTRACE, use `docker exec "
        "--privileged`, or run lwpstack as root on the host.";
    const char *privilege_remedy =
        facts->can_be_granted ? "Run lwpstack with sudo." : container_remedy;

    if (facts->yama_scope >= YAMA_NO_ATTACH)
        return new_permission_error(
            facts, "Yama forbids all tracing (kernel.yama.ptrace_scope is 3)",
            "Only a reboot with a lower kernel.yama.ptrace_scope lifts this.");
    if (!facts->privileged) {
        if (facts->root)
            return new_permission_error(
                facts, "root lacks CAP_SYS_PTRACE here, as in most containers", container_remedy);
        if (!facts->same_user)
            return new_permission_error(
                facts,
                arena_printf(&arena, "it runs as another user or group (user %s)", facts->owner),
                privilege_remedy);
        if (!facts->dumpable)
            return new_permission_error(
                facts, "it is not dumpable (it changed its user, or turned PR_SET_DUMPABLE off)",
                privilege_remedy);
        if (facts->yama_scope == YAMA_ADMIN_ONLY)
            return new_permission_error(
                facts, "Yama allows tracing only by root (kernel.yama.ptrace_scope is 2)",
                arena_printf(&arena, "%s To allow it for all, set kernel.yama.ptrace_scope=0.",
                             privilege_remedy));
        if (facts->yama_scope == YAMA_ANCESTORS_ONLY && !facts->descendant)
            return new_permission_error(
                facts,
                "Yama allows tracing only of descendants (kernel.yama.ptrace_scope is 1), and it "
                "was not started by lwpstack or its parent has exited",
                arena_printf(&arena,
                             "%s Or have the job allow it, with prctl(PR_SET_PTRACER, PID): a job "
                             "that runs lwpstack on itself gives its own PID. To allow it for all, "
                             "set kernel.yama.ptrace_scope=0.",
                             privilege_remedy));
    }
    if (facts->files_closed)
        return new_permission_error(
            facts,
            arena_printf(&arena,
                         "it runs as user %s, whose files in /proc need CAP_DAC_OVERRIDE "
                         "as well as CAP_SYS_PTRACE",
                         facts->owner),
            "Give lwpstack that capability too, or run it as root on the host.");
    return new_permission_error(facts,
                                "a security policy forbids it (seccomp, SELinux, AppArmor, missing "
                                "capabilities, or another user namespace)",
                                "Run lwpstack as root on the host, outside any sandbox.");
}

static bool has_capability(const char *status, const char *set, int capability)
{
    return procfs_number(status, set, 0, 16) >> capability & 1;
}

static bool has_ptrace_capability(const char *status, const char *set)
{
    return has_capability(status, set, CAP_SYS_PTRACE);
}

/* Reads /etc/passwd directly. getpwuid loads NSS modules, which a static program cannot do, and may
 * query a server. */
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

static int read_yama_scope(void)
{
    SCOPED_ARENA(arena);
    const char *text = procfs_read_path(&arena, "/proc/sys/kernel/yama/ptrace_scope", NULL);
    return (int)strtol(text ?: "0", NULL, 10);
}

bool permission_needs_ancestor(void)
{
    SCOPED_ARENA(arena);
    return read_yama_scope() == YAMA_ANCESTORS_ONLY &&
           !has_ptrace_capability(procfs_read_path(&arena, "/proc/self/status", NULL) ?: "",
                                  "CapEff");
}

static bool is_descendant(pid_t pid)
{
    struct proc_info process = {.ppid = pid};
    for (int depth = 0; depth < MAX_ANCESTORS && proc_read_info(process.ppid, &process); depth++) {
        if (ancestor_pid() && process.ppid == ancestor_pid())
            return true;
    }
    return false;
}

struct error *permission_error_for(pid_t pid, pid_t tid)
{
    SCOPED_ARENA(arena);
    const char *target_status = procfs_read(&arena, tid, "status", NULL) ?: "";
    const char *own_status = procfs_read_path(&arena, "/proc/self/status", NULL) ?: "";
    uid_t owner = (uid_t)procfs_number(target_status, "Uid", 1, 10);
    struct permission_facts facts = {
        .pid = pid,
        .owner = user_name(owner, &arena),
        .same_user = true,
        .privileged = has_ptrace_capability(own_status, "CapEff"),
        .files_closed = owner != geteuid() &&
                        !has_capability(own_status, "CapEff", CAP_DAC_OVERRIDE) &&
                        !has_capability(own_status, "CapEff", CAP_DAC_READ_SEARCH),
        .can_be_granted = has_ptrace_capability(own_status, "CapBnd"),
        .root = geteuid() == 0,
        .yama_scope = read_yama_scope(),
        .descendant = is_descendant(pid),
    };
    /* The real, effective and saved IDs must all match. */
    for (int i = 0; i < 3; i++) {
        if (procfs_number(target_status, "Uid", i, 10) != getuid() ||
            procfs_number(target_status, "Gid", i, 10) != getgid())
            facts.same_user = false;
    }
    /* The /proc files of a process that is not dumpable belong to root. */
    struct stat file;
    facts.dumpable =
        stat(arena_printf(&arena, "/proc/%d/mem", tid), &file) == 0 && file.st_uid == owner;
    return permission_error_explain(&facts);
}
