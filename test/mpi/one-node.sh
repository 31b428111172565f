#!/bin/bash
# Programs on shared memory.
source "$(dirname "$0")/jobs.sh"

succeeds "the cases" "$run_cases"
CASES="progress_while_computing unlock_and_flush_completion" \
    succeeds "large transfers without single copy" "$run_cases" --mca btl_sm_single_copy false
passes "many regions, windows and requests" 2 "$programs/limits" regions windows requests
passes "more ranks than cores" 12 --host localhost:1 "$programs/crowd"
CASES=write_tracked_window succeeds "a large put into tracked pages" env CASE_BULK=1 "$run_cases"
passes "windows with spawned workers" 1 "$programs/spawn"
passes "signals and sockets" 2 "$programs/good_neighbour"
passes "lazy pages, fork, threads and both ways to copy" 2 "$programs/neighbours" lazy fork threads ways
passes "attached memory by load and store" 2 --mca osc_farside_progress_thread false "$programs/neighbours" attached
passes "pairs of ranks cost no memory" 24 "$programs/neighbours" pairs
faults_on_one_node

says_once "no memory" "*rank 2 *cannot make a window*no memory*Ask for less*" 3 "$programs/refused_window" $((1 << 50))

passes "MPI_Alloc_mem is the MPI's own, unless its info says otherwise" 1 "$programs/alloc_mem" heap shared
export FARSIDE_MCA_mpool_farside_enable=true
passes "or a parameter does" 1 "$programs/alloc_mem" shared shared
settings=("btl self,tcp" "btl_sm_backing_directory $scratch/missing")
[[ $TEST_HOST == mpich ]] || settings+=("osc sm")
for setting in "${settings[@]}"; do
    # shellcheck disable=SC2086
    passes "MPI_Alloc_mem uses the heap with $setting" 1 --mca $setting "$programs/alloc_mem" heap heap
done
