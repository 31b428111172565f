#!/bin/bash
# What configure says on machines that lack something, played by folders of pkg-config files.
source "$(dirname "$0")/tarball.sh"

unpack_tarball
cd "$sources"
mkdir -p "$scratch/few" "$scratch/mpi/bin" "$scratch/net/lib64/pkgconfig"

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
  lines       no: *libdw-dev*
  tests       no: *libgtest-dev*" on_a_bare_machine --without-verbs --with-ofi="$scratch/net"
succeeds "a library elsewhere is found at run time" grep "^OFI_LIBS.*-rpath,$scratch/net/lib64" Makefile
expect "the tests need GoogleTest" 2 "*need GoogleTest*" make --old-file=all-am check

expect "a network that was asked for" 1 "*--with-uct was given, but*libucx-dev*" on_a_bare_machine --with-uct
expect "a wrong folder" 1 "*--with-verbs=/none: there is no libibverbs.pc*" ./configure --with-verbs=/none
expect "an old compiler" 1 "*does not support C++20*" ./configure CXXFLAGS=-std=c++17
expect "an unknown sanitizer" 1 "*takes address or thread*" ./configure --enable-sanitizer=all

# pretend_mpi DEFINITION...: an MPI whose mpi.h has these.
pretend_mpi() { printf '#define %s\n' "MPI_VERSION 3" "$@" >"$scratch/mpi/mpi.h"; }
printf '#!/bin/sh\necho cc -I%s -lmpi\n' "$scratch/mpi" >"$scratch/mpi/bin/mpicc"
chmod +x "$scratch/mpi/bin/mpicc"

pretend_mpi OPEN_MPI "OMPI_MAJOR_VERSION 5"
expect "another series" 0 "*/mpi/bin/mpicc: the openmpi back end"$'\n*' ./configure --with-openmpi="$scratch/mpi"
pretend_mpi OPEN_MPI "OMPI_MAJOR_VERSION 4" "OMPI_MINOR_VERSION 1"
expect "no internal headers" 0 "*a component needs*--with-devel-headers*" ./configure --with-mpi="$scratch/mpi"
pretend_mpi MPICH_VERSION
expect "two MPIs" 0 "*: the mpich back end*openmpi back end*" ./configure --with-mpi="$scratch/mpi/bin/mpicc, mpicc"
pretend_mpi
expect "an unknown ABI" 1 "*has neither Open MPI's ABI*" ./configure --with-mpi="$scratch/mpi"
expect "no MPI" 1 '*cannot run "/none/mpicc -show"*' ./configure --with-mpi=/none/mpicc
