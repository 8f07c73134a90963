"""Failing cases of earlier runs: in Hypothesis's example database, and in the findings folder."""

import json
from collections.abc import Sequence
from pathlib import Path

from hypothesis.database import DirectoryBasedExampleDatabase

from torch_strategies.case import Case

from ..findings.finding import Finding, saved_case
from ..findings.known import BadFile
from ..findings.store import Entry, Saved, Store, parse_saved, read_saved
from ..laws._law import Target
from .search import Search

DATABASE = Path(".hypothesis/examples")


class Memory:
    """`problems` lists the saved cases that could not be read. They are left as they are."""

    def __init__(self, store: Store, preload: Sequence[str], database: Path = DATABASE) -> None:
        self._store, self._preload = store, list(preload)
        self._database = DirectoryBasedExampleDatabase(database.absolute())
        self._filed: dict[tuple[str, str, str], list[Entry]] = {}
        for entry in store.entries():
            if not entry["known"] and entry["preload"] == self._preload:
                self._filed.setdefault((entry["op"], entry["property"], entry["device"]), []).append(entry)
        self.problems: list[str] = []

    def _key(self, target: Target, minimal: bool) -> bytes:
        return " ".join(["torch-properties", target.id, "minimal" if minimal else "raw", *self._preload]).encode()

    def _value(self, target: Target, case: Case, ordinary: bool = False) -> bytes:
        return json.dumps(saved_case(target, case, self._preload, ordinary)).encode()

    def keep_failure(self, target: Target, case: Case) -> None:
        self._database.save(self._key(target, False), self._value(target, case))

    def forget_failure(self, target: Target, case: Case) -> None:
        self._database.delete(self._key(target, False), self._value(target, case))

    def keep_finding(self, finding: Finding, original: Case) -> None:
        self._database.save(
            self._key(finding.target, True), self._value(finding.target, finding.case, finding.ordinary)
        )
        self.forget_failure(finding.target, original)

    def replay(self, search: Search) -> None:
        """Try this test's saved cases, and forget those that pass now."""
        target = search.bench.target
        outcomes: dict[bytes, bool] = {}

        def passes(saved: Saved, minimal: bool) -> bool:
            value = self._value(target, saved.case)
            if value not in outcomes and saved.case.dtype in target.dtypes:
                outcomes[value] = not search.try_saved(saved.case, saved.ordinary, minimal=minimal)
            return outcomes.get(value, False)

        gone = []
        for entry in self._filed.get((target.op.name, target.law.name, target.device), ()):
            try:
                gone += [entry["script"]] * passes(read_saved(self._store.folder / entry["case"]), True)
            except BadFile as error:
                self.problems.append(str(error))
        if gone:
            self._store.update(drop=lambda entry: entry["script"] in gone)
        for minimal in (True, False):
            for value in sorted(
                self._database.fetch(self._key(target, minimal)), key=lambda value: (len(value), value)
            ):
                try:
                    saved = parse_saved(value)
                except ValueError as error:
                    self.problems.append(f"a case of {target.id} in the example database: {error}")
                    continue
                if passes(saved, minimal):
                    self._database.delete(self._key(target, minimal), value)
