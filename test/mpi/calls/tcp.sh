#!/bin/bash
# Across a network requests are really pending, and operations go as messages.
source "$(dirname "$0")/jobs.sh"

tcp=(--mca btl "self,tcp")
passes_cleanly "windows" 2 "${tcp[@]}" ./glue-windows
passes_cleanly "requests" 2 "${tcp[@]}" ./glue-requests
passes_cleanly "requests in threads" 2 "${tcp[@]}" ./glue-requests threads
passes_cleanly "notified access" 2 "${tcp[@]}" ./glue-notify
passes_cleanly "MPI_T" 3 "${tcp[@]}" --mca osc_farside_report 1 --mca osc_base_verbose 1 \
    ./glue-counted active_message
expect "the report" 0 "*  tcp*: among 0-1*put * active_message * 22 * 704*errors: 4*" echo "$output"
expect "the choice of transport is explained" 0 "*rank 0 (*): osc: *tcp (*" echo "$output"
expect "a list that excludes shared memory is pointed out" 0 "*within a node go over tcp*Take vader*ok" \
    job 2 --mca btl ^vader,sm,openib,uct,ofi ./glue-notify
