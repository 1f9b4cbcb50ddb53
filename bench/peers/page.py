"""The results as a page of the manual. Its fixed text is in page.md."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from string import Template

from peers import report
from peers.results import SECTIONS, Results, RowResult


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [titles, ["---"] * len(titles), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def row_table(rows: Sequence[RowResult]) -> str:
    def cells(row: RowResult) -> list[str]:
        operator, *middle, reached, floor = report.cells(row)
        return [f"`{operator}`", *middle, f"**{reached}**" if row.is_short else reached, floor]

    if not any(row.peers for row in rows):
        return table(report.TITLES, map(cells, rows))
    with_peers = ([*cells(row), report.peer_times(row)] for row in rows)
    return table([*report.TITLES, "Peers' ms"], with_peers)


def sections(results: Results) -> Iterator[str]:
    for section, title in SECTIONS.items():
        if rows := results.worst_first(section):
            yield f"### {title}\n\n{report.summary(rows)}\n\n{row_table(rows)}"


def losses(results: Results) -> str:
    lost = [row for row in results.worst_first() if row.is_lost]
    if not lost:
        return "No peer is faster than pointkern on any row."
    return f"On {len(lost)} of them a peer is faster:\n\n{row_table(lost)}"


def allowances(results: Results) -> str:
    found = defaultdict(list)
    for row in results.rows:
        for peer in row.peers:
            if peer.allowed and peer.milliseconds:
                found[peer.name, row.operator, peer.reason, peer.allowed].append(peer.difference)
    rows = (
        (name, f"`{operator}`", reason, f"{allowed:.2%}", f"{max(shares):.2%}")
        for (name, operator, reason, allowed), shares in sorted(
            found.items(), key=lambda item: item[0][1::-1]
        )
    )
    return table(("Peer", "Operator", "Why it may differ", "Allowed", "Most found"), rows)


def setting(results: Results) -> str:
    peers = ", ".join(
        f"{name} {results.versions[name]}" for name in sorted(results.versions, key=str.lower)
    )
    missing = [(f"Missing: {name}", reason) for name, reason in results.missing.items()]
    inputs = report.inputs_used(results)
    rows = [*results.machine.items(), ("Peers", peers), *missing, ("Inputs", inputs)]
    return table(("Measured on", results.date), rows)


def write(results: Results, chart: str) -> str:
    return Template(Path(__file__).with_name("page.md").read_text()).substitute(
        chart=chart,
        command=results.command,
        setting=setting(results),
        summary=" ".join([report.summary(results.rows), losses(results)]),
        failures="".join(f"\n\n**{failure}**" for failure in report.failures(results)),
        sections="\n\n".join(sections(results)),
        allowances=allowances(results),
    )
