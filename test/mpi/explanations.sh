#!/bin/bash
# What Farside says of hangs, races, slowness and errors, and that it names the right lines.
source "$(dirname "$0")/jobs.sh"
source_file=$top/test/mpi/blunders.c
blunders=$programs/blunders

at() { echo "at blunders.c:$(grep -n "// @$1\$" "$source_file" | cut -d: -f1)"; }

# hangs RANKS ARGUMENT...: prints what the job says until it has explained itself, and ends it.
hangs() {
    local log=$scratch/hang
    : >"$log"
    timeout -k 5 30 "$build/farside" "$top/test/lab/mpirun" -np "$1" --mca osc_farside_stall_seconds 1 \
        "${@:2}" >"$log" 2>&1 </dev/null &
    until grep -q 'The job goes on' "$log" || ! kill -0 $! 2>/dev/null; do sleep 0.1; done
    sed '/The job goes on/q' "$log"
    kill $! 2>/dev/null || true
    wait $! || true
}

for btl in self,vader self,tcp; do
    on=(--mca btl "$btl")
    expect "$btl: a cycle of locks is a deadlock" 0 \
        "*deadlock: rank ? waits for rank ?, which waits for rank ?, which waits for rank ?.*window \"grid\", waiting for the lock on rank 1*held exclusively since MPI_Win_lock $(at own_lock): rank 1,*" \
        hangs 3 "${on[@]}" "$blunders" ring_of_locks
    expect "$btl: so is MPI_Win_lock_all against a writer" 0 \
        "*deadlock:*held shared since MPI_Win_lock_all $(at read_all): rank 0,*" \
        hangs 2 "${on[@]}" "$blunders" readers_against_writer
    expect "$btl: a slow holder is named once, and the job goes on" 0 \
        "farside: a long wait*held exclusively since MPI_Win_lock $(at slow_lock): rank 1, now computing*sets when this is said."$'\nok' \
        job 2 "${on[@]}" --mca osc_farside_stall_seconds 1 "$blunders" slow_holder

    output=$(job 2 "${on[@]}" --mca osc_farside_check 1 "$blunders" races 2>&1)
    finds() { expect "$btl: the checker finds $1" 0 "*$2*" echo "$output"; }
    finds "a race between origins" \
        "race on window \"grid\", at bytes 16-19 of rank 0:*rank 0 writes them in MPI_Put $(at strided_put)*rank 1 reads them in MPI_Get $(at get)"
    finds "accumulates of two types" "$(at sum_int)*$(at sum_float)*same elements of the same type"
    finds "a false MPI_MODE_NOPUT" "rank 1 gives MPI_MODE_NOPUT in MPI_Win_fence $(at no_put)*writes bytes 8-11 in MPI_Put $(at late_put)"
    finds "an assertion that only some give" "rank 0 gives MPI_MODE_NOSUCCEED in MPI_Win_fence $(at unequal)"
    finds "a race within an origin" "bytes 4-7 of rank 1:*$(at own_put)*$(at own_get)"
    finds "a race on a buffer" "race on a local buffer*writes them in MPI_Get $(at own_get)*reads them in MPI_Put $(at reuse)"
    finds "a changed buffer" "changed too soon*MPI_Put $(at spoilt)*MPI_Win_unlock $(at unlock)"
    expect "$btl: and nothing in a correct program" 0 ok job 2 "${on[@]}" --mca osc_farside_check 1 "$blunders" near_misses

    output=$(job 2 "${on[@]}" --mca osc_farside_report 1 "$blunders" slowness heap 2>&1)
    expect "$btl: the report blames the hog" 0 "* lock *rank 0 * 1  MPI_Win_lock $(at hog)*" echo "$output"
    expect "$btl: and the latecomer" 0 "* fence *rank 1 * 0  MPI_Win_fence $(at slow_fence)*" echo "$output"
    expect "$btl: and advises on flushes" 0 "*advice: MPI_Win_flush $(at flush) waited for a single small put*" echo "$output"
    [[ $btl == *tcp ]] || expect "and on the heap" 0 '*advice: 2000 operations*MPI_Alloc_mem*' echo "$output"
done

expect "a deadlock across windows and engines" 0 \
    "*deadlock:*on the window made $(at second)*held exclusively since MPI_Win_lock $(at either): rank 1*" \
    hangs 2 "$blunders" two_windows
expect "a missing post" 0 "*MPI_Win_start $(at start)*MPI_Win_post by rank 1*not called yet: rank 1, now *" \
    hangs 2 "$blunders" no_post
expect "a missing complete" 0 "*MPI_Win_wait $(at wait)*not called yet: rank 1, now *" hangs 2 "$blunders" no_complete
output=$(job 5 --mca osc_farside_stall_seconds 1 "$blunders" late_to_fence 2>&1)
expect "a late rank is named with its last call" 0 \
    "*ranks 0,2-4: 1 s in MPI_Win_fence $(at second_fence)*not there yet: rank 1, *after MPI_Win_fence $(at first_fence)*ok" echo "$output"
expect "by one rank for all" 0 1 grep -c '^farside:' <<<"$output"
expect "a rank that has freed the window is not called dead" '[1-9]*' \
    "*already past MPI_Win_free: rank 1*rank 1 (*) has already freed it*" \
    job 2 --mca osc_farside_stall_seconds 1 --mca osc_farside_peer_timeout 2 "$blunders" freed_too_soon

check=(--mca osc_farside_check 1)
expect "a race in an exposure epoch" 0 "*bytes 20-23 of rank 0:*rank 0 writes*$(at exposed_put)*rank 1 writes*" \
    job 2 "${check[@]}" "$blunders" exposure_race
expect "an epoch left open" 0 "*still open at MPI_Finalize*rank 1 never ends*MPI_Win_lock $(at left_open)*" \
    job 2 "${check[@]}" "$blunders" left_open
line=$(at early_read)
mpicc=$(command -v "${MPICC:-mpicc}")
"$mpicc" -g -fsanitize=address -Wl,-rpath,"${mpicc%/bin/*}/lib" -o "$scratch/sanitized" "$source_file"
ASAN_OPTIONS=detect_leaks=0 expect "AddressSanitizer sees an early read" '[1-9]*' "*use-after-poison*${line#at }*" \
    job 1 "${check[@]}" "$scratch/sanitized" early_read
if [[ $TEST_HOST == component ]]; then
    expect "and so does Valgrind" 0 "*Invalid read of size 4*${line#at }*" \
        job 1 "${check[@]}" valgrind -q "$blunders" early_read
fi

output=$(job 2 "$blunders" handled_errors 2>&1)
expect "a handled error is explained" 0 "*That was in MPI_Put $(at beyond), on window \"grid\".*" echo "$output"
expect "three times" 0 3 grep -c '^farside:' <<<"$output"
expect "or never" 0 ok job 2 --mca osc_farside_explained_errors 0 "$blunders" handled_errors
objcopy --strip-debug "$blunders" "$scratch/plain"
expect "without lines there is a function and an offset" 0 '*MPI_Put at *+0x* in plain, on window*' \
    job 2 "$scratch/plain" handled_errors

passes "a report and a trace" 2 --mca osc_farside_report "$scratch/report.json" \
    --mca osc_farside_trace "$scratch/trace.json" "$blunders" slowness heap
succeeds "hold what happened" python3 "$top/test/mpi/read_reports.py" "$scratch"/{report,trace}.json "$(at small_put)"
passes "a page" 2 --mca osc_farside_report "$scratch/page.HTML" "$blunders" slowness heap
expect "on which a name stays text" 0 '*<svg*&#60;b&#62;&#34;x&#34;&#38;*' cat "$scratch/page.HTML"
expect "and that needs no other file" 1 0 grep -cE '<b>|<script|src=|href=|url\(' "$scratch/page.HTML"
expect "a trace that can't be written is no failure" 0 '*cannot write the trace*No such file*' \
    job 2 --mca osc_farside_trace "$scratch/none/trace.json" "$blunders" near_misses
