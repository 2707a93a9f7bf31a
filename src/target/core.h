/* A core file as a target. */
#ifndef LWPSTACK_TARGET_CORE_H
#define LWPSTACK_TARGET_CORE_H

#include <gelf.h>
#include <sys/procfs.h>

#include "lwpstack/target.h"

/* A range of the process's memory, and how much of it the core was meant to hold. */
struct core_segment {
    remote_addr start, end;
    uint64_t offset, size;
    bool executable, writable;
};

struct core_file {
    const char *path;
    remote_addr header; /* where its first byte is mapped, or 0 */
    bool has_code, is_executable, open_tried;
    int fd;
};

struct core {
    Elf *elf;
    const uint8_t *bytes;
    size_t size;
    const char *executable, *sysroot;
    LIST(struct core_segment) segments; /* by address */
    mapping_list file_ranges; /* the same; an `inode` is 1 more than an index of `files` */
    LIST(struct core_file) files;
    struct reader auxv;
    char name[sizeof(((struct elf_prpsinfo *)0)->pr_fname)]; /* the main thread's */
};

/* core.c */

void core_close(struct target *target);
/* A value of the auxiliary vector, or 0. */
uint64_t core_auxv_value(const struct core *core, uint64_t key);

/* core_notes.c */

void core_read_notes(struct target *target, const GElf_Phdr *segment);
pid_t core_inner_tid(struct target *target, pid_t tid);
/* The command line and the rank, from the top of the main stack. */
void core_read_command(struct target *target);

/* core_memory.c */

void core_build_mappings(struct target *target);
size_t core_read_some(struct target *target, remote_addr from, void *to, size_t size);
void core_read_many(struct target *target, struct remote_read *reads, size_t count);
/* The same with no help from files. */
size_t core_read_dumped(const struct core *core, remote_addr from, void *to, size_t size);

/* core_files.c */

int core_open_file(struct target *target, const char *path);
/* The ELF file behind a mapping, if it is the one that was loaded. The first is the core's to
 * close, and the second the caller's. Otherwise -1. */
int core_mapped_file_fd(struct target *target, const struct mapping *mapping);
int core_open_mapped_file(struct target *target, const struct mapping *mapping, remote_addr header);
/* By the headers of its file. */
bool core_range_is_code(struct target *target, const struct mapping *range);

#endif
