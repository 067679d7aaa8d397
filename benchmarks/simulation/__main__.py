"""Plays every scheduler through every world, prints the tables and draws the plot."""

from argparse import ArgumentParser
from collections.abc import Callable, Iterable
from pathlib import Path
from random import Random
from statistics import fmean, stdev

from benchmarks.simulation.baselines import Celery, Cron, Foresight, PlainPlanner
from benchmarks.simulation.cronwise import Cronwise
from benchmarks.simulation.engine import Scheduler, Tally, play
from benchmarks.simulation.worlds import CAP, MINUTE, WORLDS

# Seeds 0 to 9 tuned the policy, and chose each fixed start below as its scheduler's best quarter hour.
FIRST_UNSEEN_SEED = 1000
SCHEDULERS: dict[str, Callable[[Random], Scheduler]] = {
    "Cron + SDK retries": lambda rng: Cron(rng, delay=150 * MINUTE),
    "Celery back-off": lambda rng: Celery(rng, delay=150 * MINUTE),
    "Plain planner": PlainPlanner,
    "Celery, longest waits": lambda rng: Celery(rng, delay=135 * MINUTE, base=CAP),
    "Cronwise, asap": lambda rng: Cronwise(rng, adaptive=False),
    "Cronwise, adaptive": Cronwise,
    "Foresight": Foresight,
}
BASELINES, OURS = list(SCHEDULERS)[:3], "Cronwise, adaptive"
COLOURS = "#c9ccd1", "#9aa0a8", "#5f6670", "#d9b36c", "#8fb8e8", "#1f5fbf", "#7fbf8f"
ALL = "All worlds"

# By scheduler, then by world: one tally for each seed.
Results = dict[str, dict[str, list[Tally]]]


def simulate(seeds: range, jobs: int) -> Results:
    results: Results = {}
    for name, make in SCHEDULERS.items():
        worlds = {world: [play(make(Random(seed)), world, seed, jobs) for seed in seeds] for world in WORLDS}
        results[name] = {**worlds, ALL: [sum(each, Tally()) for each in zip(*worlds.values(), strict=True)]}
    return results


def missed(tallies: list[Tally]) -> list[float]:
    return [100 * tally.missed / tally.runs for tally in tallies]


def margin(values: list[float]) -> float:
    """Half the 95% interval of their mean."""
    return 1.96 * stdev(values) / len(values) ** 0.5


def print_table(head: list[str], rows: Iterable[list[str]]) -> None:
    for row in (head, ["---"] * len(head), *rows):
        print(f"| {' | '.join(row)} |")
    print()


def report(results: Results) -> None:
    print_table(
        ["Missed deadlines, %", *WORLDS, ALL],
        ([name, *(f"{fmean(missed(each)):.2f}" for each in worlds.values())] for name, worlds in results.items()),
    )
    print_table(
        [ALL, "On time", "Wasted calls per 100 runs", "Dollars per result on time", "Runs past budget or deadline"],
        (totals(name, sum(worlds[ALL], Tally())) for name, worlds in results.items()),
    )
    print_table(
        ["World", "Best baseline", "Adaptive minus it, points missed"],
        (against_best(world, results) for world in (*WORLDS, ALL)),
    )


def totals(name: str, tally: Tally) -> list[str]:
    on_time = tally.runs - tally.missed
    waste = 100 * tally.wasted_calls / tally.runs
    return [name, f"{on_time / tally.runs:.2%}", f"{waste:.1f}", f"{tally.usd / on_time:.4f}", f"{tally.overshoots}"]


def against_best(world: str, results: Results) -> list[str]:
    best = min(BASELINES, key=lambda name: fmean(missed(results[name][world])))
    pairs = zip(missed(results[OURS][world]), missed(results[best][world]), strict=True)
    differences = [ours - theirs for ours, theirs in pairs]
    return [world, best, f"{fmean(differences):+.2f} ± {margin(differences):.2f}"]


def draw(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.6), layout="constrained")
    axes, width = figure.subplots(), 0.86 / len(results)
    for place, ((name, worlds), colour) in enumerate(zip(results.items(), COLOURS, strict=True)):
        rates = [missed(tallies) for tallies in worlds.values()]
        centres = [group + (place - (len(results) - 1) / 2) * width for group in range(len(rates))]
        heights, margins = [fmean(each) for each in rates], [margin(each) for each in rates]
        bars = axes.bar(centres, heights, width, yerr=margins, label=name, color=colour, error_kw={"linewidth": 0.6})
        axes.bar_label(bars, fmt="%.1f", fontsize=7, rotation=90, padding=2)
    axes.set_xticks(range(len(WORLDS) + 1), [*WORLDS, ALL])
    axes.set_ylabel("Missed deadlines, % of runs")
    axes.set_title("A simulation of 90 days: lower is better, and lines are 95% intervals over seeds", loc="left")
    axes.margins(x=0.01, y=0.1)
    axes.set_ylim(bottom=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, ncols=2)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.simulation", description=__doc__)
    parser.add_argument("--first-seed", type=int, default=FIRST_UNSEEN_SEED)
    parser.add_argument("--seeds", type=int, default=40, help="how many; at least 2")
    parser.add_argument("--jobs", type=int, default=5, help="how many jobs share the provider")
    parser.add_argument("--plot", type=Path, help="where to save the plot")
    options = parser.parse_args()
    if options.seeds < 2 or options.jobs < 1:
        parser.error("it takes at least two seeds and one job")
    results = simulate(range(options.first_seed, options.first_seed + options.seeds), options.jobs)
    report(results)
    if options.plot:
        draw(results, options.plot)


if __name__ == "__main__":
    main()
