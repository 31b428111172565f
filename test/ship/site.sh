#!/bin/bash
# Installs this build, moves it, and uses what a site gets: the module file, the CMake package, the
# parameter file and Valgrind's suppressions. MODULES_INIT may name a module system's start-up file.
source "$(dirname "$0")/tarball.sh"
unset CC CXX CFLAGS CXXFLAGS
export HOME=$scratch OMPI_CC=gcc MPICH_CC=gcc

staged=$scratch/staged prefix=$scratch/moved
needed "make install" make install DESTDIR="$staged"
staged_prefix=$(dirname "$(find "$staged" -type d -name bin)")
cp -a "$staged_prefix" "$prefix"
echo "# edited" >>"$staged_prefix/etc/farside/params.conf"
needed "a second installation, and its removal" make install uninstall DESTDIR="$staged"
expect "leave only the site's edited file" 0 "*# edited" \
    find "$staged" ! -type d -exec tail -qn 1 {} +

mkdir "$scratch/project"
cd "$scratch/project"
cp "$top"/examples/{stencil.c,pipeline.f90,pipeline.py} "$top/test/ship/CMakeLists.txt" .

# The module file, through a link in the site's own tree.
mkdir -p "$scratch/modules/farside"
ln -s "$prefix/share/modulefiles/farside/$version" "$scratch/modules/farside"
for init in "${MODULES_INIT:-}" /usr/share/lmod/lmod/init/bash /usr/share/modules/init/bash; do
    [[ ! -f $init ]] || break
done
with_module() {
    bash -c 'source "$0" && module use "$HOME/modules" && module load farside && eval "$1"' "$init" "$1"
}
expect "module load sets what farside --env does" 0 "" with_module \
    'before=$(env | sort) && eval "$(farside --env)" && diff <(echo "$before") <(env | sort)'
LD_PRELOAD=libm.so.6 OMPI_MCA_orte_fork_agent="nice -n 1" expect "module unload restores the user's own" \
    0 "libm.so.6/nice -n 1/" with_module \
    'module unload farside && echo "$LD_PRELOAD/$OMPI_MCA_orte_fork_agent/$(env | grep /moved/bin)"'
expect "pkg-config follows the move, and plain mpirun runs the example" 0 "*: correct" with_module \
    'mpicc stencil.c $(pkg-config --cflags --libs farside) -o stencil && timeout 120 mpirun -np 2 ./stencil'
expect "Python finds its module" 0 "*: correct" with_module 'timeout 120 mpirun -np 2 /usr/bin/python3 pipeline.py'
expect "the module lets CMake find the package" 0 "*Build files have been written*" with_module 'cmake -B cmake'
succeeds "the project builds" cmake --build cmake
expect "and runs without the module" 0 "*100% tests passed*out of 2*" ctest --test-dir cmake --output-on-failure

# The parameter file, as people save it.
file=$prefix/etc/farside/params.conf
info() { output_last "$prefix/bin/farside-info" --parameters; }
expect "the installed file sets nothing" 0 "!(*params.conf*)" info
# reads NAME TEXT PATTERN
reads() {
    printf "$2" >"$file"
    expect "$1" 0 "$3" info
}
set_there="*osc_farside_peer_timeout = \"10m\" (set in $file;*"
reads "as Windows saves it" '\xEF\xBB\xBF# ours\r\n\r\nOSC_FARSIDE_PEER_TIMEOUT\t= "10m" # slow\r\n' "Farside$set_there"
reads "an option, with no last line end" '\t--mca osc_farside_peer_timeout 10m' "Farside$set_there"
reads "a line with no = spoils no other" 'osc_farside_check: on\nosc_farside_peer_timeout=10m\n' \
    "*\"osc_farside_check: on\" in $file: write NAME = VALUE$set_there"
reads "a comment that never ends" '/* ours\nosc_farside_check = on\n' "*ignoring \"/\\* ours\" in $file*"
reads "a shell's line" 'export FARSIDE_MCA_btl=tcp\n' "*\"export farside_mca_btl\" in $file*no OMPI_MCA_*"
reads "another program's parameter" 'pml = ob1\n' "*ignoring \"pml\" in $file*"
reads "a misspelt name" 'osc_farside_chek = on\n' "*ignoring osc_farside_chek in $file*"
reads "a bad value" 'osc_farside_check = maybe\n' "*\"maybe\" in $file is ignored*"
reads "UTF-16" '\xFF\xFEb\0t\0l\0=\0' "*ignoring $file: it is UTF-16*"
chmod 755 "$scratch"
chmod 600 "$file"
expect "a file that only root may read" 0 "*ignoring $file: Permission denied*" \
    "${nobody[@]}" "$prefix/bin/farside-info" --parameters

# Open MPI's own site file disagrees, and loses.
printf 'osc_farside_report = 1\nbtl = self,tcp\nbad line\n' >"$file"
mkdir "$HOME/.openmpi" "$scratch/etc"
printf 'osc_farside_report = 0\nbtl = self,vader\n' >"$scratch/etc/openmpi-mca-params.conf"
touch "$scratch/etc/openmpi-default-hostfile"
for mpicc in ${ALL_MPICCS:-$(command -v mpicc)}; do
    bin=$(dirname "$mpicc")
    "$mpicc" stencil.c -I"$prefix/include" "$prefix/lib/libfarside-notify.so" \
        -Wl,-rpath,"$prefix/lib:$bin/../lib" -o stencil
    job() {
        OPAL_SYSCONFDIR=$scratch/etc timeout 120 "$prefix/bin/farside" "$@" "$bin/mpiexec" -n 2 ./stencil 2>&1
    }
    output=$(job)
    expect "$mpicc: the site's settings count" 0 "*tcp*active_message*" echo "$output"
    expect "$mpicc: a bad line is named once" 0 1 grep -c '"bad line"' <<<"$output"
    expect "$mpicc: the command line wins" 0 "!(*tcp*)" job --mca btl self,sm
    echo "osc_farside_report = 0" >"$HOME/.openmpi/mca-params.conf"
    expect "$mpicc: the user's file wins" 0 "!(*tcp*)" job
    rm "$HOME/.openmpi/mca-params.conf"
done
rm "$file"

# Valgrind's reports that have Farside, or the expansion of its run path, in their top frames.
mpicc -g "$top/examples/hash_table.c" -o hash_table
reports() {
    output=$(timeout 300 "$prefix/bin/farside" --mca btl self,tcp mpirun -np 2 valgrind -q --leak-check=full \
        --keep-debuginfo=yes "$@" ./hash_table 2>&1)
    [[ $output == *": correct"* ]] || echo "$output"
    grep -A 4 ' at 0x' <<<"$output" | grep 'farside[:_]\|is_dst'
}
expect "Valgrind has reports to suppress" 0 "*tcp::Context*" reports
expect "and the file suppresses them" 1 "" reports --suppressions="$prefix/share/farside/farside.supp"
