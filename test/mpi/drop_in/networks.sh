#!/bin/bash
# Networks on which the MPI's own sends work.
source "$(dirname "$0")/../jobs.sh"
ours=$programs/drop_in
two_nodes=$top/test/lab/two-nodes

place=("$two_nodes")
passes "memory on two nodes" 2 "$ours/memory"
passes "unusual ways to call on two nodes" 2 "$ours/calls"
passes "slips on two nodes" 2 "$ours/slips"

# Only Farside sees this Slingshot adapter, and none of its transports can open it.
mkdir -p "$scratch"/node/{dev,sys/class/cxi/cxi0}
touch "$scratch/node/dev/cxi0"
# Debian's settings would leave Open MPI 4.1 no stack of its own for TCP.
place=(env FARSIDE_SYSTEM_ROOT="$scratch/node" OMPI_MCA_osc=^ucx "$two_nodes")
expect "TCP doesn't replace the MPI's fabric" 0 \
    "*the MPI's own stack serves a window, because*Slingshot (cxi0)*only TCP*ok" job 2 "$ours/ring" mpi
passes "unless it is asked for" 2 "${tcp[@]}" "$ours/ring" farside

place=("$two_nodes" "$top/test/lab/hard-network" firewall)
passes "a firewall that admits only the MPI's ports" 2 "$ours/ring" farside
place=("$two_nodes" "$top/test/lab/hard-network" routed)
[[ $TEST_HOST != mpich ]] || passes "routed addresses" 2 "$ours/ring" farside

# Farside's ports are moved to where the firewall drops everything. Open MPI's would follow them.
if [[ $TEST_HOST == mpich ]]; then
    place=("$two_nodes" "$top/test/lab/hard-network" firewall)
    expect "a transport that doesn't reach the other node is found out" 0 \
        "*the MPI's own stack serves a window, because*tcp: no answer came from another node in 1 s*ok" \
        job 2 --mca btl_tcp_port_min_v4 30000 --mca osc_farside_connect_timeout 1 "$ours/ring" mpi

    place=("$two_nodes")
    JOB_SECONDS=4 expect "a node without Farside is named" '[1-9]*' '*has waited 1 s for rank 1, which*without Farside*' \
        job 2 --mca osc_farside_stall_seconds 1 sh -c '[ $PMI_RANK = 0 ] || unset LD_PRELOAD; exec "$0"' "$ours/ring"
fi

place=(unshare --net sh -c 'ip link set lo up; exec "$@"' sh env -u OMPI_MCA_btl_tcp_if_include -u FI_TCP_IFACE -u FI_NET_IFACE)
own_name=(unshare --uts sh -c 'hostname box$$; exec "$@"' sh)
if [[ $TEST_HOST == component ]]; then
    passes "a host name for each rank, and only loopback" 2 "${own_name[@]}" "$ours/ring" farside
    passes "whose shared windows the MPI serves" 2 "${own_name[@]}" "$ours/ring" mpi shared
fi
if [[ $TEST_HOST == mpich ]]; then
    passes "a network namespace for each rank" 2 \
        unshare --net sh -c 'ip link set lo up; exec "$@"' sh "$ours/ring" mpi
fi
