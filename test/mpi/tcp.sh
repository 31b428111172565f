#!/bin/bash
# Programs over TCP, on loopback.
source "$(dirname "$0")/jobs.sh"

succeeds "the cases" "$run_cases" "${tcp[@]}"
passes "many regions and requests" 2 "${tcp[@]}" "$programs/limits" regions requests
faults_on_one_node "${tcp[@]}"
passes "windows with spawned workers" 1 "${tcp[@]}" "$programs/spawn"

refuses "no transport" '*cannot reach rank 1*"--mca btl self,tcp"*tcp: *btl_tcp_port_min_v4*Allow a transport*' \
    2 "${tcp[@]}" -x FARSIDE_MCA_btl_tcp_port_min_v4=none "$programs/refused_window" 8
passes "a site's FI_PROVIDER has no say in it" 2 "${tcp[@]}" -x FI_PROVIDER=efa "$programs/cases/bursts"
