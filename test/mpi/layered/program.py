"""program.py NAME: wrong programs of two ranks, for real-programs.sh."""

import sys

from mpi4py import MPI

world = MPI.COMM_WORLD


def locks() -> None:
    win = MPI.Win.Allocate(8, comm=world)  # @made
    win.Lock(world.rank)  # @own_lock
    world.Barrier()
    win.Lock(1 - world.rank)  # @next_lock


def mutexes() -> None:
    from mpi4py.util.sync import Mutex  # mpi4py 4 and later

    both = [Mutex(comm=world) for _ in range(2)]  # @mutexes
    both[world.rank].acquire()
    world.Barrier()
    both[1 - world.rank].acquire()  # @next_mutex


{"locks": locks, "mutexes": mutexes}[sys.argv[1]]()
