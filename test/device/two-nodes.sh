#!/bin/bash
# Device memory on the stand-in, between two nodes.
source "$(dirname "$0")/stand-in.sh"
place=("$top/test/lab/two-nodes")

cases "the cases on two nodes" 10

# A node with an adapter, and an MPI that takes device memory.
build_behaviour
root=$scratch/root
port=$root/sys/class/infiniband/mlx5_0/ports/1
mkdir -p "$port" "$root/sys/class/infiniband_verbs/uverbs0" "$root/dev/infiniband"
echo "4: ACTIVE" >"$port/state"
echo InfiniBand >"$port/link_layer"
echo "1: CA" >"$root/sys/class/infiniband/mlx5_0/node_type"
echo mlx5_0 >"$root/sys/class/infiniband_verbs/uverbs0/ibdev"
touch "$root/dev/infiniband/uverbs0"
place+=(env -u UCX_NET_DEVICES FARSIDE_SYSTEM_ROOT="$root" I_MPI_OFFLOAD=1)
# Debian turns off the one stock component that can serve a window over TCP.
windows=(--mca btl self,vader,tcp --mca osc ^ucx "$scratch/behaviour" host_and_device_windows)
expect "without GPUDirect RDMA Farside serves device windows" 0 "*farside farside ok" job 2 "${windows[@]}"
mkdir -p "$root/sys/module/nvidia_peermem"
expect "with it the MPI does" 0 "*GPUDirect RDMA*farside mpi ok" job 2 "${windows[@]}"
expect "unless Farside is told to keep them" 0 "*farside farside ok" \
    job 2 --mca osc_farside_keep_gpu_windows 1 "${windows[@]}"
expect "or they lie within a node" 0 "*farside farside ok" job 2 --host node1:2 "${windows[@]}"
