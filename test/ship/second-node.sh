#!/bin/bash
# second-node.sh [FARSIDE]
# Runs the example on two nodes whose processes have, as after ssh, only what mpirun forwards.
source "$(dirname "$0")/../expect.sh"
farside=${1:-$build/farside}

cat >"$scratch/agent" <<'END'
#!/bin/sh
exec env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/nonexistent /run/launch "$@"
END
chmod +x "$scratch/agent"
mpicc -O2 -o "$scratch/hash_table" "$top/examples/hash_table.c"

on_two_nodes() {
    LEFT_BEHIND=yes timeout 120 "$top/test/lab/two-nodes" env OMPI_MCA_plm_rsh_agent="$scratch/agent" \
        "$farside" mpirun "$@"
}

expect "the nodes get Farside's setting and nothing else" 0 "*node2 farside no*" \
    on_two_nodes -np 2 sh -c 'echo "$(hostname) $OMPI_MCA_osc ${LEFT_BEHIND:-no}"'
succeeds "the example runs across them" on_two_nodes -np 4 "$scratch/hash_table"
