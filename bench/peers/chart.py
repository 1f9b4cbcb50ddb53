"""The results as a picture: our speed over that of each row's fastest peer."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from peers.report import inputs_used
from peers.results import Results, RowResult
from peers.targets import times

COLORS = {"reaches its target": "#2b6cb0", "short of it": "#dd6b20", "unknown": "#a0aec0"}


def color(row: RowResult) -> str:
    reached, short, unknown = COLORS.values()
    return unknown if row.score is None else short if row.is_short else reached


def fastest(row: RowResult) -> tuple[float, str]:
    """Our speed over that of the fastest peer, and its name."""
    time, name = min((peer.milliseconds, peer.name) for peer in row.peers if peer.milliseconds)
    return time / row.milliseconds, name


def draw(results: Results, path: Path) -> None:
    """The main rows that a peer ran, or without any, all that one did."""
    rows = [row for row in results.rows if any(peer.milliseconds for peer in row.peers)]
    rows = sorted([row for row in rows if row.section == "main"] or rows, key=fastest)
    ratios = [fastest(row)[0] for row in rows]

    figure = Figure((11, 1.7 + 0.25 * len(rows)), dpi=90, layout="constrained")
    axes = figure.subplots()
    names = [f"{row.operator}: {row.workload}" for row in rows]
    axes.barh(names, [ratio - 1 for ratio in ratios], left=1, color=list(map(color, rows)))
    for place, row in enumerate(rows):
        ratio, peer = fastest(row)
        axes.text(max(ratio, 1), place, f" {times(ratio)} {peer}", va="center", fontsize=9)
    axes.set_xscale("log")
    axes.set_xlim(min([1, *ratios]) / 1.2, max([2, *ratios]) * 4)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.tick_params(axis="y", labelsize=9, length=0)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.set_xlabel("pointkern's speed over that of the fastest peer")

    used = {name: shade for name, shade in COLORS.items() if shade in map(color, rows)}
    handles = [Patch(color=shade, label=name) for name, shade in used.items()]
    axes.legend(handles=handles, loc="upper right", frameon=False)
    setting = "{Processor}, {Backend}, threads: {Threads}".format(**results.machine)
    figure.suptitle(f"{setting}, {inputs_used(results)}", fontsize=10)
    figure.savefig(path)
