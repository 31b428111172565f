#!/bin/bash
# What Farside says of programs that call it through a library, wait by polling, or are killed.
source "$(dirname "$0")/jobs.sh"
sources=$top/test/mpi/layered
mpicc=$(command -v "${MPICC:-mpicc}")
python=${mpicc%/*}/python3

# line FILE MARK
line() { echo "$1:$(grep -n " @$2\$" "$sources/$1" | cut -d: -f1)"; }
own() { line program.c "$1"; }
check() { python3 "$sources/read_reports.py" "$@"; }

compile=("$mpicc" -O1 -g -I"$top" "-Wl,-rpath,${mpicc%/bin/*}/lib")
"${compile[@]}" -shared -fPIC -o "$scratch/liblayer.so" "$sources/library.c"
"${compile[@]}" -o "$scratch/program" "$sources/program.c" "$scratch/liblayer.so"
"${compile[@]}" -o "$scratch/static" "$sources/program.c" "$sources/library.c"
program=$scratch/program

# Most of these jobs sleep, so several run at once.
declare -A launchers
# begin NAME ARGUMENT...: starts a job of two ranks.
begin() {
    : >"$scratch/$1.log"
    OMPI_MCA_hwloc_base_binding_policy=none PRTE_MCA_hwloc_default_binding_policy=none \
        timeout --foreground -k 5 60 "$build/farside" "$top/test/lab/mpirun" -np 2 "${@:2}" \
        >"$scratch/$1.log" 2>&1 </dev/null &
    launchers[$1]=$!
}
# await NAME PATTERN [COUNT]: until the job has printed that, or has ended.
await() {
    until (($(grep -c "$2" "$scratch/$1.log") >= ${3:-1})) || ! kill -0 "${launchers[$1]}" 2>/dev/null; do sleep 0.05; done
}
# says NAME STATUS PATTERN JOB: once the job has ended.
says() {
    local status=0
    wait "${launchers[$4]}" || status=$?
    expect "$1" "$2" "$3" eval "tr -d '\\0' <'$scratch/$4.log'; (exit $status)"
}
process_of() { sed -n "s/^ready $2 //p" "$scratch/$1.log"; }
stop() { kill "${launchers[$1]}" 2>/dev/null || true; }

soon=(--mca osc_farside_stall_seconds 1)
begin library "${soon[@]}" "$program" never_satisfied
begin library-tcp "${soon[@]}" "${tcp[@]}" "$program" never_satisfied
has_mutex=false
if "$python" -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("mpi4py.util.sync"))'; then
    has_mutex=true
    begin mutexes "${soon[@]}" "$python" "$sources/program.py" mutexes
else
    echo "# this MPI's mpi4py has no Mutex, so only its locks are tested"
fi
no_hangs=(idle_worker solver shared_counter look_ups private_work)
for name in "${no_hangs[@]}"; do begin "$name" "${soon[@]}" "$program" "$name"; done
for name in "${no_hangs[@]}"; do says "$name is no hang" 0 ok "$name"; done

hangs=(library library-tcp)
! $has_mutex || hangs+=(mutexes)
for name in "${hangs[@]}"; do await "$name" 'The job goes on'; done
for name in "${hangs[@]}"; do expect "$name: a poll is explained once" 0 1 grep -c '^farside:' "$scratch/$name.log"; done
polling="ranks 0-1: * s polling its own part of window \"heap\", in MPI_Win_flush at $(own wait_until) (via shmem_wait_until, $(line library.c library_poll))"
expect "farside-status shows polling" 0 "$polling*holds a shared lock on all ranks*" "$build/farside-status" "${launchers[library-tcp]}"
for name in "${hangs[@]}"; do stop "$name"; done
begin locks "${soon[@]}" "$python" "$sources/program.py" locks
begin get "${soon[@]}" "$program" spinning_get
for name in locks get; do
    await $name 'The job goes on'
    stop $name
done

for name in library library-tcp; do
    says "$name: with the program's line" '*' "farside: a long poll*no window has changed for 1 s*$polling*" "$name"
done
! $has_mutex || says "two mutexes are placed in Python" '*' \
    "*a long poll*polling *the window made at $(line program.py mutexes) (via sync.py:*), in MPI_Win_* at $(line program.py next_mutex) (via sync.py:*" mutexes
says "and so is a deadlock" '*' \
    "*deadlock:*MPI_Win_lock at $(line program.py next_lock), on the window made at $(line program.py made),*held exclusively since MPI_Win_lock at $(line program.py own_lock): rank*" locks
says "a poll of a rank that is in a barrier" '*' \
    "*rank 0: * polling rank 1's part of window \"heap\", in MPI_Win_flush at $(own get_poll)*rank 1: in MPI_Barrier at $(own after_poll)*" get

outputs() { files=(--mca osc_farside_report "$scratch/$1.json" --mca osc_farside_trace "$scratch/$1.trace"); }
outputs aborted
begin aborted "${files[@]}" "$program" aborting

# Reports of jobs that finish.
for name in program static; do
    mkdir "$scratch/$name.out"
    SLURM_JOB_ID=12/3 begin "$name" --mca osc_farside_report "$scratch/$name.out/%j-%h-%p-%%.json" "$scratch/$name" late_to_free
done
passes "spawned workers" 1 --mca osc_farside_report "$scratch/spawn.json" "$programs/spawn"
succeeds "have reports of their own" check spawned "$scratch/spawn.json" "$scratch"/spawn.spawned-*.json
for name in program static; do
    says "$name: a report" 0 ok "$name"
    expect "$name: its name has the job, the host and the process" 0 "12-3-$(hostname | cut -c1)*-[1-9]*-%.json" ls "$scratch/$name.out"
    succeeds "$name: it groups by the program's line, and has the share of the run" check finished "$scratch/$name.out"/* \
        "$(own first_put)" "$(own second_put)" "$(own own_inline_put)" "$(line library.h inline_put)"
done

# Jobs that don't.
outputs held
begin held "${files[@]}" "$program" held_lock
await held ready 2
sleep 0.3
for rank in 0 1; do
    expect "farside-status of rank $rank" 0 \
        "rank 0: * s in MPI_Win_lock at $(own waiter), on window \"heap\", waiting for the lock on rank 1*rank 1: computing*holds an exclusive lock on rank 1 of window \"heap\", since MPI_Win_lock at $(own holder)*" \
        "$build/farside-status" "$(process_of held $rank)"
done
expect "wakes no sleeper" 1 0 grep -c woken "$scratch/held.log"
expect "and explains a process without windows" 1 '*has made a window under Farside*' eval "sleep 1 &>/dev/null & '$build/farside-status' \$!"
expect "or a wrong argument" 2 'Usage:*' "$build/farside-status" 12x
if ((EUID == 0)); then
    # The tool would refuse by itself, so this asks the rank as the tool does.
    ask='import os, socket, sys
os.setuid(int(sys.argv[2]))
server = socket.socket(socket.AF_UNIX)
server.connect("\0farside-status-" + sys.argv[1])
print(len(server.recv(4)))'
    expect "a rank answers its user" 0 4 python3 -c "$ask" "$(process_of held 0)" 0
    expect "and no other" 0 0 python3 -c "$ask" "$(process_of held 0)" 65534
else
    echo "# only root can ask as another user, so that is not tested"
fi
mkdir "$scratch/tmp"
TMPDIR=$scratch/tmp begin busy --mca osc_farside_report 1 "$program" busy with_handler
kill "$(process_of held 0)" "$(process_of held 1)"
says "SIGTERM ends a job" '[1-9]*' '*@(signal 15|Terminated)*' held
succeeds "which leaves a partial report and trace" check partial "$scratch"/held.{json,trace} SIGTERM "$(own waiter)"

says "MPI_Abort keeps its code" 3 '*' aborted
succeeds "and leaves them too, of all ranks" check partial "$scratch"/aborted.{json,trace} MPI_Abort
expect "and no other file" 2 '*No such file*' ls -d "$scratch"/*.parts

await busy ready 2
kill "$(process_of busy 0)"
says "a busy rank reports, and its own handler runs" '[1-9]*' '*own handler*' busy
expect "with a table marked as partial" 0 '*partial: as far as the job had come at SIGTERM*one-sided calls: *% of the run*' cat "$scratch/busy.log"
