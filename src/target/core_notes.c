/* Reads a core's ELF notes (threads, the signal and mapped files), and its command line. */
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

#include "backend.h"
#include "core.h"
#include "lwpstack/procfs.h"

#define WORD sizeof(uint64_t)
/* For the arguments and the environment, the kernel allows a quarter of the stack's size limit, and
 * at most this much. */
#define COMMAND_MAX_BYTES ((uint64_t)6 << 20)

/* An entry in a hash table that gives all ranges with one path the same core_file. */
struct interned_file_path {
    uint64_t inode;
    UT_hash_handle hh;
};

static void read_prstatus_note(struct target *target, struct reader note)
{
    struct elf_prstatus status;
    if (note.size < sizeof(status))
        return;
    memcpy(&status, note.bytes, sizeof(status));
    if (status.pr_pid <= 0)
        return;
    struct core_thread *thread = LIST_PUSH(&target->arena, &target->core->threads);
    *thread = (struct core_thread){.tid = status.pr_pid, .regset.first_argument = LOST_ARGUMENT};
    memcpy(thread->regset.general, status.pr_reg, sizeof(thread->regset.general));
    struct registers registers = arch_decode_registers(&thread->regset);
    /* The thread that received the signal comes first. This note has only the signal's number; an
     * NT_SIGINFO note may follow with the rest. */
    siginfo_t minimal_info = {.si_signo = status.pr_cursig, .si_code = SI_USER};
    if (target->core->threads.count == 1)
        target->facts.fatal_signal = (struct fatal_signal){
            .tid = thread->tid, .signal = signal_info_of(&minimal_info, &registers)};
}

/* A thread's other notes follow its NT_PRSTATUS. */
static void read_tls_note(struct core *core, struct reader note)
{
    if (core->threads.count)
        core->threads.items[core->threads.count - 1].regset.tls = reader_uint(&note, WORD);
}

/* Only the first thread's NT_SIGINFO is used. */
static void read_siginfo_note(struct target *target, struct reader note)
{
    siginfo_t info;
    if (note.size < sizeof(info) || target->core->threads.count != 1)
        return;
    memcpy(&info, note.bytes, sizeof(info));
    struct registers registers = arch_decode_registers(&target->core->threads.items->regset);
    target->facts.fatal_signal.signal = signal_info_of(&info, &registers);
}

static void read_prpsinfo_note(struct target *target, struct reader note)
{
    struct elf_prpsinfo info;
    struct target_facts *facts = &target->facts;
    if (note.size < sizeof(info))
        return;
    memcpy(&info, note.bytes, sizeof(info));
    facts->pid = info.pr_pid;
    facts->ppid = info.pr_ppid;
    facts->forked = info.pr_flag & PROCFS_FORKED_NO_EXEC;
    facts->cmdline.count = 0;
    char *words = arena_strndup(&target->arena, info.pr_psargs,
                                strnlen(info.pr_psargs, sizeof(info.pr_psargs)));
    for (char *word; (word = strtok_r(words, " ", &words));)
        *LIST_PUSH(&target->arena, &facts->cmdline) = word;
    memcpy(target->core->name, info.pr_fname, sizeof(info.pr_fname));
}

/* NT_FILE holds a count and a page size, then each range's start, end and offset in pages, and then
 * each range's path. */
static void read_file_note(struct target *target, struct reader note)
{
    SCOPED_ARENA(scratch);
    struct core *core = target->core;
    struct interned_file_path *paths = NULL, *known;
    uint64_t count = reader_uint(&note, WORD), page_size = reader_uint(&note, WORD);
    if (note.failed || count > (note.size - note.at) / (3 * WORD) || core->files.count)
        return;
    const char *name = (const char *)note.bytes + note.at + count * 3 * WORD;
    const char *note_end = (const char *)note.bytes + note.size;
    for (uint64_t i = 0; i < count; i++) {
        const char *end = memchr(name, 0, (size_t)(note_end - name));
        if (!end)
            break;
        struct mapping range = {.start = reader_uint(&note, WORD), .path = name};
        range.end = reader_uint(&note, WORD);
        range.offset = reader_uint(&note, WORD) * page_size;
        HASH_FIND(hh, paths, name, (size_t)(end - name), known);
        if (!known) {
            *LIST_PUSH(&target->arena, &core->files) = (struct core_file){.path = name, .fd = -1};
            known = arena_alloc(&scratch, sizeof(*known));
            known->inode = core->files.count;
            HASH_ADD_KEYPTR(hh, paths, name, (size_t)(end - name), known);
        }
        range.inode = known->inode;
        if (range.start < range.end)
            *LIST_PUSH(&target->arena, &core->file_ranges) = range;
        name = end + 1;
    }
    HASH_CLEAR(hh, paths);
}

static bool is_owner(const uint8_t *name, const GElf_Nhdr *header, const char *owner)
{
    return header->n_namesz == strlen(owner) + 1 && memcmp(name, owner, header->n_namesz) == 0;
}

void core_read_notes(struct target *target, const GElf_Phdr *segment)
{
    struct core *core = target->core;
    if (segment->p_offset >= core->size)
        return;
    Elf_Data *data = elf_getdata_rawchunk(
        core->elf, (int64_t)segment->p_offset,
        min_u64(segment->p_filesz, core->size - segment->p_offset), ELF_T_NHDR);
    GElf_Nhdr header;
    for (size_t at = 0, name, body; data && (at = gelf_getnote(data, at, &header, &name, &body));) {
        const uint8_t *bytes = data->d_buf;
        struct reader note = reader_of(bytes + body, header.n_descsz);
        if (arch.tls_note && header.n_type == (GElf_Word)arch.tls_note &&
            is_owner(bytes + name, &header, "LINUX"))
            read_tls_note(core, note);
        if (!is_owner(bytes + name, &header, "CORE"))
            continue;
        if (header.n_type == NT_PRSTATUS)
            read_prstatus_note(target, note);
        else if (header.n_type == NT_SIGINFO)
            read_siginfo_note(target, note);
        else if (header.n_type == NT_PRPSINFO)
            read_prpsinfo_note(target, note);
        else if (header.n_type == NT_FILE)
            read_file_note(target, note);
        else if (header.n_type == NT_AUXV)
            core->auxv = note;
    }
}

void core_decode_threads(struct target *target, bool reads_code)
{
    struct core *core = target->core;
    target->saved_threads.count = 0;
    FOR_EACH (thread, &core->threads) {
        struct lwp *lwp = LIST_PUSH(&target->arena, &target->saved_threads);
        *lwp = (struct lwp){.tid = thread->tid, .stop_state = LWP_STOPPED};
        if (reads_code) {
            remote_addr pc = arch_decode_registers(&thread->regset).value[arch.pc];
            struct insn_window code = target_read_code(target, pc);
            thread->regset.position = insn_call_position(&code);
        }
        lwp_set_registers(target, lwp, &thread->regset);
        if (lwp->tid == target->facts.pid)
            memcpy(lwp->name, core->name, sizeof(core->name));
        lwp->name_unknown = !*lwp->name;
    }
    saved_threads_finish(target);
}

/* Returns the TID that glibc has stored in the thread's struct pthread, or 0. */
static pid_t core_recorded_tid(struct target *target, pid_t tid)
{
    const struct lwp *lwp = target_saved_thread(target, tid);
    pid_t recorded = 0;
    if (lwp)
        target_read(target, lwp->thread_pointer + arch.glibc_tid_offset, &recorded,
                    sizeof(recorded));
    return recorded > 0 ? recorded : 0;
}

pid_t core_inner_tid(struct target *target, pid_t tid)
{
    return target->facts.inner_pid ? core_recorded_tid(target, tid) : 0;
}

/* Sets `inner_pid`. gcore records the IDs of its own PID namespace. For
 * a process in a container, those differ from the IDs that glibc stores and that locks record. */
static void identify_main_thread(struct target *target)
{
    pid_t pid = target->facts.pid, inner = 0;
    FOR_EACH (file, &target->core->files) {
        const char *name = text_basename(file->path);
        if (text_starts_with(name, "libc.so.6") || text_starts_with(name, "libc-2."))
            inner = core_recorded_tid(target, pid);
    }
    target->facts.inner_pid = inner == pid ? 0 : inner;
    target->facts.has_inner_ids = target->facts.inner_pid;
}

/* Copies the strings of an array of pointers, which lies between the offsets `first` and `end` in
 * `top`. `top` is a copy of the stack from the address `base` upwards. */
static text_list read_strings(struct reader *top, remote_addr base, size_t first, size_t end,
                              struct arena *arena)
{
    text_list strings = {0};
    for (uint64_t budget = COMMAND_MAX_BYTES; first < end; first += WORD) {
        uint64_t at = reader_uint_at(top, first, WORD) - base;
        if (at >= top->size)
            continue;
        size_t length = strnlen((const char *)top->bytes + at, min_u64(top->size - at, budget));
        *LIST_PUSH(arena, &strings) = arena_strndup(arena, (const char *)top->bytes + at, length);
        budget -= length;
    }
    return strings;
}

/* NT_PRPSINFO has only the first 80 bytes of the command line, so the whole is read from the stack.
 * From low to high addresses, exec leaves there: argc, argv, envp, the auxiliary vector, the bytes
 * of AT_RANDOM, and the strings. */
void core_read_command(struct target *target)
{
    SCOPED_ARENA(scratch);
    struct core *core = target->core;
    identify_main_thread(target);
    remote_addr at_random = core_auxv_value(core, AT_RANDOM);
    const struct mapping *stack = target_mapping_at(target, at_random);
    if (!stack || core->auxv.size < 8 * WORD)
        return;
    remote_addr base =
        (at_random - min_u64(at_random - stack->start, COMMAND_MAX_BYTES / 16)) & ~(WORD - 1);
    size_t size = min_u64(stack->end - base, COMMAND_MAX_BYTES);
    uint8_t *bytes = arena_reserve(&scratch, size);
    struct reader top = reader_of(bytes, core_read_dumped(core, base, bytes, size));
    /* Search downwards from AT_RANDOM for the first eight words of the auxiliary vector. */
    const uint8_t *vector = NULL;
    for (size_t at = min_u64(at_random - base, top.size) & ~(WORD - 1); !vector && at >= 8 * WORD;
         at -= WORD) {
        if (memcmp(bytes + at - 8 * WORD, core->auxv.bytes, 8 * WORD) == 0)
            vector = bytes + at - 8 * WORD;
    }
    size_t end = vector ? (size_t)(vector - bytes) : 0;
    /* Search further down for argc: a number that is followed by that many words and a NULL. */
    for (size_t at = end; at >= WORD;) {
        at -= WORD;
        uint64_t count = reader_uint_at(&top, at, WORD);
        if (!count || count >= (end - at) / WORD ||
            reader_uint_at(&top, at + (count + 1) * WORD, WORD))
            continue;
        text_list environment = read_strings(&top, base, at + (count + 2) * WORD, end, &scratch);
        text_list words =
            read_strings(&top, base, at + WORD, at + (count + 1) * WORD, &target->arena);
        target->facts.membership = membership_from_environment(&environment);
        if (words.count == count)
            target->facts.cmdline = words;
        return;
    }
}
