#!/bin/bash
# Installs from the tarball, removes the sources and the build, moves the installation, and uses it.
source "$(dirname "$0")/tarball.sh"

build_example
unpack_tarball
mkdir -p "$sources/build/here"
cd "$sources/build/here"
# shellcheck disable=SC2086
needed "configure" ../../configure --prefix="$scratch/prefix" --libdir="$scratch/prefix/lib/arch" \
    $CONFIGURE_OPTIONS
needed "make" make "$jobs"
needed "make install" make "$jobs" install
needed "make install DESTDIR=..." make "$jobs" install DESTDIR="$scratch/staged"
expect "no static library or .la file" 0 "" find "$scratch/prefix" -name '*.a' -o -name '*.la'
expect "no path to the build" 1 "" \
    sh -c 'find "$0" -type f -exec readelf -d {} + 2>/dev/null | grep "PATH.*$1"' "$scratch/prefix" "$sources"

export PKG_CONFIG_PATH=$scratch/prefix/lib/arch/pkgconfig
read -ra btl_flags < <(pkg-config --cflags farside-btl)
read -ra btl_libraries < <(pkg-config --libs farside-btl)
read -ra notify_flags < <(pkg-config --cflags --libs farside)

succeeds "each installed C++ header stands alone" \
    sh -c 'find "$0" -name "*.hpp" | xargs g++ -fsyntax-only -x c++-header "$@"' \
    "$scratch/prefix/include" "${btl_flags[@]}"

mkdir "$scratch/plugins"
needed "a transport builds with farside-btl.pc" g++ -shared "${btl_flags[@]}" "$top/examples/tiny_btl/tiny.cpp" \
    -o "$scratch/plugins/farside_btl_tiny.so" "${btl_libraries[@]}"
expect "and is found" 0 "*tiny: available*" \
    "$scratch/prefix/bin/farside-info" --mca farside_component_path "$scratch/plugins"

printf '#include <farside/notify.h>\nint main(void) { return 0; }\n' >"$scratch/notify.c"
needed "a program builds with farside.pc" \
    mpicc "$scratch/notify.c" -o "$scratch/notify" -Wl,--no-as-needed "${notify_flags[@]}"
succeeds "and finds its library" "$scratch/notify"

for page in farside farside-check farside-info; do
    expect "man $page" 0 "" sh -c 'man --warnings -M "$0" "$1" >/dev/null' "$scratch/prefix/share/man" $page
done

cp -a "$scratch/prefix" "$scratch/kept"
needed "make uninstall" make uninstall
expect "leaves nothing of ours" 0 "" find "$scratch/prefix" -mindepth 1 ! -type d -o -path "$scratch/prefix/*farside*"

cd /
rm -r "$sources" "$scratch/prefix"
mv "$scratch/staged$scratch/prefix" "$scratch/moved here"

# use NAME PREFIX
use() {
    expect "$1: farside-info finds every component" 0 "!(*not installed*|*cannot use*)" \
        "${nobody[@]}" "$2/bin/farside-info" --components
    succeeds "$1: an ordinary user runs the example" \
        "${nobody[@]}" timeout 120 "$2/bin/farside" mpirun -np 4 "$scratch/hash_table"
}
use "staged and moved" "$scratch/moved here"
expect "staged and moved: farside-check" 0 "*tcp * verified *" \
    env -C "$scratch" "$scratch/moved here/bin/farside-check" mpirun -np 2
mv "$scratch/kept" "$scratch/prefix"
use "at its prefix" "$scratch/prefix"
succeeds "at its prefix: it runs on a second node" "$top/test/ship/second-node.sh" "$scratch/prefix/bin/farside"
