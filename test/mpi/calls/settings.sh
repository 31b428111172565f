#!/bin/bash
# Parameters, the report, MPI_T and explanations, on shared memory.
source "$(dirname "$0")/jobs.sh"

table='farside: one-sided traffic of 3 ranks
  sm: among 0-1
  kind              path               operations             bytes
  put               load_store                 22               704
  get               load_store                 14               336
  accumulate        load_store                 10               160
  get_accumulate    load_store                  6                96
  fetch_and_op      load_store                  4                32
  compare_and_swap  load_store                  2                16
  waiting: *.?????? s in all, at most *.?????? s (rank [01])
  errors: 4'
counted=(./glue-counted load_store)

expect "MPI_T, and no report by default" 0 ok job 3 --mca osc_farside_explained_errors 0 "${counted[@]}"
expect "the table" 0 "*$table*" job 3 --mca osc_farside_report TRUE "${counted[@]}"
expect "a file that can't be written" 0 "*\"$scratch/no/file\"*No such file*$table*" \
    job 3 --mca osc_farside_report "$scratch/no/file" "${counted[@]}"
expect "a job without windows, and a full disk" 0 "*No space left*of 1 rank*no operations*errors: 0*" \
    alone env OMPI_MCA_osc_farside_report=/dev/full "${counted[@]}"

cat >"$scratch/parameters" <<END
osc_farside_report = $scratch/report.json
osc_base_verbose = 1
btl_ofi_provdier_include = tcp
END
output=$(job 3 --mca mca_base_param_files "$scratch/parameters" --mca osc_farside_reprot 1 \
    --mca btl_sm_colour blue --mca osc_farside_max_in_flight lots "${counted[@]}" 2>&1)
succeeds "JSON, asked for in a parameter file" python3 - "$scratch/report.json" <<'END'
import json, sys
report = json.load(open(sys.argv[1]))
assert 0 < report.pop("longest_wait_seconds") <= report.pop("wait_seconds")
assert 0 < report.pop("one_sided_seconds") < report.pop("run_seconds") and report.pop("one_sided_percent") < 100
assert report.pop("longest_wait_rank") in (0, 1)
assert sum(row["bytes"] for row in report.pop("windows")) == 1344
assert all(isinstance(report.pop(key), list) for key in ("delays", "waits", "sites", "targets", "advice"))
counts = [("put", 22, 704), ("get", 14, 336), ("accumulate", 10, 160), ("get_accumulate", 6, 96),
          ("fetch_and_op", 4, 32), ("compare_and_swap", 2, 16)]
assert report == {
    "ranks": 3,
    "routes": [{"transport": "sm", "from": "0-1", "to": "0-1"}],
    "traffic": [{"kind": k, "path": "load_store", "operations": n, "bytes": b} for k, n, b in counts],
    "errors": 4,
}, report
END
unknown=(osc_farside_reprot btl_sm_colour btl_ofi_provdier_include)
[[ $TEST_HOST != openmpi ]] || unknown=(osc_farside_reprot) # it may have BTLs of those names
for name in "${unknown[@]}"; do
    occurs "the unknown $name is named once" 1 "ignoring $name" "$output"
done
expect "a bad value is named" 0 '*ignoring osc_farside_max_in_flight="lots"*' echo "$output"
occurs "only ranks with windows start the engine" 2 "starting the one-sided engine" "$output"
occurs "verbosity explains handled errors" 2 "the operation is null" "$output"

printf '\xef\xbb\xbf# from Windows\r\nOSC_FARSIDE_REPORT = "%s" # here\r\n' "$scratch/run.json" >"$scratch/saved"
output=$(job 3 --mca mca_base_param_files "$scratch/saved" "${counted[@]}" 2>&1)
succeeds "a file as an editor saves it" test -s "$scratch/run.json"

output=$(job 2 ./glue-counted abort 2>&1) && output="no abort: $output"
expect "an abort is explained" 0 "*farside: rank [01] (*): *bytes 32 to 39*" echo "$output"

[[ $TEST_HOST == component ]] || exit 0
expect "a component with a higher priority is named" 0 "*another osc component served the windows*" \
    job 2 --mca osc farside,sm,pt2pt --mca osc_farside_priority 0 ./glue-notify foreign
expect "ompi_info lists parameters with their values" 0 \
    '*osc_farside_report:value:file*osc_farside_peer_timeout:value:120*farside_component_path*' \
    alone env OMPI_MCA_osc_farside_report=file ompi_info --param osc farside --level 9 --parsable
