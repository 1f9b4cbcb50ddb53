"""Runs the chosen rows, with progress on the standard error."""

import os
import platform
import re
import subprocess
import sys
from argparse import Namespace
from collections.abc import Sequence
from time import monotonic

import pointkern as pk
from peers import inputs, native
from peers.job import Row
from peers.measure import measure
from peers.packages import NAMES, Packages
from peers.results import Results
from peers.rows import all_rows


def processor() -> str:
    try:
        listing = subprocess.check_output(["lscpu"], text=True, env=os.environ | {"LC_ALL": "C"})
    except (OSError, subprocess.CalledProcessError):
        return platform.machine()
    fields = dict(re.findall(r"^\s*([^:\n]+): +(.+)$", listing, re.MULTILINE))
    details = [
        f"{name.lower()} {fields[name]}" for name in ("CPU family", "Model") if name in fields
    ]
    details += ["virtual"] if "Hypervisor vendor" in fields else []
    return f"{fields.get('Model name', platform.machine())} ({', '.join(details)})".removesuffix(
        " ()"
    )


def machine(threads: int) -> dict[str, str]:
    return {
        "Processor": processor(),
        "Cores": str(os.cpu_count()),
        "Backend": pk.get_backend(),
        "Threads": str(threads),
        "Compiler": native.compiler(),
        "Python": platform.python_version(),
        "pointkern": pk.__version__,
    }


def require_known(given: Sequence[str], known: Sequence[str], what: str) -> None:
    for name in given:
        if name not in known:
            sys.exit(f"unknown {what} '{name}'; choose from: {', '.join(known)}")


def choose_rows(options: Namespace) -> list[Row]:
    rows = all_rows(options.threads)
    operators = sorted({row.operator for row in rows})
    require_known(options.operators, operators, "operator")
    require_known(options.without, NAMES, "peer")
    if "scans" in options.sections and not inputs.scan_files():
        sys.exit("the section 'scans' needs POINTKERN_DATA to name a folder of .bin files")
    chosen = [
        row
        for row in rows
        if row.operator in (options.operators or operators)
        and row.section in options.sections
        and options.filter.search(row.workload)
    ]
    return chosen or sys.exit("no row matches")


def run(rows: Sequence[Row], options: Namespace, command: str) -> Results:
    packages, start = Packages(options.without), monotonic()
    results = Results(command, machine(options.threads), inputs.data_folder() is not None)
    results.versions, results.missing = packages.versions, packages.missing
    erase, end = ("\r\033[K", "") if sys.stderr.isatty() else ("", "\n")
    try:
        for number, row in enumerate(rows, 1):
            progress = f"[{number}/{len(rows)}, {monotonic() - start:.0f} s]"
            line = f"{erase}{progress} {row.operator}: {row.workload}"
            print(line, end=end, file=sys.stderr, flush=True)
            results.rows.append(measure(row, packages, options.threads, options.rounds))
    except KeyboardInterrupt:
        print(f"\nInterrupted after {len(results.rows)} of {len(rows)} rows", file=sys.stderr)
    print(erase, end="", file=sys.stderr)
    return results
