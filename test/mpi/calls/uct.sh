#!/bin/bash
source "$(dirname "$0")/jobs.sh"

passes_cleanly "notified access" 2 --mca btl self,uct --mca osc_farside_report 1 ./glue-notify
expect "over uct" 0 "*  uct*: among 0-1*" echo "$output"
