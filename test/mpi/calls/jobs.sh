# shellcheck shell=bash
# For this folder's scripts to source.
source "$(dirname "${BASH_SOURCE[0]}")/../../expect.sh"

limit=(timeout -k 5 "${JOB_SECONDS:-120}")

# job RANKS ARGUMENT...
job() { output_last "${limit[@]}" "$build/farside" "$top/test/lab/mpirun" -np "$@" </dev/null; }

# alone PROGRAM ARGUMENT...: one rank, with no mpirun.
alone() { "${limit[@]}" "$build/farside" "$@" </dev/null; }

# occurs NAME TIMES TEXT OUTPUT: that many lines of OUTPUT contain TEXT.
occurs() {
    local count
    count=$(grep -cF -- "$3" <<<"$4" || true)
    verdict "$1" $((count != $2)) "wanted $2 lines with: $3"$'\n'"got $count in: $4"
}

# passes_cleanly NAME RANKS ARGUMENT...: leaves all that the job printed in $output.
passes_cleanly() {
    local status=0
    output=$(job "$2" --mca osc_farside_check_leaks 1 "${@:3}" 2>&1) || status=$?
    grep -qx ok <<<"$output" || status=1
    verdict "$1" $status "$output"
    occurs "$1: no object outlives MPI_Finalize" "$2" "left no live objects" "$output"
}
