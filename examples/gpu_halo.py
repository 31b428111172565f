"""Exchange a halo between CuPy arrays with mpi4py, and sum into one on rank 0.

    farside mpirun -np 2 python3 gpu_halo.py
"""

import sys

import cupy
from mpi4py import MPI

ROWS, COLUMNS = 512, 64  # column 0 is the halo, and the last goes to the next rank's
STEPS = 3


def main() -> int:
    world = MPI.COMM_WORLD
    node = world.Split_type(MPI.COMM_TYPE_SHARED)
    cupy.cuda.Device(node.rank % cupy.cuda.runtime.getDeviceCount()).use()
    stream = cupy.cuda.get_current_stream()

    grid = cupy.full((ROWS, COLUMNS), world.rank + 1, dtype="float64")
    total = cupy.full((ROWS, COLUMNS), 0, dtype="float64")
    stream.synchronize()
    grid_window = MPI.Win.Create(grid, grid.itemsize, comm=world)
    total_window = MPI.Win.Create(total, total.itemsize, comm=world)
    halo = MPI.DOUBLE.Create_subarray((ROWS, COLUMNS), (ROWS, 1), (0, 0)).Commit()
    edge = MPI.DOUBLE.Create_subarray((ROWS, COLUMNS), (ROWS, 1), (0, COLUMNS - 1)).Commit()

    for _ in range(STEPS):
        grid *= 2
        stream.synchronize()  # MPI knows nothing of the kernel that is still running
        grid_window.Fence()
        grid_window.Put((grid, 1, edge), (world.rank + 1) % world.size, (0, 1, halo))
        grid_window.Fence()

    total_window.Fence()
    total_window.Accumulate(grid, 0, op=MPI.SUM)
    total_window.Fence()

    scale = 2**STEPS
    previous = (world.rank - 1) % world.size
    row = [scale * (previous + 1)] + [scale * (world.rank + 1)] * (COLUMNS - 1)
    correct = grid.tolist() == [row] * ROWS
    if world.rank == 0:
        correct &= total.tolist() == [[scale * sum(range(world.size + 1))] * COLUMNS] * ROWS
    correct = world.allreduce(correct, MPI.LAND)
    for handle in (grid_window, total_window, halo, edge, node):
        handle.Free()

    if world.rank == 0:
        print(f"{STEPS} steps on {world.size} ranks: {'correct' if correct else 'WRONG'}")
    return int(not correct)


if __name__ == "__main__":
    sys.exit(main())
