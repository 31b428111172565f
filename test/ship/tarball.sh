# shellcheck shell=bash disable=SC2034
# For the packaging tests to source. "make check-ship" passes on its compilers and flags, so that
# ccache has seen every compilation before.
source "$(dirname "${BASH_SOURCE[0]}")/../expect.sh"
unset MAKEFLAGS MAKELEVEL MFLAGS srcdir

jobs=-j$(env -u OMP_NUM_THREADS nproc)
version=$(./farside --version | cut -d' ' -f2)
tarball=$build/farside-$version.tar.gz
sources=$scratch/farside-$version

# needed NAME COMMAND...: as `succeeds`, for a step that the later ones can't do without.
needed() {
    local before=$failures
    succeeds "$@"
    ((failures == before))
}

unpack_tarball() {
    needed "make dist" make dist
    tar -C "$scratch" -xzf "$tarball"
    rm "$tarball"
}

# Runs the rest of its line as a user with no privileges or settings.
nobody=(setpriv --reuid=nobody --regid=nogroup --clear-groups
    env -i --chdir=/ PATH=/usr/bin:/bin HOME=/nonexistent
    bash -c 'eval "$0" && exec "$@"' "$(<"$top/test/lab/loopback.env")")

# Leaves $scratch/hash_table, for anyone to run.
build_example() {
    umask 022
    chmod 755 "$scratch"
    mpicc -O2 -o "$scratch/hash_table" "$top/examples/hash_table.c"
}
