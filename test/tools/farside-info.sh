#!/bin/bash
# What farside-info tells of components and parameters.
source "$(dirname "$0")/../expect.sh"

info=$build/farside-info
export OMPI_MCA_mca_base_param_files=$scratch/file OMPI_MCA_farside_component_path=$scratch
printf 'btl = ^unplugged\nbtl_plugin_width = 8k\nosc_farside_rdma = no\n' >"$scratch/file"
for name in fast99 unplugged newer; do cp .libs/test_plugin.so "$scratch/farside_btl_$name.so"; done

expect "--version" 0 "farside-info [0-9]*.*" "$info" --version
expect "--help" 0 "Usage: farside-info*--parameters*" "$info" --help
expect "an unknown option" 2 "farside: unknown option --all*" "$info" --all
expect "--mca without a value" 2 "*--mca needs a name and a value*" "$info" --mca btl
expect "a bad btl list" 2 '*"a,^b" is not a list*' "$info" --mca btl a,^b
expect "a full disk" 1 "*No space left*" sh -c '"$0" --version >/dev/full' "$info"

report=$("$info" --mca osc_farside_rdma yes --mca osc_farside_rmda 1 2>&1)
shows() { expect "$1" 0 "*$2*" echo "$report"; }
shows "the engine" "osc_rdma: available"
shows "shared memory, then networks by priority" "sm: available*fast99: *verbs: *uct: *ofi: *tcp: "
shows "a device" "fast99: available
    device near
      messages: up to 8 KiB
      put: hardware, get: software, atomics: none
      transfers: up to 3 MiB, preferred from 100 bytes
      targets: any memory"
shows "why one is unavailable" "unplugged: unavailable, left out by the btl list
    no cable. Plug one in."
shows "a mismatched plugin" "newer: unavailable*was built for"
shows "a default" 'osc_farside_progress_thread = "true" (default)'
shows "a value from a file" "btl_plugin_width = \"8k\" (set in $scratch/file; the default is \"4k\")"
shows "--mca over a file" 'osc_farside_rdma = "yes" (set; '
shows "a misspelt parameter" "ignoring osc_farside_rmda"

expect "a rejected value is not in force" 0 \
    '*osc_farside_peer_timeout = "120" (default; "soon" is ignored: it must be*' \
    "$info" --parameters --mca osc_farside_peer_timeout soon

printf 'osc_farside_peer_timeout\xc2\xa0= 10m\rosc_farside_rdma = no\r' >"$scratch/pasted"
expect "a no-break space, and lines that end in CR" 0 $'*_peer_timeout\t10m\t*osc_farside_rdma\tno\t*' \
    env OMPI_MCA_mca_base_param_files="$scratch/pasted" "$info" --parsable

expect "--parsable" 0 $'*\nbtl_plugin_width\t8k\t4k\tThe longest message*' "$info" --parsable
expect "--parameters shows no components" 0 "!(*available*)" "$info" --parameters
