#!/bin/bash
# The example of the completion model, on each BTL that was built. On an RDMA device, verbs too.
source "$(dirname "$0")/../expect.sh"

btls=(sm uct ofi)
if [[ -n $(ls /sys/class/infiniband 2>/dev/null) ]]; then
    source "$top/test/lab/rdma.sh"
    btls+=(verbs)
fi
for btl in "${btls[@]}"; do
    [[ -e .libs/farside_btl_$btl.so ]] || continue
    expect "on $btl" 0 "*$btl: 3 messages received: correct" \
        env FARSIDE_MCA_btl="$btl" timeout 120 ./example-completion "$btl"
done
