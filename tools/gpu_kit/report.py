"""Prints the kit's table from bench.json and, if PyTorch ran, torch.json.

Usage: report.py FOLDER
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

SETTINGS = [f"clouds:{n},{memory}" for n in (1, 16) for memory in ("resident", "transfers")]


def main() -> None:
    folder = Path(sys.argv[1])
    results = json.loads((folder / "bench.json").read_text())
    times: dict[str, dict[str, float]] = defaultdict(dict)
    for row in results["benchmarks"]:
        operator, workload, _backend, setting = row["name"].split("/")[:4]
        times[f"{operator}/{workload}"][setting] = row["real_time"] / 1000
    lines = (folder / "torch.json").read_text().splitlines()
    torch_times = dict(json.loads(line) for line in lines)

    print(f"Milliseconds, on {results['context']['inputs']}. Ratio: PyTorch over resident.")
    print(f"{'':52}{'1 cloud':>22}{'16 clouds':>22}{'16 clouds':>11}")
    titles = ["resident", "transfers", "resident", "transfers", "PyTorch", "ratio"]
    print(f"{'':52}" + "".join(f"{title:>11}" for title in titles))
    for name, row in times.items():
        line = f"{name:52}" + "".join(f"{row[setting]:11.3f}" for setting in SETTINGS)
        if name in torch_times:
            line += f"{torch_times[name]:11.3f}{torch_times[name] / row[SETTINGS[2]]:10.1f}x"
        print(line)


if __name__ == "__main__":
    main()
