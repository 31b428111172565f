#!/bin/bash
# docs/parameters.md lists the parameters in the code, and no page mentions one that isn't there.
source "$(dirname "$0")/../expect.sh"
page=$top/docs/parameters.md

differences() { "$top/docs/parameter-tables" ./farside-info "$page" | diff "$page" -; }
expect "the tables are up to date (if not: make update-docs)" 0 "" differences

# Prints the names in its input that the tables lack.
unlisted() { sort -u | comm -23 - <(sed -n 's/^| `\([a-z0-9_]*\)` .*/\1/p' "$page" | sort -u); }

declared() {
    grep -rhzoP --include='*pp' 'constexpr (mca::)?(Flag|Number|Duration|Output|Text|List) \w+\{\s*\{\s*"\K\w+' \
        "$top"/{opal,mca,btl_*,osc_rdma,mpi,openmpi} | tr '\0' '\n' | unlisted
}
expect "every parameter that the code declares is listed" 0 "" declared

performance_variables='^osc_farside_(KIND_PATH_.*|errors|wait_seconds)$'
mentioned() {
    grep -rhoP --include='*.md' --include='*.1' \
        '(--mca |OMPI_MCA_|`)\K((osc|mpool)_farside|btl_(sm|verbs|uct|ofi))_\w*[a-z0-9]\b(?![*.])' "$top" |
        { grep -Ev "$performance_variables" || true; } | unlisted
}
expect "every parameter that the manual mentions exists" 0 "" mentioned
