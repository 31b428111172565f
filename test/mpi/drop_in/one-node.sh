#!/bin/bash
# Programs that work on the MPI alone work under Farside.
source "$(dirname "$0")/../jobs.sh"
here=$top/test/mpi/drop_in
ours=$programs/drop_in
mpicc=$(command -v "${MPICC:-mpicc}")
compile=("$mpicc" -g -I"$top" "-Wl,-rpath,${mpicc%/bin/*}/lib")
stock() { output_last timeout -k 5 60 "$top/test/lab/mpirun" -np "$@" </dev/null; }

passes "memory" 2 "$ours/memory"
passes "unusual ways to call" 2 "$ours/calls"
expect "a thread with a small stack" 0 '*small_stack.c:*ok' job 2 "$ours/small_stack"
expect "the same over TCP" 0 '*ok' job 2 "${tcp[@]}" "$ours/small_stack"
passes "a coroutine whose stack ends in nothing" 2 \
    sh -c 'ulimit -s "$(ulimit -Hs)" && exec "$0"' "$ours/coroutine"
output=$(job 2 --mca osc_farside_explained_errors 0 "$ours/slips" 2>&1) || output="it failed: $output"
expect "slips are carried out" 0 "*slips.c:*MPI_MODE_NOPRECEDE*ok" echo "$output"
expect "with one warning for each line" 0 15 grep -c '^farside:' <<<"$output"
expect "the checker reports those that are errors too" 0 '*That was in MPI_Win_free at slips.c*' \
    job 2 --mca osc_farside_check 1 --mca osc_farside_explained_errors 0 "$ours/slips"

"${CC:-cc}" -shared -fPIC -x c - -o "$scratch/plugin.so" <<'END'
#include <signal.h>
__attribute__((constructor)) static void on_load(void) { raise(SIGUSR1); }
int count(void) { static int calls; return ++calls; }
END
passes "a program loads and unloads a library between its puts" 2 "$ours/plugin" "$scratch/plugin.so"

"${compile[@]}" -std=c++20 -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX -o "$scratch/runtime" "$here/runtime.cpp" -lstdc++
passes "a C++ program's runtime" 2 "${tcp[@]}" "$scratch/runtime"
"${compile[@]}" -fsanitize=address -o "$scratch/sanitized" "$here/slips.c"
# MPICH's MPI_Init reads past a buffer of its own.
echo interceptor_via_fun:MPIDI_UCX_comm_addr_exchange >"$scratch/suppressions"
ASAN_OPTIONS=detect_leaks=0:suppressions=$scratch/suppressions \
    passes "errors in a C program with AddressSanitizer" 2 "$scratch/sanitized"

if [[ $("$top/test/lab/mpirun" -np 1 "$ours/process") == *"MPI_Session_init 1"* && $(nm "$ours/sessions") == *Session_init* ]]; then
    for mode in alone outliving threads; do passes "Sessions: $mode" 2 "$ours/sessions" $mode; done
    expect "Sessions alone get a report" 0 '*one-sided traffic of 2 ranks*get_accumulate*ok' \
        job 2 --mca osc_farside_report 1 "$ours/sessions" alone
fi

# docs/hosts.md lists these.
added='LD_PRELOAD|ASAN_OPTIONS|OMPI_MCA_(orte_fork_agent|mca_base_component_path|btl)|PRTE_MCA_odls_base_exec_agent'
added+='|OMPI_(FARSIDE_)?MCA_farside_host' # the test's own setting, passed on
seen() { "$@" | grep -vE "^variable ($added|_)\$" | tr A-Z a-z | sort -u; }
for launch in stock job; do seen $launch 1 "$ours/process" >"$scratch/$launch"; done
expect "a program without windows can't tell" 0 '' diff "$scratch/stock" "$scratch/job"

passes "no memfd_create" 2 "$ours/forbid_memfd" "$ours/ring" farside shared
expect "explaining a wait needs no descriptors" 0 '*a long wait*not there yet: rank 15*ok' \
    job 16 "${tcp[@]}" --mca osc_farside_stall_seconds 1 "$ours/ring" farside short

# Open MPI 5 has a parameter of the same name, and complains too.
own_lines() { "$@" 2>&1 | grep -aE '^(farside:|ok$)'; }
aside=(--mca btl_sm_backing_directory "$scratch/missing")
expect "what Farside can't serve, the MPI does, after one line" 0 \
    "farside: rank 0 (*): the MPI's own stack serves a window, because cannot make shared memory in *FOLDER\"."$'\nok' \
    own_lines job 2 "${aside[@]}" "$ours/ring" mpi
expect "unless Farside is required" '[1-9]*' '*Farside is required, and*missing*' \
    timeout -k 5 60 "$build/farside" --require "$top/test/lab/mpirun" -np 2 "${aside[@]}" "$ours/ring" mpi
expect "a flavor can be left to the MPI" 0 '*osc_farside_leave_to_mpi has "allocate"*ok' \
    job 2 --mca osc_farside_leave_to_mpi 'Dynamic, allocate' "$ours/ring" mpi

mkdir -p "$scratch/copy/.libs"
cp "$build/farside" "$scratch/copy"
cp -a "$build"/.libs/*.so* "$scratch/copy/.libs"
expect "of two installations the inner one wins" 0 "$scratch/copy/.libs/libfarside-front.so"$'\nok' \
    timeout -k 5 60 "$build/farside" "$scratch/copy/farside" "$top/test/lab/mpirun" -np 1 \
    sh -c 'echo $LD_PRELOAD; exec "$0"' "$ours/ring"
passes "and two preloads do no harm" 2 \
    sh -c 'LD_PRELOAD=$LD_PRELOAD:$1 exec "$0"' "$ours/ring" "$scratch/copy/.libs/libfarside-front.so"
expect "a rank that has lost the preload is named, and the job ends" '[1-9]*' \
    '*Farside is not loaded in rank 1 of this node*' \
    job 2 sh -c '[ "$PMI_RANK$PMIX_RANK" = 0 ] || unset LD_PRELOAD; exec "$0"' "$ours/ring"
