"""read_reports.py CHECK ARGUMENT...: checks the files that real-programs.sh has had written."""

import json
import sys
from pathlib import Path
from typing import Any


def load(name: str) -> Any:
    return json.loads(Path(name).read_text(encoding="utf-8"))


def puts_in(report: Any) -> int:
    return sum(row["operations"] for row in report["traffic"] if row["kind"] == "put")


def finished(name: str, first: str, second: str, own: str, inline: str) -> None:
    report = load(name)
    puts = {row["place"]: row["calls"] for row in report["sites"] if row["call"] == "MPI_Put"}
    assert puts == {
        f"{first} (via shmem_int_p, {inline})": 200,
        f"{second} (via shmem_int_p, {inline})": 100,
        f"{own} (via {inline})": 2,
    }, puts
    waits = {row["cause"]: row["seconds"] for row in report["waits"]}
    assert waits["free"] > 0.1 and "fence" not in waits, waits
    assert report["delays"][0]["cause"] == "free", report["delays"]
    assert waits["free"] <= report["one_sided_seconds"] < report["run_seconds"] - 0.3, report
    assert abs(report["one_sided_percent"] - 100 * report["one_sided_seconds"] / report["run_seconds"]) < 0.1
    assert "partial" not in report


def partial(report_name: str, trace_name: str, cause: str, waiter: str = "") -> None:
    report, trace = load(report_name), load(trace_name)
    for each in (report, trace):
        assert (each["partial"], each["ended_by"], each["missing_ranks"]) == (True, cause, ""), each
    assert puts_in(report) == 302 and [row["window"] for row in report["windows"]] == ["heap"], report
    events = trace["traceEvents"]
    assert [each["args"]["name"] for each in events if each["ph"] == "M"] == ["rank 0 (partial)", "rank 1 (partial)"]
    assert sum(each["args"]["calls"] for each in events if each["name"] == "MPI_Put") == 302
    if waiter:
        worst = report["delays"][0]
        assert (worst["waited_in"], worst["for_rank"]) == (f"MPI_Win_lock at {waiter}", 1), worst
        assert any(each["name"] == "wait for lock" and each["args"]["place"] == waiter for each in events)


def spawned(parent: str, *workers: str) -> None:
    """test/mpi/spawn.c puts once from each rank on each of four windows, in each of two rounds."""
    assert puts_in(load(parent)) == 8 and "spawned" not in load(parent)
    reports = [load(name) for name in workers]
    assert sorted((each["spawned"], each["ranks"], puts_in(each)) for each in reports) == [(True, 1, 4), (True, 2, 8)]


globals()[sys.argv[1]](*sys.argv[2:])
