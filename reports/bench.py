"""A benchmark as a table and as a chart. The first contestant is ours."""

import io
from collections.abc import Iterator, Mapping
from statistics import geometric_mean
from typing import Any

from tabulate import tabulate

from opconform.reports.text import one_line

SHARED = "cuda-shared"  # ours too, with the kernels that shapes share

_STEADY = 0.05
_POOR = 0.4
_MOST_LABELLED = 60


def bench_report(bench: Mapping[str, Any]) -> str:
    names = bench["contestants"]
    rows = [[row["name"], row["dtype"], *(_cell(row["results"][name]) for name in names)] for row in bench["rows"]]
    table = tabulate([[*map(one_line, row)] for row in rows], ["workload", "dtype", *map(one_line, names)], "github")
    versions = ", ".join(map(" ".join, bench["versions"].items()))
    speed = f"{bench['bandwidth'] / 1e9:,.0f} GB/s"
    head = f"{bench['hardware']} ({versions}): a copy moves {speed}. Share of that limit, and time:"
    return "\n\n".join([one_line(head), table, "\n".join(map(one_line, _means(bench)))])


def _cell(result: Mapping[str, Any]) -> str:
    return result.get("problem", "")[:60] or f"{result['share']:.0%} ({result['seconds'] * 1e6:,.0f} µs)"


def _means(bench: Mapping[str, Any]) -> Iterator[str]:
    ours, *others = bench["contestants"]
    drifts = [abs(row.get("bandwidth_after", bench["bandwidth"]) / bench["bandwidth"] - 1) for row in bench["rows"]]
    if max(drifts, default=0) > _STEADY:
        yield f"Do not trust these times: a copy's speed varied by {max(drifts):.0%}. Is the GPU shared or hot?"
    timed = {
        name: [row["results"] for row in bench["rows"] if "share" in row["results"][name]] for name in (ours, *others)
    }
    for name, rows in timed.items():
        if shares := [row[name]["share"] for row in rows]:
            mean = geometric_mean(shares)
            yield f"{name}: geometric mean {mean:.1%} over {len(shares)} rows, least {min(shares):.0%}"
    for name in others:
        if ratios := [row[name]["seconds"] / row[ours]["seconds"] for row in timed[name] if "share" in row[ours]]:
            yield f"{ours} against {name}: {geometric_mean(ratios):.2f}x by geometric mean, least {min(ratios):.2f}x"
    for group in dict.fromkeys(row["group"] for row in bench["rows"] if row.get("group")):
        if results := [
            row["results"] for row in bench["rows"] if row["group"] == group and "share" in row["results"][ours]
        ]:
            yield f"{group}: {_standing(results, ours)}"
    if timed[ours]:
        host, first = (max(row[ours][key] for row in timed[ours]) for key in ("host_seconds", "first_call_seconds"))
        yield f"{ours}: a warm call takes the host at most {host * 1e6:.0f} µs, and a first call at most {first:.2f} s"


def _standing(rows: list[Mapping[str, Any]], ours: str) -> str:
    shares = [row[ours]["share"] for row in rows]
    said = f"geometric mean {geometric_mean(shares):.1%} over {len(rows)} rows, least {min(shares):.0%}"
    said += f", {sum(share < _POOR for share in shares)} under {_POOR:.0%}"
    peers = [
        max((each.get("share", 0) for name, each in row.items() if name not in (ours, SHARED)), default=0)
        for row in rows
    ]
    if ratios := [share / peer for share, peer in zip(shares, peers, strict=True) if peer]:
        slower = sum(1 / ratio > 1 + _STEADY for ratio in ratios)
        said += f"; {geometric_mean(ratios):.2f}x the best peer, and over 5% slower in {slower} of {len(ratios)} rows"
    return said


def bench_chart(bench: Mapping[str, Any]) -> bytes:
    from matplotlib.figure import Figure

    rows, names = bench["rows"], bench["contestants"]
    labelled = len(rows) <= _MOST_LABELLED
    if not labelled:
        rows = sorted(rows, key=lambda row: -row["results"][names[0]].get("share", 0))
    figure = Figure((8, 1.5 + 0.2 * len(rows) if labelled else 5), layout="constrained")
    axes = figure.subplots()
    for k, name in enumerate(names):
        shares = [100 * row["results"][name].get("share", float("nan")) for row in rows]
        label = one_line(name).replace("$", r"\$")
        axes.plot(shares, range(len(rows)), "os^Dv"[k % 5], label=label, markersize=6 if labelled else 3)
    if labelled:
        labels = [one_line(f"{row['name']} {row['dtype']}") for row in rows]
        axes.set_yticks(range(len(rows)), labels, fontsize=8, parse_math=False)
    else:
        axes.set_ylabel(f"workloads, from the best to the worst of {names[0]}")
    axes.set(xlim=(0, None), ylim=(len(rows), -1), xlabel=f"% of the copy bandwidth of {bench['hardware']}")
    axes.axvline(100, color="gray", linewidth=1)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=len(names), frameon=False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()
