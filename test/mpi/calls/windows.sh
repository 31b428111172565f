#!/bin/bash
# Windows, requests and notified access on shared memory, and the messages that go with them.
source "$(dirname "$0")/jobs.sh"

passes_cleanly "windows" 3 --mca osc_farside_explained_errors 0 ./glue-windows
occurs "a bad flag is named once" 1 '"perhaps" of the info key no_locks: give true or false' "$output"
occurs "a bad ordering is named once" 1 '"none,rar" of the info key accumulate_ordering' "$output"
occurs "a bad accumulate_ops is named once" 1 '"any_op" of the info key accumulate_ops' "$output"
occurs "a late hint is named" 3 "acc_single_intrinsic: it can be set only as the window" "$output"
occurs "one rank says why there is no window" 1 "the displacement unit is -3" "$output"
occurs "errors that the program handles can be silenced" 10 "farside:" "$output"
expect "windows without mpirun" 0 "*ok" alone ./glue-windows

passes_cleanly "requests" 2 ./glue-requests threads
passes_cleanly "notified access" 3 --mca btl self,vader ./glue-notify
if [[ $TEST_HOST != mpich ]]; then
    expect "notified access on another component's window, which is said once" 0 \
        $'farside: windows stay on the MPI\'s own stack, because osc is "sm".\nok' \
        job 2 --mca osc sm ./glue-notify foreign
fi
expect "notified access without farside" 0 ok \
    "${limit[@]}" "$top/test/lab/mpirun" -np 2 --mca osc sm ./glue-notify foreign

early_read() { job 2 --mca osc_farside_progress_thread false "$@" "$program"; }
program=./glue-early-read
fortran=(sh -c 'LD_PRELOAD=$LD_PRELOAD:libgfortran.so.5 exec "$0"')
expect "a get is lazy" 0 "0 then 42" early_read
expect "in a Fortran program too" 0 "0 then 42" early_read "${fortran[@]}"
expect "unless gets are to be eager" 0 "42 then 42" early_read --mca osc_farside_eager_gets true
program=./glue-early-read-coarrays
expect "OpenCoarrays' get of bytes completes at once" 0 "42 then 42" early_read "${fortran[@]}"
expect "unless the workaround is off" 0 "0 then 42" \
    early_read --mca osc_farside_coarray_workaround false "${fortran[@]}"
