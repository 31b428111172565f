# shellcheck shell=bash
# For test scripts to source. Gives them $top (the sources), $build and $scratch (a folder that goes
# away), and the checks below. A script fails if a check did, or if it stops early.
set -Eeuo pipefail

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$PWD
scratch=$(mktemp -d)
export top build
failures=0
trap '((BASH_SUBSHELL)) || printf "not ok - %s stops at line %d: %s\n%s\n" "$0" $LINENO "$BASH_COMMAND" "${output:-}"' ERR
trap 'status=$?; chmod -R u+w "$scratch"; rm -rf "$scratch"; exit $((failures ? 1 : status))' EXIT

# shellcheck source=/dev/null
source "$top/test/lab/loopback.env"

# The host that jobs will have: component, or else the family of the MPI behind the preloaded one.
if [[ -e $build/.libs/mca_osc_farside.so && ${FARSIDE_MCA_farside_host:-} != pmpi ]]; then
    export TEST_HOST=component
elif [[ $(realpath "$(command -v "${MPIRUN:-mpirun}")") == *hydra* ]]; then
    export TEST_HOST=mpich
else
    export TEST_HOST=openmpi
fi

verdict() { # NAME STATUS DETAILS
    if (($2 == 0)); then
        echo "ok - $1"
    else
        printf 'not ok - %s\n%s\n' "$1" "$3"
        failures=$((failures + 1))
    fi
}

# expect NAME STATUS PATTERN COMMAND...
# COMMAND's exit status, and all that it prints, match these shell patterns.
expect() {
    local name=$1 wanted=$2 pattern=$3 output status=0 wrong=0
    output=$("${@:4}" 2>&1) || status=$?
    # shellcheck disable=SC2053
    [[ $status == $wanted && $output == $pattern ]] || wrong=1
    verdict "$name" $wrong "wanted status $wanted and: $pattern"$'\n'"got status $status and: $output"
}

# output_last COMMAND...: holds back COMMAND's standard output until it has ended, because a launcher
# forwards the two streams in no fixed order.
output_last() {
    local held status=0
    held=$("$@") || status=$?
    [[ -z $held ]] || printf '%s\n' "$held"
    return $status
}

# succeeds NAME COMMAND...
succeeds() { expect "$1" 0 '*' "${@:2}"; }
