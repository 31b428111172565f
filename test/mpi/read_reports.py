"""read_reports.py REPORT TRACE 'at PLACE': checks what `blunders slowness` has written."""

import json
import sys
from pathlib import Path

report, trace = (json.loads(Path(name).read_text(encoding="utf-8")) for name in sys.argv[1:3])
place = sys.argv[3].removeprefix("at ")
label = '<b>"x"&\\x0a\\xff'

assert [(row["window"], row["operations"], row["bytes"]) for row in report["windows"]] == [(label, 2000, 8000)]
assert [(row["call"], row["calls"], row["bytes"]) for row in report["sites"] if row["place"] == place] == [
    ("MPI_Put", 2000, 8000)
]
assert [(row["rank"], row["bytes"]) for row in report["targets"]] == [(1, 8000)]
worst = report["delays"][0]
assert (worst["cause"], worst["for_rank"]) == ("lock", 1) and worst["seconds"] > 0.2, worst
assert {"lock", "fence", "transfer"} <= {row["cause"] for row in report["waits"]}
assert len(report["advice"]) == 2

events = trace["traceEvents"]
assert [(each["pid"], each["args"]["name"]) for each in events if each["ph"] == "M"] == [(0, "rank 0"), (1, "rank 1")]
assert sum(each["args"]["calls"] for each in events if each["name"] == "MPI_Put") == 2000
assert all(each["ts"] >= 0 for each in events if each["ph"] != "M")
begin, end = (each["ts"] for each in events if each["pid"] == 1 and each["name"] == "lock epoch: " + label)
(wait,) = (each for each in events if each["name"] == "wait for lock" and each["pid"] == 0)
assert begin < wait["ts"] < end and end - begin > 300_000, (begin, wait, end)
