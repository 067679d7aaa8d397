"""Drives real processes through seeded faults. Exits with 1 if the checker finds a problem."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.chaos.guards import GUARDS, StalePatch
from benchmarks.chaos.stacks import STACKS
from benchmarks.chaos.trial import run_trial

MOST_SHOWN = 5


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--stack", choices=STACKS, default="scaled")
    parser.add_argument("--faults", metavar="N", type=int, default=200)
    parser.add_argument("--seed", metavar="S", type=int, default=1)
    parser.add_argument("--without", choices=GUARDS, help="a guard to remove, in a temporary copy of the product")
    parser.add_argument("--keep", action="store_true", help="keep the logs and data even if all is well")
    options = parser.parse_args()

    folder = Path(tempfile.mkdtemp(prefix="cronwise-chaos-"))
    print(f"Logs and data are in {folder}, which is kept if there is a problem.", flush=True)
    try:
        findings = run_trial(folder, options.stack, options.faults, options.seed, options.without)
    except StalePatch as error:
        parser.error(str(error))

    for name, number in {"faults": findings.faults.total(), **findings.faults, **findings.figures}.items():
        print(f"{number:>8,}  {name}")
    print()
    for name, problems in findings.problems.items():
        print(f"{len(problems):>8,}  {name}", *problems[:MOST_SHOWN], sep="\n" + " " * 12)
    if any(findings.problems.values()):
        return 1
    if not options.keep:
        shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
