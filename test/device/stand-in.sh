# shellcheck shell=bash
# For this folder's scripts to source. Jobs then find the stand-in, whether or not there is a GPU.
source "$(dirname "${BASH_SOURCE[0]}")/../mpi/jobs.sh"
export STAND_IN=1 BIN=$scratch LD_LIBRARY_PATH=$scratch${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
"$top/test/device/build-stand-in" "$scratch"
# `run` builds those that make has not, as under another MPI.
for source in "$top"/test/device/cases/*.c; do
    program=$build/test/device/cases/$(basename "$source" .c)
    [[ ! $program -nt $source ]] || ln -s "$program" "$scratch"
done

# cases NAME COUNT MPIRUN-OPTION...: so many cases pass.
cases() {
    expect "$1" 0 $'with the stand-in\n'"$2 passed, 0 failed" "${place[@]}" "$top/test/device/run" \
        "$build/farside" --require "$top/test/lab/mpirun" "${@:3}"
}

build_behaviour() {
    "${MPICC:-mpicc}" -O1 -g -pthread "$top/test/device/behaviour.c" -o "$scratch/behaviour" -ldl
}
