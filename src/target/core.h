/* The back end for a core file: what core.c and the core_*.c files share. Questions about threads
 * are left to saved_threads.c. */
#ifndef LWPSTACK_TARGET_CORE_H
#define LWPSTACK_TARGET_CORE_H

#include <gelf.h>
#include <sys/procfs.h>

#include "lwpstack/target_elf.h"

/* A PT_LOAD segment: a range of the process's memory. */
struct core_segment {
    remote_addr start, end;
    /* Where the segment's bytes are in the core file. `size` can be less than the range, or 0, if
     * the rest was not dumped. A truncated core can lack even these bytes. */
    uint64_t offset, size;
    bool executable, writable;
};

/* A file that the process had mapped. */
struct core_file {
    const char *path;
    remote_addr header; /* the address at which the file's first byte is mapped, or 0 */
    bool has_code;      /* some mapping of the file is executable */
    bool is_executable; /* the file is the main program */
    bool open_tried;    /* opening the file has been attempted, so `fd` is final */
    int fd;             /* -1 unless the file is open */
};

/* A file under a folder of --lib-path. */
struct library_file {
    const char *path;
    const char *identity; /* see first_page_identity; NULL until it is needed */
};

/* A thread's notes. */
struct core_thread {
    pid_t tid;
    struct regset regset;
};

struct core {
    Elf *elf;
    const uint8_t *bytes; /* the whole core file, mapped */
    size_t size;
    const char *executable, *sysroot; /* --exe and --sysroot, or NULL */
    text_list library_folders;        /* --lib-path */
    bool has_listed_libraries;
    LIST(struct library_file) libraries;
    LIST(struct core_segment) segments; /* sorted by address */
    /* The mappings in the NT_FILE note or else the link map, sorted by address. A core records no
     * inodes, so `inode` holds the file's index in `files`, plus 1. */
    mapping_list file_ranges;
    LIST(struct core_file) files;
    LIST(struct core_thread) threads; /* in the order of the file */
    struct reader auxv;               /* the auxiliary vector, from the NT_AUXV note */
    char name[sizeof(((struct elf_prpsinfo *)0)->pr_fname)]; /* the main thread's name */
};

/* core.c */

void core_close(struct target *target);
/* Returns the value for an AT_* key in the auxiliary vector, or 0. */
uint64_t core_auxv_value(const struct core *core, uint64_t key);

/* core_notes.c */

/* Reads the threads, the signal, the mapped files and the process's facts from a PT_NOTE
 * segment. */
void core_read_notes(struct target *target, const GElf_Phdr *segment);
/* Fills in `saved_threads`. The mappings must have been built. With `reads_code`, it also opens the
 * files whose instructions show which threads are in system calls. */
void core_decode_threads(struct target *target, bool reads_code);
pid_t core_inner_tid(struct target *target, pid_t tid);
/* Reads the command line and the rank from the top of the main thread's stack. Also sets
 * `inner_pid`. The threads must have been decoded. */
void core_read_command(struct target *target);

/* core_link_map.c */

/* Fills in `files` and `file_ranges` for a core that has no NT_FILE note. */
void core_read_link_map(struct target *target);

/* core_memory.c */

/* The segment that holds `address`, or NULL. */
const struct core_segment *core_segment_at(const struct core *core, remote_addr address);
/* Merges the segments and the file ranges into the target's mappings. */
void core_build_mappings(struct target *target);
size_t core_read_some(struct target *target, remote_addr from, void *to, size_t size);
void core_read_many(struct target *target, struct remote_read *reads, size_t count);
/* Like core_read_some, but reads only bytes that are in the core itself, and from one segment. */
size_t core_read_dumped(const struct core *core, remote_addr from, void *to, size_t size);

/* core_files.c */

int core_open_file(struct target *target, const char *path);
/* Returns a descriptor for the ELF file behind a file mapping, or -1 if the file that the process
 * had loaded cannot be found. The core owns the descriptor. */
int core_mapped_file_fd(struct target *target, const struct mapping *mapping);
/* Like core_mapped_file_fd, but returns a duplicate, which the caller closes. */
int core_open_mapped_file(struct target *target, const struct mapping *mapping, remote_addr header);
/* The layout of a mapped file. It is empty unless the core shows that to be an ELF file. */
struct elf_layout core_file_layout(struct target *target, struct core_file *file,
                                   struct arena *arena);

/* first_page.c */

/* The start of a file, which a core keeps for each ELF file that was loaded. */
struct first_page {
    _Alignas(Elf64_Ehdr) char bytes[MIN_PAGE_BYTES];
    size_t size; /* 0 if it could not be read */
};

void first_page_read(int fd, struct first_page *page);
bool first_page_is_elf(const struct first_page *page);
/* The build ID in hex, or NULL. */
const char *first_page_build_id(const struct first_page *page, struct arena *arena);
/* A text that is equal for two copies of one ELF file, even if one has been stripped. It differs
 * for the file's separate debug file, which has no code. It is empty for any other kind of file. */
const char *first_page_identity(const struct first_page *page, struct arena *arena);

/* core_file_search.c */

/* Looks for a file that is not where the process had it: beside --exe, and under --lib-path.
 * Returns the path of one that matches `loaded`, or NULL. */
const char *core_search_file(struct target *target, const struct core_file *file,
                             const struct first_page *loaded, struct arena *arena);

#endif
