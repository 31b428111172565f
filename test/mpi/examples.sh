#!/bin/bash
# Each example checks its own result.
source "$(dirname "$0")/jobs.sh"

bin=$(dirname "$(command -v "${MPICC:-mpicc}")")
"$bin/mpifort" -o "$scratch/halo" "$top/examples/halo.f90"
for btl in self,vader self,tcp; do
    options=(3 --mca btl "$btl")
    expect "hash table on $btl" 0 '*: correct' job "${options[@]}" "$build/examples/hash_table"
    expect "stencil on $btl" 0 '*: correct' job "${options[@]}" "$build/examples/stencil"
    expect "mpi_f08 on $btl" 0 '*: correct' job "${options[@]}" "$scratch/halo"
    expect "mpi4py on $btl" 0 '*: correct' \
        job "${options[@]}" "$bin/python3" "$top/examples/work_queue.py"
done
