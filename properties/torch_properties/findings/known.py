"""Known bugs: reading their files, and telling whether a failure is one of them."""

import json
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w
from packaging.version import Version

from torch_strategies.case import Case
from torch_strategies.catalog import catalog, find, unknown
from torch_strategies.codec import decode, encode
from torch_strategies.entry import Op

from ..laws import laws
from ..laws._failure import Failure
from ..laws._law import Target
from .conditions import Condition, Facts, parse_condition

FORMAT = 1
MAX_BYTES = 32 << 20
BUILT_IN = Path(__file__).parent.parent / "known"
KINDS = ("mismatch", "error", "crash", "timeout")
FATAL = ("crash", "timeout")
_REQUIRED = {
    "id": str,
    "ops": list,
    "properties": list,
    "kind": str,
    "when": list,
    "summary": str,
    "evidence": str,
    "witness": dict,
}
_OPTIONAL = {"link": str, "fixed_in": str, "cause": str, "arguable": bool, "devices": list}


class BadFile(ValueError):
    """A file that cannot be used. The message names it and the cause."""


@dataclass(frozen=True, eq=False)
class Bug:
    """One entry. docs/known-bugs.md explains the fields."""

    id: str
    ops: Sequence[str]
    properties: Sequence[str]
    kind: str
    when: Sequence[Condition]
    summary: str
    evidence: str
    witness: Case = field(repr=False)
    witness_property: str
    link: str = ""
    fixed_in: str = ""
    cause: str = ""
    arguable: bool = False
    devices: Sequence[str] = ("*",)

    def concerns(self, target: Target) -> bool:
        wanted = (
            (target.op.name, self.ops),
            (target.law.name, self.properties),
            (target.device.partition(":")[0], self.devices),
        )
        return all(
            name in patterns or any("*" in p and fnmatchcase(name, p) for p in patterns) for name, patterns in wanted
        )

    def is_fixed_in(self, release: str) -> bool:
        return bool(self.fixed_in) and Version(release) >= Version(self.fixed_in)


@dataclass(frozen=True)
class Active:
    """The entries that concern one test and whose witnesses fail on this build: each one's id, kind and conditions."""

    entries: Sequence[tuple[str, str, Sequence[Condition]]]
    words: Mapping[str, str]
    op: Op

    @classmethod
    def of(cls, bugs: Iterable[Bug], target: Target) -> "Active | None":
        entries = [(bug.id, bug.kind, bug.when) for bug in bugs]
        words = {"op": target.op.name, "property": target.law.name, "device": target.device.partition(":")[0]}
        return cls(entries, words, target.op) if entries else None

    def _traits(self, case: Case) -> Mapping[str, Any]:
        try:
            return self.op.traits(case) if self.op.traits else {}
        except (LookupError, ValueError, TypeError, ArithmeticError):
            # They are written for valid cases, and the errors property makes others.
            return {}

    def _matches(self, kinds: Sequence[str], facts: Facts) -> Iterable[tuple[str, Any]]:
        for name, kind, conditions in self.entries:
            found: Any = np.bool_(kind in kinds)
            for condition in conditions:
                found = found & condition.holds(facts) if found.any() else found
            yield name, found

    def recognise(self, case: Case, failure: Failure) -> tuple[list[str], Any]:
        """The entries that `failure` is, and where it is none of them: True, a mask of its elements, or None."""
        words = {**self.words, "check": failure.check, "message": failure.message, "symptom": failure.symptom}
        names, left = [], np.True_
        with np.errstate(all="ignore"):
            for name, found in self._matches(
                [failure.kind], Facts(case, {**self._traits(case), **words}, failure.elements)
            ):
                if (found & left).any():
                    names.append(name)
                    left = left & ~found
        return names, left if left.any() else None

    def would_kill(self, case: Case) -> str | None:
        """The entry under which `case` would crash or hang."""
        if not any(kind in FATAL for _, kind, _ in self.entries):
            return None
        with np.errstate(all="ignore"):
            facts = Facts(case, {**self._traits(case), **self.words}, self._elements(case))
            return next((name for name, found in self._matches(FATAL, facts) if found.any()), None)

    def _elements(self, case: Case) -> dict[str, Any]:
        """The operands of an elementwise op, element by element."""
        try:
            arrays = np.broadcast_arrays(*(spec.array for spec in case.tensors.values()))
        except ValueError:
            return {}
        return dict(zip(case.tensors, arrays, strict=True)) if self.op.elementwise else {}


def _bug(entry: dict[str, Any]) -> Bug:
    types = _REQUIRED | _OPTIONAL
    for key, value in entry.items():
        if key not in types:
            raise ValueError(unknown("key", key, types))
        if not isinstance(value, types[key]) or (
            isinstance(value, list) and not all(isinstance(v, str) for v in value)
        ):
            what = {str: "a string", list: "a list of strings", dict: "a table", bool: "true or false"}[types[key]]
            raise ValueError(f"{key} must be {what}")
    if missing := [key for key in _REQUIRED if not entry.get(key)]:
        raise ValueError(f"{missing[0]} is missing or empty")
    if entry["kind"] not in KINDS:
        raise ValueError(unknown("kind", entry["kind"], KINDS))
    witness = entry["witness"]
    if set(witness) != {"property", "case"} or not isinstance(witness["case"], str):
        raise ValueError("witness must have a property and a case, which is a string of JSON")
    for name in (*(name for name in entry["properties"] if name != "*"), witness["property"]):
        if name not in laws():
            raise ValueError(unknown("property", str(name), laws()))
    ops = [
        name
        for pattern in entry["ops"]
        for name in ([pattern] if "*" in pattern else [op.name for op in find(pattern)])
    ]
    case = decode(json.loads(witness["case"]))
    if case.op not in catalog():
        raise ValueError("in the witness, " + unknown("op", case.op, catalog()))
    Version(entry.get("fixed_in", "0"))
    parsed = {
        "ops": ops,
        "when": list(map(parse_condition, entry["when"])),
        "witness": case,
        "witness_property": witness["property"],
    }
    return Bug(**entry | parsed)


def read_file(path: Path) -> list[Bug]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"a known-bugs file may have at most {MAX_BYTES >> 20} MiB")
        data = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if type(data.get("format", FORMAT)) is not int:
            raise ValueError(f"format must be a number without quotes, such as format = {FORMAT}")
        if data.get("format", FORMAT) != FORMAT:
            raise ValueError(
                f"it has format {data['format']!r}, and this release reads format {FORMAT}; upgrade torch-properties"
            )
        if strange := set(data) - {"format", "bug"}:
            raise ValueError(unknown("key", min(strange), ["format", "bug"]))
        entries = data.get("bug", [])
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise ValueError("each entry must start with [[bug]]")
    except (OSError, ValueError) as error:
        raise BadFile(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    bugs = []
    for number, entry in enumerate(entries, 1):
        try:
            bugs.append(_bug(entry))
        except (ValueError, LookupError) as error:
            raise BadFile(f"{path}: entry {number} ({entry.get('id', 'no id')}): {error}") from None
    return bugs


def load(extra: Iterable[Path] = ()) -> list[Bug]:
    """The built-in entries and those in `extra`."""
    bugs: dict[str, Bug] = {}
    for path in dict.fromkeys([*sorted(BUILT_IN.glob("*.toml")), *extra]):
        for bug in read_file(path):
            if bugs.setdefault(bug.id, bug) is not bug:
                raise BadFile(f"{path}: the id {bug.id!r} is used twice")
    return list(bugs.values())


def entry_text(name: str, target: Target, case: Case, failure: Failure, conditions: Sequence[str]) -> str:
    """An entry for a finding, ready to paste."""
    entry = {
        "id": name,
        "ops": [target.op.name],
        "properties": [target.law.name],
        **({} if target.device == "cpu" else {"devices": [target.device.partition(":")[0]]}),
        "kind": failure.kind,
        "when": list(conditions),
        "summary": failure.message,
        "evidence": f"The witness fails the {target.law.name} property.",
    }
    # JSON can spell a quote as an escape, so the case always fits in a literal string.
    witness = json.dumps(encode(case)).replace("'", "\\u0027")
    return f"[[bug]]\n{tomli_w.dumps(entry)}witness.property = \"{target.law.name}\"\nwitness.case = '{witness}'\n"
