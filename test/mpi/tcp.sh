#!/bin/bash
# Programs over TCP, on loopback.
source "$(dirname "$0")/jobs.sh"

succeeds "the cases" "$run_cases" "${tcp[@]}"
passes "many regions and requests" 2 "${tcp[@]}" "$programs/limits" regions requests
faults_on_one_node "${tcp[@]}"
passes "windows with spawned workers" 1 "${tcp[@]}" "$programs/spawn"

refuses "no transport" '*cannot reach rank 1*"--mca btl self,tcp"*tcp: *Allow a transport*' \
    2 "${tcp[@]}" -x FI_PROVIDER=none "$programs/refused_window" 8
