# shellcheck shell=bash
# For tests on an RDMA device to source, after loopback.env.

unset UCX_NET_DEVICES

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
