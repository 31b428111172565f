# shellcheck shell=bash
# For these tests to source: none of the caller's settings of UCX, libfabric or the MPI may count,
# and whatever socket they open stays on loopback.
unset "${!FI_@}" "${!UCX_@}" "${!I_MPI_@}" "${!MPIR_CVAR_@}" "${!OMPI_MCA_@}"
export OMPI_MCA_btl_tcp_if_include=lo FI_SOCKETS_IFACE=lo

# side_by_side COMMAND...: runs each, a line of shell. They mostly wait, so they run at once.
side_by_side() {
    local command job jobs=() status=0
    for command in "$@"; do
        { output=$(eval "$command" 2>&1) && echo "$output" || ! printf '%s failed:\n%s\n' "$command" "$output"; } &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do wait "$job" || status=1; done
    return $status
}

# only PATTERN: the flag for those cases of a slow run that CI has time for. A script that is given
# the argument "all" runs the others too.
every_case=${1:-}
only() { if [[ $every_case == all ]]; then echo "--gtest_filter=*"; else echo "--gtest_filter=$1"; fi; }

# ofi_peers PROVIDER MILLISECONDS [FLAG...] and uct_peers TRANSPORT ...: runs peer-test.
ofi_peers() {
    OMPI_MCA_btl_ofi_provider_include=$1 OMPI_MCA_btl_ofi_reconnect_timeout=1 \
        timeout 300 ./peer-test --gtest_brief=1 "${@:3}" ofi "$2"
}
uct_peers() {
    OMPI_MCA_btl_uct_transports=$1 OMPI_MCA_btl_uct_connect_timeout=1 \
        timeout 300 ./peer-test --gtest_brief=1 "${@:3}" uct "$2"
}

# in_own_network COMMAND...: runs it with a loopback of its own, which peer-test may cut.
in_own_network() {
    export -f ofi_peers uct_peers
    CUT_LINK="nft 'add table inet cut; add chain inet cut arriving { type filter hook input priority 0; policy drop; }'" \
        MEND_LINK="nft flush ruleset" unshare --net bash -c 'ip link set lo up && "$@"' - "$@"
}
