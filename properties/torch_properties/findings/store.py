"""The findings folder. Every write is atomic and made under a lock, so runs can share it and be killed at any time."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from torch_strategies.case import Case
from torch_strategies.catalog import unknown
from torch_strategies.codec import decode

from ..laws import laws
from .draft import draft
from .finding import FORMAT, Finding
from .known import FORMAT as KNOWN_FORMAT
from .known import BadFile, read_file

INDEX = "findings.json"
MAX_BYTES = 256 << 20
Entry = dict[str, Any]


class Saved(NamedTuple):
    """A case file."""

    case: Case
    property: str
    device: str
    preload: Sequence[str]
    ordinary: bool


def _versioned(text: str | bytes, what: str) -> dict[str, Any]:
    data = json.loads(text)
    if not isinstance(data, dict) or type(data.get("format")) is not int:
        raise ValueError(f"it is not {what}")
    if data["format"] > FORMAT:
        raise ValueError(
            f"it has format {data['format']}, and this release reads format {FORMAT}; upgrade torch-properties"
        )
    return data


def parse_saved(text: str | bytes) -> Saved:
    data = _versioned(text, "a saved case")
    if not isinstance(data.get("case"), dict):
        raise ValueError("it is not a saved case")
    if str(data.get("property")) not in laws():
        raise ValueError(unknown("property", str(data.get("property")), laws()))
    preload = data.get("preload", [])
    if not isinstance(preload, list) or not all(
        part.isidentifier() for name in preload for part in str(name).split(".")
    ):
        raise ValueError(f"{preload!r} is not a list of modules")
    return Saved(
        decode(data["case"]), data["property"], str(data.get("device", "cpu")), preload, bool(data.get("ordinary"))
    )


def _read(path: Path, parse: Callable[[bytes], Any]) -> Any:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES >> 20} MiB")
        return parse(path.read_bytes())
    except json.JSONDecodeError as error:
        raise BadFile(f"{path}: it is corrupt, or not JSON: {error}") from None
    except (OSError, ValueError) as error:
        raise BadFile(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def read_saved(path: Path) -> Saved:
    return _read(path, parse_saved)  # type: ignore[no-any-return]


def _parse_index(text: bytes) -> list[Entry]:
    try:
        groups = _versioned(text, "an index of findings")["findings"]
        entries = [
            {k: v for k, v in entry.items() if k != "also"} for group in groups for entry in (group, *group["also"])
        ]
        return [
            entry
            for entry in entries
            if all(entry[key] for key in ("op", "property", "device", "script", "case", "group"))
        ]
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"it is not an index of findings: {error!r}") from None


def grouped(entries: Iterable[Entry]) -> list[Entry]:
    """One entry for each bug, with its other sightings under "also". New bugs come first."""
    groups: dict[str, list[Entry]] = {}
    for entry in sorted(entries, key=lambda e: (bool(e["known"]), e["op"], e["property"] != "reference", e["script"])):
        groups.setdefault(entry["group"], []).append(entry)
    return [first | {"also": others} for first, *others in groups.values()]


def write_atomically(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


def files_of(finding: Finding, build: Mapping[str, Any]) -> tuple[Entry, dict[str, str]]:
    """A finding's entry in the index, and its files by path within the folder."""
    folder = f"known/{finding.name}" if finding.known else finding.name
    texts = {"script": ("repro.py", finding.script), "case": ("case.json", json.dumps(finding.saved_case()) + "\n")}
    if not finding.known:
        texts |= {"draft": ("report.md", draft(finding, build)), "entry": ("known.toml", finding.entry())}
    entry = (
        finding.summary() | {"torch": build["torch"]} | {key: f"{folder}/{name}" for key, (name, _) in texts.items()}
    )
    return entry, {f"{folder}/{name}": text for name, text in texts.values()}


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def entries(self) -> list[Entry]:
        """Every sighting, ungrouped."""
        index = self.folder / INDEX
        return _read(index, _parse_index) if index.exists() else []

    def update(
        self, added: Sequence[tuple[Entry, Mapping[str, str]]] = (), drop: Callable[[Entry], bool] = lambda _: False
    ) -> None:
        """Add findings and take others off the index. The files of those stay where they are."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            for _, files in added:
                for path, text in files.items():
                    write_atomically(self.folder / path, text)
            kept = {entry["script"]: entry for entry in self.entries() if not drop(entry)}
            entries = (kept | {entry["script"]: entry for entry, _ in added}).values()
            write_atomically(
                self.folder / INDEX, json.dumps({"format": FORMAT, "findings": grouped(entries)}, indent=1) + "\n"
            )


def add_findings(file: Path, folders: Iterable[Path]) -> int:
    """Append to a known-bugs file an entry for each new finding that it lacks, and say how many."""
    present = {bug.id for bug in read_file(file)} if file.exists() else set()
    entries = {
        Path(entry["entry"]).parent.name: (folder / entry["entry"]).read_text(encoding="utf-8")
        for folder in folders
        for entry in Store(folder).entries()
        if not entry["known"]
    }
    added = [text for name, text in entries.items() if name not in present]
    head = file.read_text(encoding="utf-8-sig") if file.exists() else f"format = {KNOWN_FORMAT}\n"
    write_atomically(file, "\n".join([head, *added]))
    return len(added)
