/* Opens a core file and reads its program headers, or explains why the file cannot be read. */
#include "core.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backend.h"
#include "lwpstack/base_watchdog.h"

#define MIB (1024.0 * 1024)

/* Makes the error for a file that cannot be used. The last arguments format the remedy. */
#define UNREADABLE_CORE(path, why, ...)                                                            \
    error_set_remedy(error_new(ERROR_UNSUPPORTED, "cannot read %s: %s", path, why), __VA_ARGS__)

/* Returns the error for a file that has no valid ELF header, going by its first bytes. */
static struct error *explain_bad_header(const char *path, const uint8_t *bytes, size_t size)
{
    char start[16] = "";
    SCOPED_ARENA(arena);
    memcpy(start, bytes, min_u64(size, sizeof(start) - 1));
    const struct packing *packing = packing_of(bytes, size);
    if (packing)
        return UNREADABLE_CORE(
            path, arena_printf(&arena, "it is %s", packing->description),
            "Unpack it with `%s %s > core`, or have `coredumpctl dump -o core` do that.",
            packing->unpack, path);
    if (text_starts_with(start, "ProblemType:"))
        return UNREADABLE_CORE(path, "it is an Apport crash report",
                               "`apport-unpack %s FOLDER` gives FOLDER/CoreDump.", path);
    if (text_starts_with(start, ELFMAG))
        return UNREADABLE_CORE(path, "it is cut or damaged within its header",
                               "Check `ulimit -c` and the free space where it was written.");
    return UNREADABLE_CORE(
        path, "it is not a core file",
        "The kernel puts cores where /proc/sys/kernel/core_pattern says, and `gcore "
        "PID` makes one. "
        "A recording or a JSON dump is read by `lwpstack report`.");
}

static struct error *explain_other_processor(const char *path, const char *name)
{
    SCOPED_ARENA(arena);
    const char *why = arena_printf(&arena, "it is from an %s machine, and this lwpstack is for %s",
                                   name, arch.name);
    return UNREADABLE_CORE(
        path, why,
        "Run `lwpstack --core %s -o dump.json` on an %s machine. `lwpstack report "
        "dump.json` then shows that here.",
        path, name);
}

static struct error *check_header(const struct core *core, const char *path, GElf_Ehdr *header)
{
    if (!gelf_getehdr(core->elf, header))
        return explain_bad_header(path, core->bytes, core->size);
    if (header->e_type != ET_CORE)
        return UNREADABLE_CORE(path, "it is a program or a library, not a core file",
                               "Give the core to --core, and the program to --exe.");
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB ||
        (header->e_machine != EM_X86_64 && header->e_machine != EM_AARCH64))
        return UNREADABLE_CORE(
            path, "it is the core of a 32-bit program, or of another architecture",
            "This lwpstack reads cores of 64-bit %s programs only. Use gdb-multiarch for this one.",
            arch.name);
    if (header->e_machine != arch.elf_machine)
        return explain_other_processor(path, header->e_machine == EM_X86_64 ? "x86-64" : "aarch64");
    return NULL;
}

static struct error *map_file(struct target *target, const char *path)
{
    struct core *core = target->core;
    struct stat file;
    int fd CLEANUP(fd_close) = BLOCKING(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (fd < 0 || BLOCKING(fstat(fd, &file)) != 0)
        return error_from_errno("cannot read %s", path);
    if (!S_ISREG(file.st_mode))
        return UNREADABLE_CORE(
            path, "it is not a regular file",
            "lwpstack cannot read a core from a pipe or a device. Save it to a file first.");
    if (!file.st_size)
        return UNREADABLE_CORE(path, "it is empty",
                               "Check `ulimit -c` and the free space where it was written.");
    void *bytes = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return error_from_errno("cannot map %s", path);
    core->bytes = bytes;
    core->size = (size_t)file.st_size;
    target->facts.time =
        (int64_t)min_u64((uint64_t)file.st_mtime, UINT32_MAX) * SECOND + file.st_mtim.tv_nsec;
    elf_version(EV_CURRENT);
    core->elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    elf_cntl(core->elf, ELF_C_FDDONE);
    return NULL;
}

static int compare_segments(const void *a, const void *b)
{
    return compare_u64(((const struct core_segment *)a)->start,
                       ((const struct core_segment *)b)->start);
}

/* Reads the PT_LOAD and PT_NOTE segments. Returns the size that the file has unless truncated. */
static uint64_t read_segments(struct target *target, const GElf_Ehdr *header)
{
    struct core *core = target->core;
    uint64_t expected_size = 0;
    /* The table is read directly, because libelf returns no entry of a truncated one. A count of
     * PN_XNUM means that the real count is in a section header, which may have been lost too. */
    size_t count = header->e_phnum;
    if (count == PN_XNUM && elf_getphdrnum(core->elf, &count) != 0)
        count = PN_XNUM;
    for (uint64_t at = header->e_phoff;
         count-- && at < core->size && core->size - at >= sizeof(GElf_Phdr);
         at += sizeof(GElf_Phdr)) {
        GElf_Phdr phdr;
        memcpy(&phdr, core->bytes + at, sizeof(phdr));
        if ((phdr.p_type != PT_LOAD && phdr.p_type != PT_NOTE) ||
            phdr.p_offset + phdr.p_filesz < phdr.p_offset)
            continue;
        if (phdr.p_filesz)
            expected_size = max_u64(expected_size, phdr.p_offset + phdr.p_filesz);
        if (phdr.p_type == PT_NOTE && !core->threads.count)
            core_read_notes(target, &phdr);
        if (phdr.p_type == PT_LOAD && phdr.p_vaddr + phdr.p_memsz > phdr.p_vaddr)
            *LIST_PUSH(&target->arena, &core->segments) = (struct core_segment){
                .start = phdr.p_vaddr,
                .end = phdr.p_vaddr + phdr.p_memsz,
                .offset = phdr.p_offset,
                .size = min_u64(phdr.p_filesz, phdr.p_memsz),
                .executable = phdr.p_flags & PF_X,
                .writable = phdr.p_flags & PF_W,
            };
    }
    LIST_SORT(&core->segments, compare_segments);
    return expected_size;
}

/* Whether the signal that a core records killed the process. A core that a debugger wrote records
 * the signal that the debugger stopped the process with, so there only crash signals count. */
static bool is_fatal(int signal, bool by_debugger)
{
    return by_debugger ? signal_is_crash(signal) && signal != SIGTRAP : signal > 0 && signal < NSIG;
}

static struct error *check_folder(const char *option, const char *path)
{
    struct stat file;
    if (BLOCKING(stat(path, &file)) == 0) {
        if (S_ISDIR(file.st_mode))
            return NULL;
        errno = ENOTDIR;
    }
    return error_from_errno("cannot use %s %s", option, path);
}

static struct error *check_paths(const struct postmortem_source *source)
{
    if (source->executable && BLOCKING(access(source->executable, R_OK)) != 0)
        return error_from_errno("cannot read --exe %s", source->executable);
    FOR_EACH (folder, &source->library_folders)
        TRY(check_folder("--lib-path", *folder));
    return source->sysroot ? check_folder("--sysroot", source->sysroot) : NULL;
}

struct error *target_open_core(const struct postmortem_source *source, struct target **opened)
{
    struct target *target = *opened = target_new(&core_backend);
    struct core *core = target->core = must_calloc(sizeof(*core));
    struct target_facts *facts = &target->facts;
    const char *path = facts->core = source->core;
    GElf_Ehdr header;
    core->executable = source->executable;
    core->sysroot = source->sysroot;
    core->library_folders = source->library_folders;
    TRY(map_file(target, path));
    TRY(check_header(core, path, &header));
    TRY(check_paths(source));
    uint64_t expected_size = read_segments(target, &header);
    if (!core->threads.count)
        return UNREADABLE_CORE(
            path,
            expected_size > core->size || !expected_size
                ? "it is truncated, and its threads were in the part that is lost"
                : "it lists no threads",
            "Check `ulimit -c` and the free space where it was written. gcore writes "
            "the threads last.");
    if (expected_size > core->size)
        *LIST_PUSH(&target->arena, &facts->warnings) =
            arena_printf(&target->arena,
                         "%s is truncated: it has %.1f of %.1f MiB, so stacks can be cut or "
                         "missing; check `ulimit -c` and the free space",
                         path, (double)core->size / MIB, (double)expected_size / MIB);
    if (facts->pid <= 0)
        facts->pid = core->threads.items->tid;
    facts->fatal_signal.pid = facts->pid;
    /* A debugger writes section headers. The kernel writes at most the one for PN_XNUM. */
    if (!is_fatal(facts->fatal_signal.signal.number, header.e_shnum > 1))
        facts->fatal_signal = (struct fatal_signal){0};
    facts->entry = core_auxv_value(core, AT_ENTRY);
    uint64_t page_size = core_auxv_value(core, AT_PAGESZ);
    if (page_size >= MIN_PAGE_BYTES && page_size <= MAX_PAGE_BYTES &&
        !(page_size & (page_size - 1)))
        facts->page_size = page_size;
    core_build_mappings(target);
    core_decode_threads(target, false);
    core_read_command(target);
    if (!core->files.count) {
        /* That needs the whole command line, which in turn needed the mapping of the stack. */
        core_read_link_map(target);
        core_build_mappings(target);
        core_read_command(target);
    }
    /* Only the code shows that such a thread is in a call, and its file is not known until now. */
    if (arch.settles_calls_early)
        core_decode_threads(target, true);
    return NULL;
}

void core_close(struct target *target)
{
    struct core *core = target->core;
    FOR_EACH (file, &core->files)
        fd_close(&file->fd);
    elf_end(core->elf);
    if (core->bytes)
        munmap((void *)core->bytes, core->size);
    free(core);
}

uint64_t core_auxv_value(const struct core *core, uint64_t wanted_key)
{
    for (struct reader reader = core->auxv; reader_has_more(&reader);) {
        uint64_t key = reader_uint(&reader, 8), value = reader_uint(&reader, 8);
        if (key == wanted_key)
            return value;
    }
    return 0;
}
