#!/bin/bash
# What is particular to standing in front of an MPI. For ./under to run.
source "$(dirname "$0")/../mpi/jobs.sh"
bin=$(dirname "$MPICC")
here=$top/test/pmpi
export LD_RUN_PATH=$bin/../lib FARSIDE_MCA_osc_farside_report=1
served='*one-sided traffic of 2 ranks*  put  *'

for binding in MPIF_H USE_MPI USE_MPI_F08; do
    "$bin/mpifort" -D$binding -w -fallow-argument-mismatch -o "$scratch/fortran" "$here/attributes.F90"
    expect "Fortran, with $binding" 0 "$served" job 2 "$scratch/fortran"
done
if [[ $TEST_HOST != mpich ]]; then # whose library has only its own compiler's names
    "$bin/mpifort" -DMPIF_H -fsecond-underscore -w -fallow-argument-mismatch -o "$scratch/mangled" "$here/attributes.F90"
    expect "Fortran, with other names" 0 "$served" job 2 "$scratch/mangled"
fi
expect "mpi4py, which loads its MPI privately" 0 '*fetch_and_op*: correct*' \
    job 2 "$bin/python3" "$top/examples/work_queue.py"

"$MPICC" -I"$top" -o "$scratch/program" "$here/large_counts.c"
expect "large counts, and queries" 0 "$served" job 2 "$scratch/program"

"$MPICC" -I"$top" -DAS_FOUND -fPIE -pie -o "$scratch/found" "$here/large_counts.c"
for host in auto pmpi; do
    expect "large-count calls that only the front has, with host $host" 0 "$served" \
        job 2 --mca farside_host $host "$scratch/found"
done

"$MPICC" -shared -fPIC -o "$scratch/libprofiler.so" "$here/profiler.c"
"$MPICC" -I"$top" -o "$scratch/static" "$here/large_counts.c" "$here/profiler.c"
"$MPICC" -I"$top" -o "$scratch/linked" "$here/large_counts.c" "$scratch/libprofiler.so"
profiled() { expect "a profiler that is $1" 0 "${served}fences seen: 3*" job 2 "${@:2}"; }
profiled "in the program" "$scratch/static"
profiled "linked" "$scratch/linked"
profiled "preloaded first" sh -c 'LD_PRELOAD=$0:$LD_PRELOAD exec "$1"' "$scratch"/{libprofiler.so,program}
profiled "preloaded last" sh -c 'LD_PRELOAD=$LD_PRELOAD:$0 exec "$1"' "$scratch"/{libprofiler.so,program}

if [[ -e .libs/farside_btl_uct.so ]]; then
    expect "a UCX of the MPI's own is no crash" 0 "$served" job 2 --mca btl self,uct,tcp "$scratch/program"
fi

# A copy of the build, with an engine that is not its own, and then with no back end.
mkdir -p "$scratch/copy/.libs"
cp farside "$scratch/copy"
cp -a .libs/{libfarside.so*,libfarside-front.so,farside_*.so} "$scratch/copy/.libs"
checksum=$(grep -oE '[0-9]{6,}' .libs/../units/build.c)
sed -i "s/$checksum/${checksum//?/0}/" "$scratch/copy/.libs/farside_osc_rdma.so"
output=$(build=$scratch/copy job 2 "$scratch/program" 2>&1 | tr -d '\0') && output="it ran: $output"
expect "an engine of another build is refused" 0 "*is from build 000*Install Farside again*" echo "$output"

rm "$scratch"/copy/.libs/farside_pmpi_*
output=$(build=$scratch/copy job 2 "$scratch/fortran" 2>&1) || output="it failed: $output"
expect "without a back end the MPI serves itself" 0 "farside: *no back end fits*--with-mpi=*ok" echo "$output"
expect "and that is said once" 0 1 grep -c '^farside:' <<<"$output"
