/* The functions of libraries that wait for other ranks, for the GPU or for a task elsewhere. They
 * are known by their frames, since many of them spin, and the others sleep on a futex that tells
 * nothing. A function that is missing here is shown as an ordinary call. */
#include <string.h>

#include "lwpstack/model_code.h"

#define TORCH "torch/distributed/distributed_c10d.py"
#define HOROVOD "horovod/torch/mpi_ops.py"

enum {
    TAKES_WORK = 1, /* as in struct known_call */
    ANY_THREAD = 2, /* a thread of the library's own may make the call for the program */
};

/* A row matches every function whose name begins with `function`. The first match counts. */
struct call_row {
    const char *function, *file;
    enum call_kind kind;
    unsigned flags;
    const char *name; /* NULL means the function's own */
};

static const struct call_row python_calls[] = {
    {"init_process_group", TORCH, CALL_RENDEZVOUS, 0, NULL},
    {"new_group", TORCH, CALL_COLLECTIVE, 0, NULL},
    {"new_subgroups", TORCH, CALL_COLLECTIVE, 0, NULL},
    {"destroy_process_group", TORCH, CALL_COLLECTIVE, 0, NULL},
    {"all_", TORCH, CALL_COLLECTIVE, 0, NULL},
    {"reduce", TORCH, CALL_COLLECTIVE, 0, NULL},
    {"gather", TORCH, CALL_COLLECTIVE, 0, NULL},
    {"barrier", TORCH, CALL_COLLECTIVE, 0, NULL},
    {"monitored_barrier", TORCH, CALL_COLLECTIVE, 0, NULL},
    {"broadcast", TORCH, CALL_COLLECTIVE, TAKES_WORK, NULL},
    {"scatter", TORCH, CALL_COLLECTIVE, TAKES_WORK, NULL},
    {"send", TORCH, CALL_MESSAGE, 0, NULL},
    {"recv", TORCH, CALL_MESSAGE, TAKES_WORK, NULL},

    {"init", "horovod/common/basics.py", CALL_RENDEZVOUS, 0, "hvd.init"},
    {"shutdown", "horovod/common/basics.py", CALL_COLLECTIVE, 0, "hvd.shutdown"},
    {"allreduce", HOROVOD, CALL_COLLECTIVE, 0, NULL},
    {"allgather", HOROVOD, CALL_COLLECTIVE, 0, NULL},
    {"alltoall", HOROVOD, CALL_COLLECTIVE, 0, NULL},
    {"reducescatter", HOROVOD, CALL_COLLECTIVE, 0, NULL},
    {"grouped_", HOROVOD, CALL_COLLECTIVE, 0, NULL},
    {"barrier", HOROVOD, CALL_COLLECTIVE, 0, NULL},
    {"join", HOROVOD, CALL_COLLECTIVE, 0, "hvd.join"},
    {"synchronize", HOROVOD, CALL_COLLECTIVE, 0, "hvd.synchronize"},
    {"broadcast", HOROVOD, CALL_COLLECTIVE, TAKES_WORK, NULL},
    {"broadcast_", "horovod/torch/functions.py", CALL_COLLECTIVE, TAKES_WORK, NULL},
    {"synchronize", "horovod/torch/optimizer.py", CALL_COLLECTIVE, 0, "the optimizer's allreduce"},

    {"_try_get_data", "torch/utils/data/dataloader.py", CALL_LOADER, 0, NULL},

    {"get_objects", "ray/_private/worker.py", CALL_REMOTE_RESULT, 0, "Ray"},
    {"wait", "ray/_private/worker.py", CALL_REMOTE_RESULT, 0, "Ray"},
    {"result", "distributed/client.py", CALL_REMOTE_RESULT, 0, "Dask"},
    {"gather", "distributed/client.py", CALL_REMOTE_RESULT, 0, "Dask"},
    {"wait", "distributed/client.py", CALL_REMOTE_RESULT, 0, "Dask"},
    {"__next__", "distributed/client.py", CALL_REMOTE_RESULT, 0, "Dask"},
};

static const struct call_row native_calls[] = {
    {"c10d::Reducer::finalize_backward", NULL, CALL_COLLECTIVE, ANY_THREAD, "DDP's backward"},
    {"c10d::Reducer::sync_bucket_indices", NULL, CALL_COLLECTIVE, 0, "DDP's forward"},
    {"c10d::broadcast_coalesced", NULL, CALL_COLLECTIVE, 0, "DDP's broadcast"},
    {"c10d::verify_params_across_processes", NULL, CALL_COLLECTIVE, 0, "DDP's constructor"},
    {"c10d::Work::wait", NULL, CALL_COLLECTIVE, 0, "Work.wait"},
    {"c10d::ProcessGroup::Work::wait", NULL, CALL_COLLECTIVE, 0, "Work.wait"},
    {"c10d::ProcessGroupNCCL::WorkNCCL::wait", NULL, CALL_COLLECTIVE, 0, "Work.wait"},
    {"c10d::ProcessGroupGloo::SendWork::wait", NULL, CALL_MESSAGE, 0, "isend's wait"},
    {"c10d::ProcessGroupGloo::RecvWork::wait", NULL, CALL_MESSAGE, TAKES_WORK, "irecv's wait"},

    /* Open MPI's own functions jump to these, and so leave no frame. */
    {"ompi_mpi_init", NULL, CALL_RENDEZVOUS, 0, "Init"},
    {"ompi_mpi_finalize", NULL, CALL_COLLECTIVE, 0, "Finalize"},

    {"cudaStreamSynchronize", NULL, CALL_GPU, ANY_THREAD, NULL},
    {"cudaDeviceSynchronize", NULL, CALL_GPU, ANY_THREAD, NULL},
    {"cudaEventSynchronize", NULL, CALL_GPU, 0, NULL},
    {"cudaMemcpy", NULL, CALL_GPU, 0, NULL},
    {"cuStreamSynchronize", NULL, CALL_GPU, ANY_THREAD, NULL},
    {"cuCtxSynchronize", NULL, CALL_GPU, ANY_THREAD, NULL},
    {"cuEventSynchronize", NULL, CALL_GPU, 0, NULL},
    {"cuMemcpy", NULL, CALL_GPU, 0, NULL},
    {"nccl", NULL, CALL_GPU, 0, NULL},
    {"pnccl", NULL, CALL_GPU, 0, NULL},
};

/* These are without the prefix MPI_. Any other function of MPI is taken to pass a message. */
static const struct call_row mpi_calls[] = {
    {"Init", NULL, CALL_RENDEZVOUS, 0, NULL},
    {"Finalize", NULL, CALL_COLLECTIVE, 0, NULL},
    {"All", NULL, CALL_COLLECTIVE, 0, NULL},
    {"Barrier", NULL, CALL_COLLECTIVE, 0, NULL},
    {"Reduce", NULL, CALL_COLLECTIVE, 0, NULL},
    {"Gather", NULL, CALL_COLLECTIVE, 0, NULL},
    {"Scan", NULL, CALL_COLLECTIVE, 0, NULL},
    {"Exscan", NULL, CALL_COLLECTIVE, 0, NULL},
    {"Neighbor_", NULL, CALL_COLLECTIVE, 0, NULL},
    {"Comm_", NULL, CALL_COLLECTIVE, 0, NULL},
    {"Cart_", NULL, CALL_COLLECTIVE, 0, NULL},
    {"Win_", NULL, CALL_COLLECTIVE, 0, NULL},
    {"File_", NULL, CALL_COLLECTIVE, 0, NULL},
    {"Bcast", NULL, CALL_COLLECTIVE, TAKES_WORK, NULL},
    {"Scatter", NULL, CALL_COLLECTIVE, TAKES_WORK, NULL},
    {"Send", NULL, CALL_MESSAGE, 0, NULL},
    {"Ssend", NULL, CALL_MESSAGE, 0, NULL},
    {"", NULL, CALL_MESSAGE, TAKES_WORK, NULL},
};

const char *frame_mpi_function(const struct frame *frame)
{
    const char *name = frame->function ?: "";
    if (*name == 'P')
        name++;
    if (frame->kind != FRAME_NATIVE || *name != 'M' || !text_starts_with(name, "MPI_"))
        return NULL;
    return name + strlen("MPI_");
}

static const struct call_row *find_row(const struct call_row *rows, size_t count,
                                       const struct frame *frame, const char *function)
{
    for (const struct call_row *row = rows; row < rows + count; row++) {
        if ((*row->function == *function || !*row->function) &&
            text_starts_with(function, row->function) &&
            (!row->file || frame_is(frame, row->file, NULL)))
            return row;
    }
    return NULL;
}

bool known_call_is_in_file(const char *file)
{
    /* These have the decorators and helpers of the calls, which make new objects for each call. */
    static const char *const helpers[] = {
        "ray/_private/client_mode_hook.py", "ray/_private/auto_init_hook.py",
        "torch/distributed/c10d_logger.py", "-packages/distributed/utils.py"};
    for (size_t i = 0; origin_is_package_path(file) && i < COUNT_OF(helpers); i++) {
        if (text_ends_with(file, helpers[i]))
            return true;
    }
    for (size_t i = 0; origin_is_package_path(file) && i < COUNT_OF(python_calls); i++) {
        if (text_ends_with(file, python_calls[i].file))
            return true;
    }
    return false;
}

static const struct call_row *row_of(const struct frame *frame)
{
    if (!frame->function || frame->guessed || frame->plumbing)
        return NULL;
    if (frame->kind == FRAME_PYTHON)
        return find_row(python_calls, COUNT_OF(python_calls), frame, frame->function);
    const char *mpi_function = frame_mpi_function(frame);
    if (mpi_function)
        return find_row(mpi_calls, COUNT_OF(mpi_calls), frame, mpi_function);
    return find_row(native_calls, COUNT_OF(native_calls), frame, frame->function);
}

bool frame_is_known_call(const struct frame *frame)
{
    return row_of(frame);
}

/* Whether the thread began in this frame's function, as NCCL's own threads do in its functions. */
static bool starts_thread(const struct thread *thread, const struct frame *frame)
{
    const struct frame *end = thread->frames.items + thread->frames.count;
    for (const struct frame *caller = frame + 1; caller < end; caller++) {
        if (frame_origin(caller) < SYSTEM_NATIVE &&
            !text_starts_with(caller->function ?: "", "nccl"))
            return false;
    }
    return !thread->native_truncated;
}

/* The outermost call counts, as all_gather_object is built on all_gather, and that on Work::wait.
 */
static struct known_call find_call(const struct thread *thread, unsigned required_flags)
{
    struct known_call call = {0};
    bool from_own_code = false;
    FOR_EACH (frame, &thread->frames) {
        from_own_code = frame->kind == FRAME_PYTHON && frame_origin(frame) == OWN_PYTHON;
        if (from_own_code || (frame->kind == FRAME_PYTHON && frame_role(frame) == FRAME_FORKS))
            break;
        const struct call_row *row = row_of(frame);
        if (!row || (required_flags & ~row->flags) ||
            (row->kind == CALL_GPU && starts_thread(thread, frame)))
            continue;
        call = (struct known_call){.kind = row->kind,
                                   .name = row->name ?: frame_mpi_function(frame) ?: frame->function,
                                   .frame = frame,
                                   .takes_work = row->flags & TAKES_WORK,
                                   .on_gpu = call.on_gpu || row->kind == CALL_GPU};
    }
    /* A runtime's daemons also wait for results, as part of their routine. */
    return call.kind == CALL_REMOTE_RESULT && !from_own_code ? (struct known_call){0} : call;
}

static bool is_interpreter_frame(const struct frame *frame)
{
    return frame->kind == FRAME_PYTHON || frame->plumbing;
}

struct known_call known_call_of(const struct process *process, const struct thread *thread)
{
    if (thread->task)
        return (struct known_call){0};
    bool is_helper = process->python_version && thread->tid != process->pid;
    for (size_t i = 0; is_helper && i < thread->frames.count; i++)
        is_helper = !is_interpreter_frame(&thread->frames.items[i]);
    return find_call(thread, is_helper ? ANY_THREAD : 0);
}
