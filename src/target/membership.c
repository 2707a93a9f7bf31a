/* Reads a process's place in a distributed job from the variables that launchers set. */
#include <stdlib.h>
#include <string.h>

#include "lwpstack/target.h"

#define MAX_NUMBER_DIGITS 9

/* When one launcher starts another, as srun may start torchrun, both set their variables. The first
 * row whose rank is a number counts. The local variables are given only for a launcher that puts
 * consecutive ranks on a host, or where they show that all ranks are on one. */
static const struct launcher {
    const char *rank, *size, *local_rank, *local_size;
    enum rank_source source;
} launchers[] = {
    {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", RANK_SOURCE_FRAMEWORK},
    {"HOROVOD_RANK", "HOROVOD_SIZE", "HOROVOD_LOCAL_RANK", "HOROVOD_LOCAL_SIZE",
     RANK_SOURCE_FRAMEWORK},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", NULL, "OMPI_COMM_WORLD_LOCAL_SIZE",
     RANK_SOURCE_MPI},
    {"PMIX_RANK", "SLURM_STEP_NUM_TASKS", NULL, NULL, RANK_SOURCE_MPI},
    {"PMI_RANK", "PMI_SIZE", NULL, "MPI_LOCALNRANKS", RANK_SOURCE_MPI},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", NULL, NULL, RANK_SOURCE_SLURM},
};

/* Together, these tell one job from another. An address does not, as each host may spell it in its
 * own way. */
static const char *const job_variables[] = {"MASTER_PORT", "HOROVOD_GLOO_RENDEZVOUS_PORT",
                                            "PMIX_NAMESPACE", "SLURM_JOB_ID"};

static const char *value_of(const text_list *environment, const char *name)
{
    FOR_EACH (variable, environment) {
        if (name && text_starts_with(*variable, name) && (*variable)[strlen(name)] == '=')
            return *variable + strlen(name) + 1;
    }
    return NULL;
}

/* Returns -1 unless the variable holds a number. */
static int number_of(const text_list *environment, const char *name)
{
    const char *value = value_of(environment, name) ?: "";
    size_t digits = strspn(value, "0123456789");
    return digits && digits <= MAX_NUMBER_DIGITS && !value[digits] ? (int)strtol(value, NULL, 10)
                                                                   : -1;
}

static void read_local_ranks(const text_list *environment, const struct launcher *launcher,
                             struct membership *membership)
{
    struct world *world = &membership->world;
    int count = number_of(environment, launcher->local_size);
    int index =
        count == world->size ? membership->rank : number_of(environment, launcher->local_rank);
    if (count < 1)
        return;
    *world = (struct world){.source = world->source, .size = world->size, .job = world->job};
    if (index < 0 || index >= count || index > membership->rank ||
        membership->rank - index + count > world->size)
        return;
    world->first_local = membership->rank - index;
    world->local_count = count;
}

struct membership membership_from_environment(const text_list *environment)
{
    struct membership membership = {0};
    for (size_t i = 0; i < COUNT_OF(job_variables); i++) {
        const char *value = value_of(environment, job_variables[i]);
        if (value)
            membership.world.job = text_hash(membership.world.job + i, value);
    }
    membership.world.local_inferred =
        text_is_loopback(value_of(environment, "MASTER_ADDR") ?: "") ||
        number_of(environment, "SLURM_JOB_NUM_NODES") == 1;
    for (const struct launcher *launcher = launchers; launcher < launchers + COUNT_OF(launchers);
         launcher++) {
        int rank = number_of(environment, launcher->rank);
        if (rank < 0)
            continue;
        membership_set(&membership, launcher->source, rank, number_of(environment, launcher->size));
        read_local_ranks(environment, launcher, &membership);
        break;
    }
    return membership;
}

void membership_set(struct membership *membership, enum rank_source source, int rank, int size)
{
    struct world *world = &membership->world;
    size = size > rank ? size : 0;
    if (!membership->has_rank || membership->rank != rank || world->size != size)
        world->first_local = world->local_count = 0;
    membership->has_rank = true;
    membership->rank = rank;
    world->source = source;
    world->size = size;
    if (world->local_count)
        world->local_inferred &= world->local_count == size;
    else if (world->local_inferred)
        world->local_count = size;
}
