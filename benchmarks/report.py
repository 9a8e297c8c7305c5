"""Turns pytest-benchmark's records into a table, a chart and a comparison.

python -m benchmarks.report compare SAVED.json NEW.json
python -m benchmarks.report chart RUN.json OUT.svg
"""

import json
import sys
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from .measure import hardware

TOLERANCE = 0.005  # on each candidate's mean score
SLOWER = 1.2  # run-to-run noise is about a tenth


def fastest_peer(run: dict[str, Any]) -> tuple[str, float] | None:
    """Return the fastest peer and the ratio to it, among the timings whose scores agree."""
    info = run["extra_info"]
    agreeing = {
        name: peer["seconds"]
        for name, peer in info.get("peers", {}).items()
        if peer["gap"] is not None and peer["gap"] <= TOLERANCE
    }
    if not agreeing or info["gap"] > TOLERANCE:
        return None
    name = min(agreeing, key=agreeing.__getitem__)
    return name, agreeing[name] / run["stats"]["median"]


def _peer(name: str, seconds: float, mb: float, gap: float | None) -> str:
    if gap is None:
        return f"{name} over {seconds:.3g}"
    return f"{name} {seconds:.3g}, {mb:.0f}" + f" (disagrees by {gap:.3f})" * bool(gap > TOLERANCE)


def _reached(info: dict[str, Any]) -> str:
    if "reached" not in info:
        return ""
    scores = ", ".join(f"{score:.4f} after {n}" for n, score in info["reached"].items())
    return f"best score: {scores} (± {info['error']:.4f})"


def summary(runs: list[dict[str, Any]], cpu: dict[str, Any]) -> str:
    lines = [
        f"\n{hardware(cpu)}\n",
        "| workload | seconds | MB | score gap | ratio | target "
        "| peers: seconds, MB (fastest in bold) |",
        "|---|--:|--:|--:|--:|--:|---|",
    ]
    groups = list(dict.fromkeys(run["group"] for run in runs))

    def place(run: dict[str, Any]) -> tuple[int, float]:
        """Single calls come worst first."""
        found = run["group"] in ("calls", "commands") and fastest_peer(run)
        return groups.index(run["group"]), found[1] if found else float("inf")

    for run in sorted(runs, key=place):
        info, fastest = run["extra_info"], fastest_peer(run)
        peers = [
            _peer(f"**{name}**" if fastest and name == fastest[0] else name, **peer)
            for name, peer in info.get("peers", {}).items()
        ]
        missed = " missed" if fastest and fastest[1] < info["target"] else ""
        cells = [
            info.get("name", run["name"]),
            f"{run['stats']['median']:.3g}",
            f"{info['mb']:.0f}" if "mb" in info else "",
            f"{info['gap']:.4f}" if "gap" in info else "",
            f"{fastest[1]:.{1 + (fastest[1] < 3)}f}x" if fastest else "",
            f"{info['target']:g}x{missed}" if fastest else "",
            "; ".join(peers) + info.get("note", "") + _reached(info),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    if ratios := [
        found[1] for run in runs if run["group"] == "tables" and (found := fastest_peer(run))
    ]:
        lines.append(
            f"\nGeometric mean over {len(ratios)} real tables: "
            f"{geometric_mean(ratios):.1f}x (target 20x)"
        )
    return "\n".join(lines)


def compare(saved: list[dict[str, Any]], new: list[dict[str, Any]]) -> list[str]:
    """Name the workloads that have become slower."""
    before = {run["name"]: run["stats"]["median"] for run in saved}
    if not any(run["name"] in before for run in new):
        return ["the two runs have no workload in common"]
    return [
        f"slower: {run['extra_info']['name']}, "
        f"{before[run['name']]:.3g} s -> {run['stats']['median']:.3g} s"
        for run in new
        if run["stats"]["median"] > SLOWER * before.get(run["name"], float("inf"))
    ]


def chart(runs: list[dict[str, Any]], path: str) -> None:
    import matplotlib.pyplot as plt

    runs = [run for run in runs if run["group"] not in ("calls", "commands")]
    rows = [(run["extra_info"], found[1]) for run in runs if (found := fastest_peer(run))][::-1]
    names, ratios = [info["name"] for info, _ in rows], [ratio for _, ratio in rows]
    plt.rcParams.update(
        {"svg.fonttype": "none", "axes.spines.top": False, "axes.spines.right": False}
    )
    figure, axes = plt.subplots(figsize=(7.5, 1 + 0.26 * len(rows)), layout="constrained")
    axes.bar_label(
        axes.barh(names, ratios, color="#8fb8de", label="measured"), fmt="%.0fx", padding=6
    )
    axes.plot([info["target"] for info, _ in rows], names, "k|", markersize=11, label="target")
    axes.set(xscale="log", xlim=(0.9, 2 * max(ratios)), xlabel="times faster than the fastest peer")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(y=0.01)
    axes.legend(loc="center right", frameon=False)
    figure.savefig(path)


def _read(path: str) -> list[dict[str, Any]]:
    return json.loads(Path(path).read_text())["benchmarks"]


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["compare", saved, new]:
            slower = compare(_read(saved), _read(new))
            print("\n".join(slower) or "Nothing got slower.")
            sys.exit(bool(slower))
        case ["chart", run, out]:
            chart(_read(run), out)
        case _:
            sys.exit(__doc__)
