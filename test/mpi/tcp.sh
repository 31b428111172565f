#!/bin/bash
# Programs over TCP, on loopback.
source "$(dirname "$0")/jobs.sh"

succeeds "the cases" "$run_cases" "${tcp[@]}"
passes "many regions and requests" 2 "${tcp[@]}" "$programs/limits" regions requests
faults_on_one_node "${tcp[@]}"

mkdir "$scratch/plugins"
ln -s "$build"/.libs/farside_{osc_rdma,btl_sm}.so "$scratch/plugins"
refuses "no transport" '*cannot reach rank 1*"--mca btl self,tcp"*tcp: *Allow a transport*' \
    2 "${tcp[@]}" --mca farside_component_path "$scratch/plugins" "$programs/refused_window" 8
