#!/bin/bash
# What takes minutes, or 9 GiB of memory.
export JOB_SECONDS=${JOB_SECONDS:-900}
source "$(dirname "$0")/jobs.sh"

for btl in self,vader self,tcp self,uct self,ofi; do
    for limit in regions requests windows datatype transfer; do
        passes "$limit on $btl" 2 --mca btl $btl "$programs/limits" $limit
    done
    passes "64 ranks on $btl" 64 --host localhost:1 --mca btl $btl "$programs/crowd"
done
