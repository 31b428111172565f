#!/bin/bash
# The example transport builds from installed files alone, loads, and keeps the contract.
# shellcheck source=test/expect.sh
source "$(dirname "$0")/../expect.sh"

succeeds "the headers and the library install" \
    env -u MAKEFLAGS make DESTDIR="$scratch" install-libLTLIBRARIES install-nobase_pkgincludeHEADERS \
    install-pkgconfigDATA

installed=$(dirname "$(find "$scratch" -name farside-btl.pc)")
read -ra flags < <(PKG_CONFIG_PATH=$installed PKG_CONFIG_SYSROOT_DIR=$scratch \
    PKG_CONFIG_ALLOW_SYSTEM_CFLAGS=1 PKG_CONFIG_ALLOW_SYSTEM_LIBS=1 \
    pkg-config --cflags --libs farside-btl)
mkdir "$scratch/plugins"
succeeds "the example builds" c++ -shared -Wall -Wextra -Werror "$top/examples/tiny_btl/tiny.cpp" \
    -o "$scratch/plugins/farside_btl_tiny.so" "${flags[@]}"

succeeds "the example of the completion model builds" c++ -Wall -Wextra -Werror \
    "$top/examples/completion.cpp" -o "$scratch/completion" "${flags[@]}"
expect "and runs on it" 0 "*: correct" env OMPI_MCA_farside_component_path="$scratch/plugins" \
    LD_LIBRARY_PATH="$installed/.." timeout 60 "$scratch/completion" tiny

expect "it is not found unless it is on the path" 1 '*tiny*' ./btl-contract tiny
OMPI_MCA_farside_component_path=$scratch/plugins succeeds "it keeps the contract" \
    timeout 120 ./btl-contract --gtest_brief=1 tiny:secret_at=0:expect=messages,node_local,sleep
