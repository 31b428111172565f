#!/bin/bash
# What configure says on machines that lack something, played by folders of pkg-config files.
source "$(dirname "$0")/tarball.sh"

unpack_tarball
cd "$sources"
mkdir -p "$scratch/few" "$scratch/mpi/lib/pkgconfig" "$scratch/net/lib64/pkgconfig"
ln -s "$(pkg-config --variable=pcfiledir ompi-c)/ompi-c.pc" "$scratch/few"

# pretend FILE VERSION [LIBS]
pretend() {
    printf 'prefix=%s\nincludedir=${prefix}\nName: a\nDescription: a\nVersion: %s\nLibs: %s\n' \
        "$scratch/mpi" "$2" "${3:-}" >"$1"
}
pretend "$scratch/few/hwloc.pc" 2.9.0
on_a_bare_machine() { PKG_CONFIG_LIBDIR=$scratch/few ./configure "$@"; }

pretend "$scratch/net/lib64/pkgconfig/libfabric.pc" 1.99 "-L$scratch/net/lib64 -lfabric"
expect "the summary" 0 "*btl_verbs   no: --without-verbs was given
  btl_uct     no: pkg-config finds no ucx-uct ucx-ucs (Debian: libucx-dev)
  btl_ofi     yes, on libfabric 1.99
  tests       no: *libgtest-dev*" on_a_bare_machine --without-verbs --with-ofi="$scratch/net"
succeeds "a library elsewhere is found at run time" grep "^OFI_LIBS.*-rpath,$scratch/net/lib64" Makefile
expect "the tests need GoogleTest" 2 "*need GoogleTest*" make --old-file=all-am check

expect "a network that was asked for" 1 "*--with-uct was given, but*libucx-dev*" on_a_bare_machine --with-uct
expect "a wrong folder" 1 "*--with-verbs=/none: there is no libibverbs.pc*" ./configure --with-verbs=/none
expect "an old compiler" 1 "*does not support C++20*" ./configure CXXFLAGS=-std=c++17
expect "an unknown sanitizer" 1 "*takes address or thread*" ./configure --enable-sanitizer=all

pretend "$scratch/mpi/lib/pkgconfig/ompi-c.pc" 5.0.3
expect "another series" 1 "*is version 5.0.3, but Farside needs the 4.1 series*" \
    ./configure --with-openmpi="$scratch/mpi"
pretend "$scratch/mpi/lib/pkgconfig/ompi-c.pc" 4.1.6
expect "no internal headers" 1 "*lacks the internal headers*--with-devel-headers*" \
    ./configure --with-openmpi="$scratch/mpi"
rm "$scratch/few/ompi-c.pc"
expect "no Open MPI" 1 "*Open MPI was not found*" on_a_bare_machine
