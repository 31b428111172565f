#!/bin/bash
# The cases on two nodes, with the preloaded host, under each MPI that configure was given.
source "$(dirname "$0")/../expect.sh"

for mpicc in $ALL_MPICCS; do
    cases=
    # Other tests give the first MPI all of them, though not always with this host.
    [[ $mpicc != "$MPICC" ]] || cases=atomicity_and_order
    CASES=$cases succeeds "under $mpicc" \
        "$top/test/lab/two-nodes" "$top/test/pmpi/under" "$mpicc" mpi/run-cases
    [[ $mpicc == "$MPICC" ]] ||
        succeeds "hard networks under $mpicc" "$top/test/pmpi/under" "$mpicc" mpi/drop_in/networks.sh
done
