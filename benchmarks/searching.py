"""The suite's search of one op, as the detection benchmarks run it: timed in CPU seconds, with no shrinking."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from torch_properties.findings.bench import Bench
from torch_properties.findings.known import Bug
from torch_properties.laws._failure import Failure
from torch_properties.laws._law import Target
from torch_properties.runner.profiles import PROFILES
from torch_properties.runner.search import Search
from torch_properties.runner.selection import select_laws, targets
from torch_properties.runner.witnesses import Witnesses
from torch_properties.worker.client import Worker
from torch_properties.worker.jobs import describe_build
from torch_strategies.case import Case
from torch_strategies.catalog import catalog
from torch_strategies.dtype import ALL

# The properties take turns, so that the time to a catch does not hang on their order.
ROUNDS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)


@dataclass
class Unshrunk(Search):
    """A search that pauses at each failure that is not known, and leaves it in `failures`."""

    failures: list[tuple[Case, Failure, bool]] = field(default_factory=list)

    def _has_enough(self) -> bool:
        return bool(self.failures)

    def _handle(self, case: Case, failure: Failure, record: object, ordinary: bool, minimal: bool = False) -> None:
        if names := self.bench.known_deaths(case, failure):
            self.tally.known.update(names)
        else:
            self.failures.append((case, failure, ordinary))


def start(bugs: Sequence[Bug]) -> tuple[Worker, Witnesses, str]:
    """A worker whose lazy imports are done, the witnesses that run in it, and its build in words."""
    worker = Worker()
    for _ in range(3):
        worker.restart()
    build = worker.call(describe_build)
    return worker, Witnesses(bugs, worker, build["torch"]), f"torch {build['torch']}, {build['cpu_capability']}"


def tests_of(op: str, profile: str) -> list[Target]:
    return targets([catalog()[op]], select_laws([]), ALL, ["cpu"], PROFILES[profile].style)


def take_turns(benches: Iterable[Bench], seed: int, seconds: float | None) -> Iterator[tuple[Unshrunk, float]]:
    """Give each search after each of its turns, with the CPU time of all so far.

    The searches share `seconds` equally, as under `--budget`. With None, each runs the default profile's cases.
    """
    searches, total = [Unshrunk(bench) for bench in benches], 0.0
    for part in ROUNDS:
        for index, search in enumerate(searches):
            target = search.bench.target
            cases = math.inf if seconds else part * PROFILES["default"].cases_for(target)
            share = (part * seconds - total) / (len(searches) - index) if seconds else math.inf
            while True:
                spent = search.explore(seed, cases, share, time.process_time)
                total, share = total + spent, share - spent
                yield search, total
                if seconds and total >= seconds:
                    return
                if not search.failures:
                    break
                search.failures.clear()


def print_row(*cells: object) -> None:
    print("|", " | ".join(str(cell).replace("|", r"\|") for cell in cells), "|", flush=True)


def print_header(*titles: str) -> None:
    print_row(*titles)
    print_row(*["---"] * len(titles))
