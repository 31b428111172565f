#!/bin/bash
source "$(dirname "$0")/jobs.sh"

passes_cleanly "notified access" 2 --mca btl self,verbs --mca osc_farside_report 1 ./glue-notify
expect "over verbs" 0 "*  verbs*: among 0-1*" echo "$output"
