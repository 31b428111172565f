# shellcheck shell=bash
# For this folder's scripts to source.
source "$(dirname "${BASH_SOURCE[0]}")/../expect.sh"
ulimit -c 0
programs=$build/test/mpi
run_cases=$top/test/mpi/run-cases
tcp=(--mca btl self,tcp)

# Stands before mpirun in `job`, to run it somewhere else.
place=()

# job RANKS ARGUMENT...
job() {
    output_last "${place[@]}" timeout -k 5 "${JOB_SECONDS:-120}" \
        "$build/farside" "$top/test/lab/mpirun" -np "$@" </dev/null
}

# passes NAME RANKS ARGUMENT...: the program ends by saying "ok".
passes() { expect "$1" 0 '*ok' job "${@:2}"; }

# says_once NAME PATTERN RANKS ARGUMENT...: the program passes, and one message gives a cause and a cure.
says_once() {
    local output status=0
    output=$(job "${@:3}" 2>&1) || status=$?
    verdict "$1: the program passes" $status "$output"
    expect "$1: the message names cause and cure" 0 "$2" echo "$output"
    expect "$1: there is one message" 0 1 grep -c '^farside:' <<<"$output"
}

# fault FAULT STATUS PATTERN MPIRUN-OPTION...: with $cut_command, if FAULT needs one.
fault() {
    expect "a peer that is $1 ${*:4}" "$2" "$3" \
        job 2 --mca osc_farside_peer_timeout 2 "${@:4}" "$programs/faults" "$1" "${cut_command:-}"
}

# faults_on_one_node MPIRUN-OPTION...
faults_on_one_node() {
    fault slow 0 $'lock granted, put completed\nok' "$@"
    fault paused 0 $'lock granted, put completed\nok' "$@"
    # Left to itself, mpirun would end the job before Farside had noticed.
    [[ $TEST_HOST == component ]] || return 0 # other launchers end it whatever they are told
    fault killed 0 '*lock failed, put failed*' --enable-recovery "$@"
}
