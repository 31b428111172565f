#!/bin/bash
# The MPI tests, with the preloaded host, under each MPI that configure was given. With LONG,
# the slower ones instead.
source "$(dirname "$0")/../expect.sh"

for mpicc in ${ALL_MPICCS:-$(command -v mpicc)}; do
    tests=(pmpi/preloading.sh)
    # The other tests use the MPI of the build's own programs, with the component if it has one.
    if [[ ${LONG:-} && $mpicc == "${MPICC:-}" ]]; then
        tests=(mpi/run-cases)
    elif [[ ${LONG:-} ]]; then
        tests=(mpi/one-node.sh mpi/tcp.sh)
        [[ ! -e $build/.libs/farside_lines_dwarf.so ]] || tests+=(mpi/explanations.sh)
    elif [[ $mpicc != "${MPICC:-}" ]]; then
        tests+=(mpi/calls/windows.sh mpi/calls/settings.sh mpi/run-cases mpi/calls/tcp.sh)
        [[ ! -e $build/.libs/farside_lines_dwarf.so ]] || tests+=(mpi/real-programs.sh mpi/drop_in/one-node.sh)
    elif [[ $TEST_HOST == component ]]; then
        tests+=(mpi/calls/windows.sh)
        for btl in uct ofi; do [[ ! -e $build/.libs/farside_btl_$btl.so ]] || tests+=("mpi/calls/$btl.sh"); done
    fi
    "$top/test/pmpi/under" "$mpicc" "${tests[@]}" || failures=1
done
