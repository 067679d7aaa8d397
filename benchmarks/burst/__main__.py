"""Runs Cronwise and its peers one after another, and prints a table."""

import argparse
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from benchmarks.burst.contenders import CONTENDERS
from benchmarks.burst.measure import CUT_OFF, Firing, measure


def row(firing: Firing) -> str:
    lags = [f"{lag:.2f} s" if lag else f"over {CUT_OFF} s" for lag in (firing.median_lag, firing.p99_lag)]
    name = f"{firing.contender} {version(CONTENDERS[firing.contender].package)}"
    cells = [
        f"{firing.jobs:,}",
        name,
        firing.number,
        *lags,
        f"{firing.runs_per_second:,.0f}",
        f"{firing.started:,}",
        firing.doubled,
    ]
    return f"| {' | '.join(map(str, cells))} |"


def plot(firings: Sequence[Firing], path: Path) -> None:
    """Each contender's worse firing."""
    from matplotlib.figure import Figure

    sizes = sorted({firing.jobs for firing in firings})
    figure = Figure(figsize=(10, 2.6), layout="constrained")
    for axes, jobs in zip(figure.subplots(1, len(sizes), sharey=True, squeeze=False)[0], sizes, strict=True):
        lags: dict[str, float] = {}
        for firing in firings:
            if firing.jobs == jobs:
                lags[firing.contender] = max(firing.p99_lag or CUT_OFF, lags.get(firing.contender, 0))
        bars = axes.barh(
            list(lags), list(lags.values()), color=["#2563eb" if name == "Cronwise" else "#9ca3af" for name in lags]
        )
        axes.bar_label(
            bars, [f"{lag:.2f} s" if lag < CUT_OFF else f"over {CUT_OFF} s" for lag in lags.values()], padding=4
        )
        axes.set(title=f"{jobs:,} jobs due at once", xlabel="p99 start lag, in seconds", xmargin=0.2, yinverted=True)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--firings", type=int, default=2)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()

    print("| Jobs | Scheduler | Firing | Median lag | p99 lag | Recorded runs/s | Started | Doubled |")
    print("|--:|---|--:|--:|--:|--:|--:|--:|")
    firings = []
    for jobs in options.jobs:
        for name in options.only:
            firings += (measured := measure(name, jobs, options.firings))
            print("\n".join(map(row, measured)), flush=True)
    if options.plot:
        plot(firings, options.plot)


main()
