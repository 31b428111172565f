# shellcheck shell=bash
# What ./quickstart, ./run-tests and .ci/run share. Source it from the top folder.

# shellcheck disable=SC2034
{
    build_packages=(g++ make autoconf automake libtool pkg-config libopenmpi-dev openmpi-bin
        libhwloc-dev libfabric-dev libucx-dev libibverbs-dev libdw-dev valgrind)
    test_packages=(libgtest-dev libgmock-dev ccache python3 iproute2 nftables procps strace hostname
        gfortran python3-mpi4py cmake tcsh fish)
    # Installing it would remove Lmod, which serves the tests as well.
    [[ -d /usr/share/lmod ]] || test_packages+=(environment-modules)
    guest_packages=(qemu-system-x86 busybox-static cpio kmod zstd ibverbs-providers)
}

# Whether this user is root, or sudo lets them be. It may ask for a password.
can_be_root() { ((EUID == 0)) || { command -v sudo >/dev/null && sudo true; }; }

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

# Installs those of the Debian packages that are missing.
install_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "There is no apt-get here. Going on as if you had the equivalents of: $*" >&2
        return
    fi
    local package missing=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}"
    if ! can_be_root; then
        echo "That needs root or sudo. Ask for: apt-get install ${missing[*]}" >&2
        return 1
    fi
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# configure_in FOLDER OPTION...
# Does nothing if FOLDER is configured already: make keeps it up to date from then on.
configure_in() {
    local top=$PWD
    [[ -x configure ]] || ./autogen.sh
    [[ ! -f $1/Makefile ]] || return 0
    mkdir -p "$1"
    (cd "$1" && "$(realpath --relative-to=. "$top")/configure" "${@:2}")
}

# configure_for_tests NAME OPTION...
# Sets up build-tests/NAME. All such builds are two folders down, as that of "make distcheck" is,
# so that ccache sees the same paths in each.
configure_for_tests() {
    local cache
    cache=$(command -v ccache >/dev/null && echo "ccache ") || true
    export CCACHE_NOHASHDIR=1
    configure_in "build-tests/$1" --enable-werror --enable-assertions \
        CC="$cache${CC:-gcc}" CXX="$cache${CXX:-g++}" \
        CFLAGS="-O2 -g1" CXXFLAGS="-O2 -g1" "${@:2}"
}

# After "sudo ./SCRIPT", gives what root made in the clone to the clone's owner.
give_back_files() {
    if ((EUID == 0)) && [[ ${SUDO_UID:-} == "$(stat -c %u .)" ]]; then
        chown -R --no-dereference --from=0 --reference=. .
    fi
}
