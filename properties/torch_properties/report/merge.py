"""Reading findings folders, and merging their runs and shards."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..compare.tally import Tally
from ..findings.finding import FORMAT
from ..findings.known import BadFile
from ..findings.store import INDEX, Entry, Store, grouped
from ..runner.ledger import RUNS

# Worst first: a cell shows the worst that any run saw.
STATUSES = ("failed", "vacuous", "known", "passed", "not implemented", "skipped")


@dataclass
class Cell:
    """One test. `reached` says how far each run's sequence of cases got, as (seed, cases)."""

    status: str = STATUSES[-1]
    tally: Tally = field(default_factory=Tally)
    reached: list[tuple[int, int]] = field(default_factory=list)


@dataclass
class Merged:
    runs: list[dict[str, Any]] = field(default_factory=list)
    cells: dict[tuple[str, str, str], Cell] = field(default_factory=dict)
    findings: list[Entry] = field(default_factory=list)

    def total(self) -> Tally:
        total = Tally()
        for cell in self.cells.values():
            total.add(cell.tally)
        return total

    def missing_shards(self) -> list[str]:
        seen = {tuple(run["shard"]) for run in self.runs}
        return [f"{i}/{n}" for n in sorted({n for _, n in seen}) for i in range(1, n + 1) if (i, n) not in seen]

    def statuses(self) -> Counter[str]:
        return Counter(cell.status for cell in self.cells.values())


def findings_folders(paths: Sequence[Path]) -> list[Path]:
    """The findings folders at or below `paths`."""
    folders = []
    for path in paths:
        found = [path] if path.name == INDEX and path.is_file() else sorted(path.rglob(INDEX))
        if not found:
            raise BadFile(f"{path}: there is no {INDEX} in or below it")
        folders += [index.parent.resolve() for index in found]
    return list(dict.fromkeys(folders))


def _records(file: Path) -> Iterator[dict[str, Any]]:
    # A run that was killed may leave its last line unfinished.
    for number, line in enumerate(file.read_text(encoding="utf-8").split("\n")[:-1], 1):
        try:
            yield json.loads(line)
        except ValueError as error:
            raise BadFile(f"{file}: line {number} is corrupt: {error}") from None


def _add_run(merged: Merged, file: Path) -> None:
    records = _records(file)
    run = next(records, None)
    if run is None or any(run["run"] == other["run"] for other in merged.runs):
        return
    if run["format"] > FORMAT:
        raise BadFile(
            f"{file}: it has format {run['format']}, and this release reads format {FORMAT}; upgrade torch-properties"
        )
    merged.runs.append(run | {"tests": 0})
    for record in records:
        merged.runs[-1]["tests"] += 1
        cell = merged.cells.setdefault((record["op"], record["property"], record["device"]), Cell())
        cell.status = min(cell.status, record["status"], key=STATUSES.index)
        cell.tally.add(Tally.from_json(record["tally"]))
        cell.reached.append((run["seed"], record["reached"]))


def _text_within(folder: Path, name: str) -> str:
    path = (folder / name).resolve()
    return (
        path.read_text(encoding="utf-8") if path.is_relative_to(folder) and path.is_file() else f"# {name} is missing"
    )


def merge(paths: Sequence[Path]) -> Merged:
    merged = Merged()
    entries: dict[Any, Any] = {}
    for folder in findings_folders(paths):
        entries |= {
            entry["script"]: entry | {"source": _text_within(folder, entry["script"])}
            for entry in Store(folder).entries()
        }
        for file in sorted((folder / RUNS).glob("*.jsonl")):
            try:
                _add_run(merged, file)
            except (KeyError, TypeError) as error:
                raise BadFile(f"{file}: it is not the record of a run: {error!r}") from None
    merged.findings = grouped(entries.values())
    return merged
