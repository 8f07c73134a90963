"""The catalog: every file under ops/ and nn/ registers its entries here."""

import difflib
import fnmatch
import importlib
import pkgutil
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from .entry import Generator, Op, Option, with_options
from .signature import Signature

_entries: dict[str, Op] = {}
_left_out: dict[str, str] = {}
_loading: list[str] = []


class _Entry(Op):
    def __reduce_ex__(self, protocol: Any) -> Any:
        # Every process has the catalog, so an entry travels as its name.
        return (registered, (self.name,)) if _entries.get(self.name) is self else super().__reduce_ex__(protocol)


def registered(name: str) -> Op:
    """The entry of that name, also while the catalog is still loading."""
    return _entries.get(name) or catalog()[name]


def op(name: str, inputs: str | Generator, *, options: Mapping[str, Option] | None = None, **facts: Any) -> Op:
    """Register `name`. `inputs` is a signature or a generator, and `facts` are the fields of `Op`."""
    if name in _entries:
        raise ValueError(f"{name} is in the catalog twice")
    generate = with_options(Signature(inputs) if isinstance(inputs, str) else inputs, options or {})
    _entries[name] = _Entry(name, generate, family=_loading[-1] if _loading else "", **facts)
    return _entries[name]


def leave_out(reason: str, *names: str) -> None:
    """Record why public names have no entry."""
    _left_out.update(dict.fromkeys(names, reason))


@cache
def catalog() -> dict[str, Op]:
    for folder in ("ops", "nn"):
        package = importlib.import_module(f"{__package__}.{folder}")
        for module in pkgutil.iter_modules(package.__path__):
            # Families share code only through files that start with _, so each entry registers under its own file.
            if not module.name.startswith("_"):
                _loading.append(f"{folder}.{module.name}")
                importlib.import_module(f"{package.__name__}.{module.name}")
                _loading.pop()
    return dict(sorted(_entries.items()))


def left_out() -> dict[str, str]:
    catalog()
    return dict(sorted(_left_out.items()))


def unknown(what: str, name: str, valid: Iterable[str]) -> str:
    """The message for a misspelt name."""
    names = list(valid)
    nearest = difflib.get_close_matches(name, names, n=1) or difflib.get_close_matches(name.lower(), names, 1, 0)
    return f"unknown {what} {name!r}" + (f"; the nearest is {nearest[0]!r}" if nearest else "")


def _endings(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[start:]) for start in range(len(parts))]


@cache
def _by_ending() -> dict[str, list[Op]]:
    index: dict[str, list[Op]] = {}
    for entry in catalog().values():
        for ending in {ending for name in (entry.name, *entry.aliases) for ending in _endings(name)}:
            index.setdefault(ending, []).append(entry)
    return index


def find(pattern: str) -> list[Op]:
    """The entries for a full name, an alias, the last parts of either, or a glob. Raises LookupError if none."""
    index = _by_ending()
    name = "nn.functional." + pattern[2:] if pattern.startswith("F.") else pattern
    if name in catalog():
        return [catalog()[name]]
    if found := {entry.name: entry for key in index if fnmatch.fnmatchcase(key, name) for entry in index[key]}:
        return list(found.values())
    if (function := "torch." + name.rpartition("Tensor.")[2].removesuffix("_")) in catalog():
        return [catalog()[function]]
    if reasons := [f"{key} is left out: {why}" for key, why in left_out().items() if name in _endings(key)]:
        raise LookupError(reasons[0])
    raise LookupError(unknown("op", pattern, index))
