#!/bin/bash
# Device memory on the stand-in: the cases, the refusals, and the tools that explain a job.
source "$(dirname "$0")/stand-in.sh"

cases "the cases on shared memory" 10
cases "the cases over TCP" 10 "${tcp[@]}"

build_behaviour
behaviour=$scratch/behaviour
passes "neighbours copy by IPC" 2 "$behaviour" ipc
passes "a datatype spans host and device memory" 2 "$behaviour" scattered
expect "a buffer overruns its allocation" 0 "*the origin buffer has 44 bytes*ends after 40*ok" \
    job 2 "$behaviour" overrun

echo 'int hipInit(unsigned flags) { return 0; }' |
    "${CC:-cc}" -shared -fPIC -x c - -o "$scratch/libamdhip64.so"
passes "reserved host memory is taken" 2 "$behaviour" reserved
mkdir "$scratch/dev"
expect "unreachable memory is named" 0 \
    "*the origin buffer at*rocm*the result buffer at*the compare buffer at*its memory at*ok" \
    job 2 env FARSIDE_SYSTEM_ROOT="$scratch" sh -c 'exec "$0" unreachable 9>"$1"' "$behaviour" "$scratch/dev/kfd"
expect "an MPI that knows no GPU gets no window" 0 "farside farside farside ok" \
    job 2 "$behaviour" other_vendor
MPICH_GPU_SUPPORT_ENABLED=1 expect "one that takes another vendor's memory does" 0 \
    "*own stack serves a window*rocm*farside mpi farside ok" job 2 "$behaviour" other_vendor

expect "the checker reads device buffers" 0 "*a buffer changed too soon*MPI_Put*ok" \
    job 2 --mca osc_farside_check 1 "$behaviour" changed_too_soon
expect "and finds no fault with a correct program" 0 ok \
    job 2 --mca osc_farside_check 1 "$scratch/strided_types"
passes "a report and a timeline are written" 2 --mca osc_farside_report "$scratch/report.json" \
    --mca osc_farside_trace "$scratch/trace.json" "$scratch/requests"
succeeds "the report has the accumulates" grep -q get_accumulate "$scratch/report.json"
succeeds "the timeline has the requests" grep -q MPI_Rget "$scratch/trace.json"

python=$(dirname "$(command -v "${MPICC:-mpicc}")")/python3
expect "the example with mpi4py" 0 '*: correct' \
    job 3 env PYTHONPATH="$top/test/device/stand-in" "$python" -B "$top/examples/gpu_halo.py"

"${MPICC:-mpicc}" -O1 -pthread "$top/bench/device_yardstick.c" -o "$scratch/yardstick" -ldl
expect "the yardstick checks its rows" 0 $'8 *\n4096 *\nok' job 2 "$scratch/yardstick" accumulate device device 4096
