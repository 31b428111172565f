#!/bin/bash
# Each example checks its own result, and so do the tests of the Fortran and Python modules.
source "$(dirname "$0")/jobs.sh"

bin=$(dirname "$(command -v "${MPICC:-mpicc}")")
"$bin/mpifort" -o "$scratch/halo" "$top/examples/halo.f90"
for program in examples/pipeline test/mpi/bindings/notify; do
    "$bin/mpifort" -g -J "$scratch" -o "$scratch/${program##*/}" "$top/mpi/bindings/farside_notify.f90" \
        "$top/$program.f90" -L"$build/.libs" -Wl,-rpath,"$build/.libs" -lfarside-notify
done
# As they are installed.
mkdir -p "$scratch/farside/python"
cp "$top/mpi/bindings/farside_notify.py" "$scratch/farside/python"
ln -s "$build/.libs/libfarside-notify.so" "$scratch"
python=(env PYTHONPATH="$scratch/farside/python" "$bin/python3")
beyond=$(grep -n '! @beyond' "$top/test/mpi/bindings/notify.f90" | cut -d: -f1)

for btl in self,vader self,tcp; do
    options=(3 --mca btl "$btl")
    expect "hash table on $btl" 0 '*: correct' job "${options[@]}" "$build/examples/hash_table"
    expect "stencil on $btl" 0 '*: correct' job "${options[@]}" "$build/examples/stencil"
    expect "mpi_f08 on $btl" 0 '*: correct' job "${options[@]}" "$scratch/halo"
    expect "mpi4py on $btl" 0 '*: correct' \
        job "${options[@]}" "$bin/python3" "$top/examples/work_queue.py"
    expect "notified Fortran on $btl" 0 '*: correct' job "${options[@]}" "$scratch/pipeline"
    expect "notified Python on $btl" 0 '*: correct' job "${options[@]}" "${python[@]}" "$top/examples/pipeline.py"
    expect "Fortran's module on $btl" 0 "*That was in MPI_Put at notify.f90:$beyond, on the window made at notify.f90:*" \
        job "${options[@]}" "$scratch/notify"
    expect "Python's module on $btl" 0 '*That was in MPIX_Put_notify*That was in MPI_Put*' \
        job "${options[@]}" "${python[@]}" "$top/test/mpi/bindings/notify.py"
done
