# What the bridge's tests share. They run from the build folder.
set -euo pipefail
tests=$(dirname "${BASH_SOURCE[0]}")/..
[[ ${TWO_NODES_INSIDE:-} ]] || source "$tests/lab/loopback.env"
export OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_hwloc_base_binding_policy=none
limit=120 # seconds for one job

fail() {
    printf 'FAILED: %s\n%s\n' "$1" "$output"
    exit 1
}

# Each of these runs mpirun with its arguments, and keeps what it printed for `said` and `unsaid`.
launch() {
    echo "mpirun $*"
    output=$(timeout "$limit" ./farside mpirun "$@" 2>&1)
}
succeeds() { launch "$@" || fail "exit status $?"; }
fails() {
    local status=0
    launch "$@" || status=$?
    ((status != 0 && status != 124)) || fail "exit status $status"
}

# The arguments are extended regular expressions.
said() { grep -Eq -- "$1" <<<"$output" || fail "nothing matches: $1"; }
unsaid() { ! grep -Eq -- "$1" <<<"$output" || fail "something matches: $1"; }

# two_sided BTL DEVICE RANKS LARGEST [OPTION...]
# The two-sided test passes on a device whose name matches, with RDMA for its large messages.
two_sided() {
    local btl=$1 device=$2 ranks=$3 largest=$4
    shift 4
    succeeds -np "$ranks" --mca pml ob1 --mca btl "self,$btl" --mca btl_base_verbose 1 "$@" \
        ./bridge-two-sided "$largest"
    said "two-sided: passed"
    said "sends to rank 1 .* use $btl \(.*$device"
    said "$btl sent [1-9][0-9]* messages for ob1, and moved [1-9][0-9]* bytes by RDMA"
    unsaid "UCX +(WARN|ERROR)"
}
