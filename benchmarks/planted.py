"""How many planted faults the suite catches, beside OpInfo's inputs: `python benchmarks/planted.py [NAME...]`.

The faults are in `faults/`, and each file there is reported apart. The peer needs `pip install expecttest`, and
`opinfo_peer.py` gives its method. Times are CPU seconds up to the first catch.

The suite runs every property of the op but `compile`, with the known bugs active: once with the nightly profile for 4
CPU-seconds in all, and once with the default profile. A catch counts if the case fails again in a fresh worker, and
passes in one without the fault. A fault is a Python patch of one callable, so a property that reaches the kernel by
another route may see the patch where it would not see a kernel's bug. Such a property is run and charged, but its
catch counts only for a fault that is meant for it.
"""

import argparse
import json
import statistics
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import faults
from searching import print_header, print_row, start, take_turns, tests_of

from torch_properties.findings.bench import Bench
from torch_properties.findings.known import load
from torch_properties.runner.witnesses import Witnesses
from torch_properties.worker.client import Worker
from torch_strategies.case import Case

OTHER_ROUTES = {"variants", "out", "inplace", "vmap", "subclass", "fake", "foreach", "modes", "per_sample"}
COLUMNS = {"nightly": "Nightly", "default": "Default", "beyond": "OpInfo, beyond tolerance", "at_all": "OpInfo, at all"}


class Catch(NamedTuple):
    seconds: float
    property: str = ""
    message: str = ""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s {self.property}".strip()


def follows_the_fault(worker: Worker, bench: Bench, case: Case) -> bool:
    worker.restart(bare=True)
    passes_without = bench.run(case) is None
    worker.restart()
    return passes_without and bench.run(case) is not None


def catch(worker: Worker, witnesses: Witnesses, name: str, seed: int, seconds: float | None) -> Catch | None:
    """The first catch in `seconds` of the nightly profile, or with None in the default profile."""
    fault = faults.named(name)
    worker.preload = ()
    worker.restart()
    tests = tests_of(fault.op, "nightly" if seconds else "default")
    benches = [Bench(worker, target, witnesses.active(target)) for target in tests]
    worker.preload = (f"faults.plant.{name}",)
    worker.restart()
    for search, spent in take_turns(benches, seed, seconds):
        law = search.bench.target.law.name
        if (law == fault.property or law not in OTHER_ROUTES) and spent <= (seconds or spent):
            for case, failure, ordinary in search.failures:
                if follows_the_fault(worker, replace(search.bench, ordinary=ordinary), case):
                    return Catch(spent, law, failure.message)
    return None


def peer(names: list[str], seed: int, seconds: float) -> dict[str, dict[str, Catch | None]]:
    script = Path(__file__).with_name("opinfo_peer.py")
    command = [sys.executable, str(script), "--json", f"--seed={seed}", f"--seconds={seconds}", *names]
    records = map(json.loads, subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines())
    return {r["name"]: {key: r[key] and Catch(r[key]) for key in ("beyond", "at_all")} for r in records}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="only the faults whose name or set contains one of these"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the nightly profile and the peer")
    parser.add_argument("--seconds", type=float, default=4.0, help="CPU time for each fault")
    parser.add_argument("--no-peer", action="store_true", help="leave OpInfo out")
    parser.add_argument("--messages", action="store_true", help="add what the suite says of each fault")
    options = parser.parse_args()
    if not (chosen := faults.matching(options.names)):
        parser.error("no fault has such a name")
    theirs = {} if options.no_peer else peer(chosen, options.seed, options.seconds)
    columns = list(COLUMNS)[: 2 if options.no_peer else None]
    worker, witnesses, build = start(load())
    for title, members in faults.sets().items():
        if not (names := [name for name in members if name in chosen]):
            continue
        print(f"\n### The {title} set ({build}, seed {options.seed})\n")
        print_header("Fault", "Meant for", *map(COLUMNS.__getitem__, columns), *["Message"] * options.messages)
        rows = []
        for name in names:
            nightly = catch(worker, witnesses, name, options.seed, options.seconds)
            row = {"nightly": nightly, "default": catch(worker, witnesses, name, 0, None), **theirs.get(name, {})}
            rows.append(row)
            message = (nightly or row["default"] or Catch(0)).message[:120]
            cells = [row[key] or "**missed**" for key in columns]
            print_row(name, members[name].property, *cells, *[message] * options.messages)
        times = [[found.seconds for row in rows if (found := row[key])] for key in columns]
        print_row("**Caught**", "", *(f"{len(some)} of {len(rows)}" for some in times))
        print_row("**Median time**", "", *(f"{statistics.median(some):.2f} s" if some else "" for some in times))
    worker.close()


if __name__ == "__main__":
    main()
