#!/bin/bash
# sanitized.sh SANITIZER-FLAGS
# The cases under each host: all of them with AddressSanitizer, and those with threads with
# ThreadSanitizer. Under the preloaded host they go over TCP, so that both paths are seen.
source "$(dirname "$0")/jobs.sh"
[[ $1 ]] || { echo "This build has no sanitizer; see --enable-sanitizer." >&2; exit 1; }

if [[ $1 == *thread* ]]; then
    CASES=$(grep -l MPI_THREAD_MULTIPLE "$top"/test/mpi/cases/*.c | xargs basename -s .c)
    # ThreadSanitizer can't see how the MPI orders its own copies.
    export CASES TSAN_OPTIONS=${TSAN_OPTIONS:-}:ignore_noninstrumented_modules=1
fi
# The MPI leaks by itself, and osc_farside_check_leaks counts our objects in other tests.
export ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=halt_on_error=1
"$run_cases" || failures=1
FARSIDE_MCA_farside_host=pmpi "$run_cases" "${tcp[@]}" || failures=1
