#!/bin/bash
# On a private network, farside-info finds the interface without listening on it or sending to it.
source "$(dirname "$0")/../expect.sh"

traced_info() {
    timeout 60 "$top/test/lab/two-nodes" env -u FI_TCP_IFACE -u FI_NET_IFACE -u UCX_NET_DEVICES \
        -u OMPI_MCA_btl_tcp_if_include strace -f -yy -A -o "$scratch/calls" -e trace=network \
        ./farside-info --components "$@"
}
sockets_used() { grep -E '(listen|send(to|msg|mmsg))\([0-9]+<(TCP|UDP)|connect\([0-9]+<TCP' "$scratch/calls"; }

expect "a job on one node has loopback" 0 "*tcp: available*device */lo*" traced_info
expect "a job on several has the network" 0 "*tcp: available*device */net0*" traced_info --several-nodes
succeeds "the trace saw sockets" grep -q 'socket(' "$scratch/calls"
expect "none listened, connected or sent" 1 "" sockets_used
