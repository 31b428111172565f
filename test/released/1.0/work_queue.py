"""Count primes with mpi4py. Threads on all ranks draw tasks from one counter on rank 0.

    farside mpirun -np 4 python3 work_queue.py
"""

import sys
from array import array
from concurrent.futures import ThreadPoolExecutor
from math import isqrt

from mpi4py import MPI

TASKS = 200
NUMBERS_PER_TASK = 100
PRIMES = 2262  # below 20,000
THREADS = 2
NEXT_TASK, TOTAL = 0, 1  # places in rank 0's window


def is_prime(number: int) -> bool:
    return number > 1 and all(number % divisor for divisor in range(2, isqrt(number) + 1))


def fetch_and_add(window: MPI.Win, place: int, amount: int) -> int:
    operand, before = array("q", [amount]), array("q", [0])
    window.Fetch_and_op(operand, before, 0, place, MPI.SUM)
    window.Flush(0)
    return before[0]


def work(window: MPI.Win) -> None:
    while (task := fetch_and_add(window, NEXT_TASK, 1)) < TASKS:
        numbers = range(task * NUMBERS_PER_TASK, (task + 1) * NUMBERS_PER_TASK)
        fetch_and_add(window, TOTAL, sum(map(is_prime, numbers)))


def main() -> int:
    world = MPI.COMM_WORLD
    counters = array("q", [0, 0])
    window = MPI.Win.Create(counters, counters.itemsize, comm=world)
    window.Lock_all()
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(work, [window] * THREADS))
    world.Barrier()
    total = fetch_and_add(window, TOTAL, 0)
    window.Unlock_all()
    window.Free()

    if world.rank == 0:
        print(f"{total} primes on {world.size} ranks: {'correct' if total == PRIMES else 'WRONG'}")
    return int(total != PRIMES)


if __name__ == "__main__":
    sys.exit(main())
