"""A pipeline with notified access from mpi4py: each rank adds its number to a running total, and
passes that on.

    export PYTHONPATH=$(pkg-config --variable=pythondir farside)
    farside mpirun -np 4 python3 pipeline.py
"""

from array import array

import farside_notify as notify
from mpi4py import MPI

STEPS = 50


def main() -> None:
    rank, ranks = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
    inbox = array("i", range(STEPS))
    totals = array("i", inbox)
    win = MPI.Win.Create(inbox, inbox.itemsize, comm=MPI.COMM_WORLD)
    notify.Set_num_notify(win, STEPS)

    win.Lock_all()
    for step in range(STEPS):
        if rank > 0 and not notify.Wait_notify(win, step, 1, timeout=60):
            raise TimeoutError("nothing came from the rank before")
        totals[step] = inbox[step] + rank
        if rank < ranks - 1:
            notify.Put_notify(win, memoryview(totals)[step : step + 1], rank + 1, index=step, target=step)
    win.Unlock_all()
    win.Free()

    if list(totals) != [step + rank * (rank + 1) // 2 for step in range(STEPS)]:
        raise ValueError(f"wrong totals on rank {rank}")
    if rank == ranks - 1:
        print(f"pipeline of {ranks} ranks: correct")


if __name__ == "__main__":
    main()
