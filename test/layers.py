#!/usr/bin/env python3
"""Checks that includes run one way, as docs/architecture.md says, and that no folder is a heap."""

import re
import sys
from collections import Counter
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

TOP = Path(__file__).resolve().parent.parent
MOST_FILES = 32
# What each part may include beyond itself, as patterns for the start of a path.
FRAMEWORK = ["opal/", "mca/"]
SHARED = [*FRAMEWORK, "mpi/"]
ALLOWED = {
    "opal/": [],
    "mca/datatype/": ["opal/"],
    "mca/port/": ["opal/", r"mca/\w+\.hpp"],
    "mca/completion/": ["opal/", r"mca/\w+\.hpp", "mca/port/"],
    "mca/accelerator/": ["opal/", r"mca/\w+\.hpp"],
    "mca/lines/": ["opal/", r"mca/\w+\.hpp"],
    "mca/": ["opal/", "mca/datatype/", "mca/lines/call_site.hpp"],
    "btl_": ["opal/", r"mca/\w+\.hpp"],
    "osc_rdma/direct/accumulate_locks.hpp": FRAMEWORK,
    "osc_rdma/direct/directory.hpp": FRAMEWORK,
    "osc_rdma/direct/direct_path.hpp": [*FRAMEWORK, r"osc_rdma/direct/(accumulate_locks|directory)\.hpp"],
    "osc_rdma/": FRAMEWORK,
    "accelerator_cuda/": ["opal/", "mca/accelerator/accelerator.hpp"],
    "lines_dwarf/": FRAMEWORK,
    "insight/": FRAMEWORK,
    "mpi/": [*FRAMEWORK, r"\w+/parameters\.hpp", "osc_rdma/direct/direct_path.hpp"],
    "openmpi/": SHARED,
    "pmpi/": SHARED,
    "tools/": [*FRAMEWORK, "mpi/parameters.hpp", "pmpi/installation.hpp", "pmpi/open_mpi.hpp"],
}


def own_part(name: str, part: str) -> str:
    """The pattern for the files of the same part."""
    if part == "btl_":
        return name.split("/")[0] + "/"
    return r"mca/\w+\.hpp" if part == "mca/" else part


def main() -> int:
    includes: dict[str, list[str]] = {}
    faults = []
    for path in sorted(TOP.glob("*/**/*")):
        name = path.relative_to(TOP).as_posix()
        part = next((part for part in ALLOWED if name.startswith(part)), None)
        if not part or path.suffix not in (".c", ".h", ".cpp", ".hpp"):
            continue
        text = path.read_text()
        includes[name] = re.findall(r'^#include "(.*)"', text, re.MULTILINE)
        allowed = "|".join([own_part(name, part), *ALLOWED[part]])
        faults += [f"{name} may not include {other}" for other in includes[name] if not re.match(allowed, other)]
        if part != "openmpi/" and re.search(r"^#include <(ompi|opal)", text, re.MULTILINE):
            faults.append(f"{name} may not include Open MPI's internal headers")
    try:
        TopologicalSorter(includes).prepare()
    except CycleError as error:
        faults.append(f"includes go round in a circle: {error.args[1]}")
    sizes = Counter(name.rpartition("/")[0] for name in includes)
    faults += [f"{folder} has {size} files" for folder, size in sizes.items() if size > MOST_FILES]
    print(*faults, f"{len(includes)} files, {len(faults)} faults", sep="\n")
    return 1 if faults or not includes else 0


if __name__ == "__main__":
    sys.exit(main())
