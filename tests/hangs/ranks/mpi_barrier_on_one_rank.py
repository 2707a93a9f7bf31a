"""Only rank 0 calls Barrier, while rank 1 has gone on to Bcast. Both spin.

python: mpi
start: mpirun 2
verdict: finding
kind: collective-mismatch
says: rank 0 is in Barrier from write_results .*; rank 1 in Bcast from share_settings
busy: rank 0
busy: rank 1
"""
from mpi4py import MPI

world = MPI.COMM_WORLD


def write_results():
    print("ready", flush=True)
    world.Barrier()


def share_settings():
    world.Bcast(bytearray(8), root=0)


world.Barrier()
if world.rank == 0:
    write_results()
share_settings()
