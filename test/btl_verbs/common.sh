# shellcheck shell=bash
# What these tests share, beyond expect.sh.
source "$(dirname "${BASH_SOURCE[0]}")/../expect.sh"
source "$top/test/lab/rdma.sh"
export OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_hwloc_base_binding_policy=none

# The programs of test/mpi/cases that stress the engine rather than a transport.
# shellcheck disable=SC2034
stress_cases="atomicity_and_order lock_fairness progress_by_polling threads_make_windows"
stress_cases+=" readers_behind_waiting_writer small_gets_on_many_windows accumulates_across_stripes"

# The BTLs that were built and can drive such a port.
btls=()
for btl in ${BTLS:-verbs uct ofi}; do
    [[ ! -e .libs/farside_btl_$btl.so ]] || btls+=("$btl")
done

# job BTL ARGUMENT...: runs mpirun with the whole job on that BTL, and that BTL on the device.
job() {
    OMPI_MCA_btl_uct_transports=rc_verbs OMPI_MCA_btl_ofi_provider_include=verbs \
        timeout -k 5 "${JOB_SECONDS:-300}" \
        ./farside mpirun --mca pml ob1 --mca btl "self,$1" "${@:2}" </dev/null
}
