"""Prints the kit's table from bench.csv and, if PyTorch ran, torch.json.

Usage: report.py FOLDER
"""

import csv
import json
import sys
from collections import defaultdict
from math import nan
from pathlib import Path

SETTINGS = [f"clouds:{n},{memory}" for n in (1, 16) for memory in ("resident", "transfers")]


def main() -> None:
    folder = Path(sys.argv[1])
    times: dict[str, dict[str, float]] = defaultdict(dict)
    for result in csv.DictReader((folder / "bench.csv").read_text().splitlines()):
        if result["real_time"]:
            operator, workload, _backend, setting = result["name"].split("/")[:4]
            times[f"{operator}/{workload}"][setting] = float(result["real_time"]) / 1000
    lines = (folder / "torch.json").read_text().splitlines()
    torch_times = dict(json.loads(line) for line in lines)

    print("Milliseconds. The ratio is PyTorch's time over the resident one.")
    print(f"{'':52}{'1 cloud':>22}{'16 clouds':>22}{'16 clouds':>11}")
    titles = ["resident", "transfers", "resident", "transfers", "PyTorch", "ratio"]
    print(f"{'':52}" + "".join(f"{title:>11}" for title in titles))
    for name, row in times.items():
        line = f"{name:52}" + "".join(f"{row.get(setting, nan):11.3f}" for setting in SETTINGS)
        if name in torch_times:
            ratio = torch_times[name] / row.get(SETTINGS[2], nan)
            line += f"{torch_times[name]:11.3f}{ratio:10.1f}x"
        print(line)


if __name__ == "__main__":
    main()
