#!/bin/bash
# Programs over TCP, on loopback.
source "$(dirname "$0")/jobs.sh"

succeeds "the cases" "$run_cases" "${tcp[@]}"
passes "many regions and requests" 2 "${tcp[@]}" "$programs/limits" regions requests
faults_on_one_node "${tcp[@]}"
passes "windows with spawned workers" 1 "${tcp[@]}" "$programs/spawn"

says_once "no transport" '*own stack*cannot reach rank 1*"--mca btl self,tcp"*tcp: *I_MPI_PORT_RANGE*Allow a transport*' \
    2 "${tcp[@]}" env I_MPI_PORT_RANGE=70000 "$programs/drop_in/ring" mpi
passes "a site's FI_PROVIDER has no say in it" 2 "${tcp[@]}" -x FI_PROVIDER=efa "$programs/cases/bursts"
