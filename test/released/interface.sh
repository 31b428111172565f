#!/bin/bash
# What was written against a release still works against a new installation. 1.0/ has that release's
# examples as they were, and the names that it offered. Never edit those.
source "$(dirname "$0")/../expect.sh"
old=$top/test/released/1.0

succeeds "make install" env -u MAKEFLAGS make install DESTDIR="$scratch"
prefix=$(dirname "$(find "$scratch" -path '*/bin/farside')")/..
PKG_CONFIG_PATH=$(dirname "$(find "$scratch" -name farside.pc)")
export PKG_CONFIG_PATH PKG_CONFIG_ALLOW_SYSTEM_CFLAGS=1 PKG_CONFIG_ALLOW_SYSTEM_LIBS=1
flags_of() { pkg-config --define-variable=prefix="$prefix" --cflags --libs "$1"; }
job() { timeout -k 5 120 "$prefix/bin/farside" mpirun -np 3 "$@" </dev/null; }
cd "$scratch"
mkdir plugins

# shellcheck disable=SC2046
{
    succeeds "the transport builds" c++ -shared -Wall -Wextra -Werror "$old/tiny.cpp" \
        -o plugins/farside_btl_tiny.so $(flags_of farside-btl)
    succeeds "the stencil builds" mpicc "$old/stencil.c" -o stencil $(flags_of farside)
}
mpicc "$old/hash_table.c" -o hash_table
mpifort "$old/halo.f90" -o halo
for program in ./hash_table ./stencil ./halo "/usr/bin/python3 $old/work_queue.py"; do
    # shellcheck disable=SC2086
    expect "${program##*/} runs" 0 '*: correct' job $program
done
expect "the transport carries a job" 0 '*: correct' job --mca btl ^vader,verbs,uct,ofi \
    --mca farside_component_path "$scratch/plugins" --mca osc_farside_report report.json ./hash_table
succeeds "and the report says so" grep tiny report.json

offered() {
    "$prefix/bin/farside-info" --parsable | sed 's/\t.*//; s/^/parameter /'
    "$prefix/bin/farside" ompi_info --param osc farside --level 9 --parsable |
        sed -n 's/^mca:osc:farside:pvar:\([a-z_]*\):class.*/variable \1/p'
    grep -oP '"\K\w+(?=":)' report.json | sed 's/^/key /'
    find "$prefix/include" -type f -printf 'header %P\n'
}
# MPI_T variables are the component's.
[[ $TEST_HOST == component ]] && unwanted='^$' || unwanted='^variable '
# No doc showed these headers, and CHANGELOG.md withdraws them.
unwanted+='|^header farside/(mca/selection|opal/(backoff|biased_lock|log|progress|queue))\.hpp$'
expect "every name is still there" 0 "" comm -23 <(grep -vE "$unwanted" "$old/names" | sort) <(offered | sort -u)
