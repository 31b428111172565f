#!/bin/bash
# Jobs in a /dev/shm of their own, as small as Docker's.
[[ ${OWN_SHM:-} ]] || OWN_SHM=1 exec unshare --mount "$0"
source "$(dirname "$0")/jobs.sh"
mount -t tmpfs -o size=64m shm /dev/shm
export TMPDIR=$scratch

passes "windows larger than /dev/shm" 2 "$programs/neighbours" lazy
export FARSIDE_MCA_btl_sm_backing_directory=/dev/shm
expect "a full /dev/shm is named, and the MPI is asked" '*' '*own stack serves a window*/dev/shm*--shm-size*' \
    job 2 "$programs/refused_window" $((64 << 20))

# mpirun clears away Open MPI's own files after a rank is killed.
for btl in self,vader self,tcp; do
    expect "a killed rank ends the job on $btl" 137 '*' job 2 --mca btl $btl "$programs/faults" killed
    expect "it leaves no file" 0 '' find /dev/shm "$TMPDIR" -mindepth 1 -not -type d
    expect "it leaves no memory in use" 0 '*Used*[!0-9]0' df --output=used /dev/shm
done

head -c 36M /dev/zero >/dev/shm/ballast
passes "MPI_Alloc_mem leaves scarce room to others" 1 --mca mpool_farside_enable true "$programs/alloc_mem" heap heap
CASES="atomicity_and_order progress_while_computing" succeeds "what fits still works" "$run_cases"
