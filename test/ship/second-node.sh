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
        PRTE_MCA_plm_ssh_agent="$scratch/agent" \
        "$farside" --mca osc_farside_report 1 mpirun "$@"
}

expect "the nodes get Farside's setting and nothing else" 0 "*node2 /*/libfarside-front.so no*" \
    on_two_nodes -np 2 sh -c 'echo "$(hostname) $LD_PRELOAD ${LEFT_BEHIND:-no}"'
expect "the example runs across them" 0 "*tcp*active_message*" on_two_nodes -np 4 "$scratch/hash_table"

# The second node sees an empty folder where the first has Farside.
cat >"$scratch/agent" <<END
#!/bin/sh
case "\$*" in *node2\ *) exec unshare --mount sh -c \\
    'mount -t tmpfs none "\$0" && cd / && exec /run/launch "\$@"' "$(dirname "$farside")" "\$@" ;;
esac
exec /run/launch "\$@"
END
cd "$scratch"
expect "a node without Farside ends the job with a failure" '[1-9]*' "*farside*No such file*" on_two_nodes -np 2 hostname
