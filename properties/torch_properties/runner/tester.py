"""Running tests, in the pytest process or in one of pytest-xdist's."""

import json
import math
import time
from functools import partial
from pathlib import Path
from typing import Any

from torch_strategies.case import Case

from ..findings.bench import Bench
from ..findings.finding import Finding, saved_case
from ..findings.known import Bug
from ..findings.store import Store, files_of, write_atomically
from ..laws._failure import NOT_IMPLEMENTED
from ..laws._law import Target
from ..worker.client import Runs
from .memory import Memory
from .plan import Plan
from .profiles import profile_named
from .search import Search
from .witnesses import Witnesses

# A run with findings may overrun its budget by this share, or last this many seconds.
OVERTIME_SHARE, SHORT_RUN = 0.05, 30.0


class Budget:
    """Shares what is `left` of the `whole` time among the tests that this process can still expect."""

    def __init__(self, whole: float, left: float, tests: int) -> None:
        self._end, self._tests = time.monotonic() + max(left, whole / 2), tests
        self._overtime = max(whole * OVERTIME_SHARE, SHORT_RUN - whole)

    def refund(self, seconds: float) -> None:
        """Give back time that went to shrinking, so that one finding does not crowd out the search for others."""
        granted = min(seconds, self._overtime)
        self._end, self._overtime = self._end + granted, self._overtime - granted

    def next_share(self) -> float:
        share = (self._end - time.monotonic()) / max(self._tests, 1)
        self._tests -= 1
        return share


class Tester:
    def __init__(self, plan: Plan, worker: Runs, bugs: list[Bug]) -> None:
        self.plan, self.worker, self.store = plan, worker, Store(Path(plan.findings).absolute())
        self.witnesses = Witnesses(bugs, worker, plan.build["torch"])
        self.memory = Memory(self.store, plan.preload)
        self.budget: Budget | None = None

    def test(self, target: Target) -> dict[str, Any]:
        """Search, and give the test's record. New findings are on disk by then."""
        started, added = time.monotonic(), []
        share = self.budget.next_share() if self.budget else math.inf

        def on_finding(finding: Finding, original: Case) -> None:
            added.append(files_of(finding, self.plan.build))
            self.store.update(added[-1:])
            self.memory.keep_finding(finding, original)

        # A known bug that the other release lacks is just what --against is asked to show.
        other_release = bool(target.peer) and not self.plan.build["against"].startswith(self.plan.build["torch"] + " ")
        bench = Bench(self.worker, target, self.witnesses.active(target, ignore_mismatches=other_release))
        search = Search(
            bench, partial(self.memory.keep_failure, target), on_finding, partial(self.memory.forget_failure, target)
        )
        for case in self.witnesses.regressions_to_try(target):
            search.try_saved(case)
        self.memory.replay(search)
        cases = math.inf if self.budget else profile_named(self.plan.profile).cases_for(target)
        search.explore(self.plan.seed, cases, share - (time.monotonic() - started))
        if self.budget:
            self.budget.refund(search.investigating)
        else:
            search.get_past_known_bugs(self.plan.seed)
        news, self.witnesses.news = self.witnesses.news, {}
        problems, self.memory.problems = self.memory.problems, []
        return {
            "op": target.op.name,
            "property": target.law.name,
            "device": target.device,
            "status": status_of(search),
            "reached": search.reached,
            "seconds": round(time.monotonic() - started, 4),
            "tally": search.tally.to_json(),
            "findings": added + [files_of(finding, self.plan.build) for finding in news.values() if finding],
            "not_reproducing": [name for name, finding in news.items() if finding is None],
            "warnings": problems + self._unconfirmed(search),
        }

    def _unconfirmed(self, search: Search) -> list[str]:
        warnings, target = [], search.bench.target
        for index, (case, failure) in enumerate(search.unconfirmed):
            path = self.store.folder / "unconfirmed" / f"{target.id}-{self.plan.run}-{index}.json"
            write_atomically(path, json.dumps(saved_case(target, case, self.plan.preload)))
            self.memory.forget_failure(target, case)
            warnings.append(f"{target.id}: {failure.message}; but not again in a fresh process. The case is {path}")
        return warnings


def status_of(search: Search) -> str:
    tally = search.tally
    if search.findings or search.vacuous:
        return "failed" if search.findings else "vacuous"
    if tally.absorbed or tally.informative:
        return "known" if tally.absorbed else "passed"
    return NOT_IMPLEMENTED if NOT_IMPLEMENTED in tally.skips else "skipped"
