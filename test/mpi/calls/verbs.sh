#!/bin/bash
source "$(dirname "$0")/jobs.sh"
source "$top/test/lab/rdma.sh"

passes_cleanly "notified access" 2 --mca btl self,verbs --mca btl_verbs_if_include "${ports[0]}" \
    --mca osc_farside_report 1 ./glue-notify
expect "over verbs" 0 "*  verbs*: among 0-1*" echo "$output"
