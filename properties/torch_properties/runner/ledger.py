"""The record of a run, written as it goes, and the summary at its end."""

import json
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..compare.tally import Tally
from ..findings.finding import FORMAT, describe
from ..findings.store import Entry, Store, grouped
from .plan import Plan

RUNS = "runs"
MOST_NAMED = 12


def _some(names: Iterable[str]) -> str:
    listed = sorted(names)
    return ", ".join(listed[:MOST_NAMED]) + f" and {len(listed) - MOST_NAMED} more" * (len(listed) > MOST_NAMED)


class Ledger:
    """Writes DIR/runs/<run>.jsonl: the plan, and then a line for each test."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.store, self.started = plan, Store(Path(plan.findings).absolute()), time.monotonic()
        self.store.update()
        (self.store.folder / RUNS).mkdir(exist_ok=True)
        self._file = (self.store.folder / RUNS / f"{plan.run}.jsonl").open("a", buffering=1, encoding="utf-8")
        self._file.write(json.dumps({"format": FORMAT, **asdict(plan)}) + "\n")
        self.tests = 0
        self.by_property: dict[str, Tally] = {}
        self.new: list[Entry] = []
        self._witnessed: dict[str, tuple[Entry, dict[str, str]]] = {}
        self._not_reproducing: set[tuple[str, str]] = set()
        self._wide: dict[str, list[str]] = {}
        self._warnings: list[str] = []

    def add(self, record: dict[str, Any]) -> None:
        self.tests += 1
        tally = Tally.from_json(record["tally"])
        self.by_property.setdefault(record["property"], Tally()).add(tally)
        new = [(entry, files) for entry, files in record["findings"] if not entry["known"]]
        self.new += [entry for entry, _ in new]
        # A tester on another host has written its findings to that host's disk.
        if elsewhere := [(entry, files) for entry, files in new if not (self.store.folder / entry["script"]).exists()]:
            self.store.update(elsewhere)
        self._witnessed |= {entry["script"]: (entry, files) for entry, files in record["findings"] if entry["known"]}
        self._not_reproducing.update((name, record["device"]) for name in record["not_reproducing"])
        for name in tally.wide:
            self._wide.setdefault(name, []).append(f"{record['op']} {record['property']}")
        self._warnings += record["warnings"]
        self._file.write(json.dumps(record | {"findings": [entry["script"] for entry, _ in new]}) + "\n")

    def close(self) -> None:
        def outdated(entry: Entry) -> bool:
            gone = (entry["known"], entry["device"]) in self._not_reproducing
            return bool(entry["known"] and (gone or self.plan.no_known))

        self.store.update(list(self._witnessed.values()), outdated)
        self._file.close()

    def summary(self) -> Iterator[str]:
        total, plan = Tally(), self.plan
        yield f"torch {plan.build['torch']} ({plan.build['cpu_capability']}), profile {plan.profile}, seed {plan.seed}"
        if plan.against:
            yield f"Compared with torch {plan.build['against']}, whose values are given as the ones that should be."
        elif not plan.build["accelerator"] and plan.devices == ["cpu"]:
            yield "No accelerator was found, so the device property did not run."
        yield f"{'property':14} {'examples':>10} {'informative':>12}"
        for name, tally in sorted(self.by_property.items()):
            total.add(tally)
            yield f"{name:14} {tally.cases:10,} {tally.informative / max(tally.cases, 1):12.0%}"
        yield f"{total.cases:,} examples, {total.comparisons:,} informative comparisons in {time.monotonic() - self.started:.1f} s"
        for reason, count in total.skips.most_common():
            yield f"skipped {count:,}: {reason}"
        if total.known:
            yield f"known bugs hit: {len(total.known)}, in {total.absorbed:,} examples: {_some(total.known)}"
        if self._wide:
            yield "known bugs that absorb a quarter or more of a test:"
            yield from (f"  {name}: {', '.join(sorted(tests))}" for name, tests in sorted(self._wide.items()))
        if self._not_reproducing:
            yield f"known bugs no longer reproducing: {_some(f'{name} ({device})' for name, device in self._not_reproducing)}"
        yield from (f"warning: {warning}" for warning in self._warnings)
        groups = grouped(self.new)
        yield f"new findings: {len(groups)}" + f", in {Path(plan.findings) / 'findings.json'}" * bool(groups)
        for group in groups:
            seen = Counter(entry["property"] for entry in (group, *group["also"]))
            yield f"\n{group['op']} on {group['device']}: {group['kind']} in {', '.join(seen)}"
            yield from (
                f"  {line}" for line in describe(group, str(Path(plan.findings) / group["script"])).splitlines()
            )
