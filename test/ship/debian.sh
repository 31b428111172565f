#!/bin/bash
# Builds the Debian package from the tarball, installs it, and uses it. The installation goes to
# overlays that only this test sees.
[[ ${PRIVATE_MOUNTS:-} ]] || PRIVATE_MOUNTS=1 exec unshare --mount "$0"
source "$(dirname "$0")/tarball.sh"

build_example
unpack_tarball
cd "$sources"
# The only build without assertions, so ccache has nothing for it, and optimising would take minutes.
needed "dpkg-buildpackage" env DEB_BUILD_OPTIONS="nocheck noautodbgsym" DEB_CPPFLAGS_SET= \
    DEB_CFLAGS_SET="$WERROR -O0" DEB_CXXFLAGS_SET="$WERROR -O0" \
    FARSIDE_CONFIGURE_OPTIONS=--enable-dependency-tracking dpkg-buildpackage --build=binary --no-sign
cd /
rm -r "$sources"

mount -t tmpfs overlays /mnt
for folder in /usr /var/lib/dpkg /var/cache /var/log /etc; do
    mkdir -p "/mnt/upper$folder" "/mnt/work$folder"
    mount -t overlay overlay -o "lowerdir=$folder,upperdir=/mnt/upper$folder,workdir=/mnt/work$folder" $folder
done

needed "dpkg --install" dpkg --install "$scratch/farside_${version}_"*.deb
expect "farside-info finds every component" 0 "!(*not installed*|*cannot use*)" \
    "${nobody[@]}" farside-info --components
succeeds "an ordinary user runs the example" \
    "${nobody[@]}" timeout 120 farside mpirun -np 4 "$scratch/hash_table"
needed "dpkg --purge" dpkg --purge farside
expect "leaves nothing" 0 "" find /mnt/upper/usr -name '*farside*' ! -type c
