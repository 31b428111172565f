#!/bin/bash
# Programs that mix shared memory and network in one window, and a link that is cut.
source "$(dirname "$0")/jobs.sh"
place=("$top/test/lab/two-nodes")

succeeds "the cases" "${place[@]}" "$run_cases"
passes "signals" 4 "$programs/good_neighbour"
# Neither node has more ranks than CPUs, but they are the same CPUs.
passes "more ranks than the nodes' one machine has cores" $(($(getconf _NPROCESSORS_ONLN) + 1)) \
    "$programs/crowd"

# Run by rank 1, in node2's network namespace. mpirun still reaches both nodes.
cut_command="nft 'add table ip cut; add chain ip cut in { type filter hook input priority 0; };
    add chain ip cut out { type filter hook output priority 0; };
    add rule ip cut in ip saddr 192.0.2.11 drop; add rule ip cut out ip daddr 192.0.2.11 drop'"
fault cut 3 '*lock failed, put failed*'

# One node that has a network interface, and no setting that keeps Farside off it.
place+=(env -u OMPI_MCA_orte_default_hostfile -u OMPI_MCA_btl_tcp_if_include -u UCX_NET_DEVICES
    -u FI_TCP_IFACE -u FI_NET_IFACE -u FI_SOCKETS_IFACE)
passes "one node listens on loopback at most" 2 "${tcp[@]}" "$programs/good_neighbour"
