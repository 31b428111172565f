# shellcheck shell=bash
# For tests on an RDMA device to source, after loopback.env.

unset UCX_NET_DEVICES
# The Soft-RoCE of Linux 6.12 reports the end of a queue pair twice, which aborts UCX.
[[ ! ${RDMA_GUEST:-} ]] || export UCX_IB_ASYNC_EVENTS=n

# The active ports, as in "mlx5_0:1".
ports=()
for state in /sys/class/infiniband/*/ports/*/state; do
    [[ -r $state && $(<"$state") == *ACTIVE ]] || continue
    IFS=/ read -r _ _ _ _ adapter _ number _ <<<"$state"
    ports+=("$adapter:$number")
done

# packets [ADAPTER]: how many packets it has sent; by default, all adapters together.
packets() {
    local file total=0
    # Soft-RoCE counts in the first kind of file, and hardware in the second.
    for file in /sys/class/infiniband/${1:-*}/ports/*/{hw_counters/sent_pkts,counters/port_xmit_packets}; do
        [[ ! -r $file ]] || total=$((total + $(<"$file")))
    done
    echo $total
}

# on_device PACKETS COMMAND...: COMMAND succeeds, and the adapters send at least that many packets.
on_device() {
    local least=$1 before sent
    before=$(packets)
    "${@:2}" || return
    sent=$(($(packets) - before))
    ((sent >= least)) || { echo "the device sent $sent packets, not $least or more" >&2; return 1; }
}
