/* Finds a thread's pthread_t among known candidates, when its registers do not give it. */
#include "lwpstack/target_arch.h"

void lwp_match_pthread(struct target *target, struct lwp *lwp, const address_list *pointers)
{
    /* The offset of the TID in struct pthread: in musl 1.2, in musl 1.1 and in glibc. In all of
     * them, the struct begins with its own address. */
    static const size_t tid_offsets[] = {0x30, 0x38, GLIBC_TID_OFFSET};
    pid_t tid = lwp_inner_tid(target, lwp->tid) ?: lwp->tid;
    /* Except in the main thread, struct pthread lies right above the thread's stack. So if the
     * stack pointer is known, only the first candidate above it can match. */
    bool nearest_only = lwp->asleep && lwp->tid != target_facts(target)->pid;
    FOR_EACH (pointer, pointers) {
        uint8_t bytes[GLIBC_TID_OFFSET + sizeof(tid)];
        if (nearest_only && *pointer < lwp->registers.value[arch.sp])
            continue;
        struct reader descriptor =
            reader_of(bytes, target_read_some(target, *pointer, bytes, sizeof(bytes)));
        for (size_t i = 0; i < COUNT_OF(tid_offsets); i++) {
            if (reader_uint_at(&descriptor, 0, sizeof(*pointer)) == *pointer &&
                (pid_t)reader_uint_at(&descriptor, tid_offsets[i], sizeof(tid)) == tid)
                lwp->thread_pointer = *pointer;
        }
        if (nearest_only || lwp->thread_pointer)
            break;
    }
}
