#!/bin/bash
# Every file compiles by itself, and no plugin then lacks a function that another file had inline.
source "$(dirname "$0")/tarball.sh"

unpack_tarball
cd "$sources"
needed "configure --enable-developer" ./configure --enable-developer CFLAGS=-O1 CXXFLAGS=-O1
needed "each file compiles by itself" make "$jobs"

missing_symbols() { ldd -r .libs/*.so 2>&1 | c++filt | grep 'undefined symbol: .*farside::'; }
expect "every plugin has all its symbols" 1 "" missing_symbols
