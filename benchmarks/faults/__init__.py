"""Faults to plant in torch. Each file named `set_*.py` is one set, found by itself and reported apart.

    @fault("torch.expm1", "reference")
    def expm1_complex_cancels(right, input, **out):
        '''What goes wrong, and when.'''

A fault stands in for a public callable, which it receives as `right`. It must be a pure function of the call, and
give exactly what `right` gives unless its conditions hold. `--preload benchmarks.faults.plant.NAME` plants one in a
run of the suite.
"""

import contextlib
import functools
import importlib
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

Function = Callable[..., Any]


@dataclass(frozen=True)
class Fault:
    """`property` is the kind of check that it is meant for, and `where` the callables that it replaces."""

    op: str
    property: str
    where: Sequence[str]
    wrong: Function

    def __post_init__(self) -> None:
        if _FAULTS.setdefault(self.wrong.__name__, self) is not self:
            raise ValueError(f"two faults are named {self.wrong.__name__}")

    def plant(self, stack: contextlib.ExitStack) -> dict[Function, Function]:
        """Patch torch until `stack` is closed, and give the stand-in for each callable."""
        stand_ins = {}
        for path in self.where:
            owner, name = pkgutil.resolve_name(path.rpartition(".")[0]), path.rpartition(".")[2]
            right = getattr(owner, name)
            stack.callback(*((setattr, owner, name, right) if name in vars(owner) else (delattr, owner, name)))
            stand_ins[right] = self._stand_in(right)
            setattr(owner, name, stand_ins[right])
        return stand_ins

    def _stand_in(self, right: Function) -> Function:
        return functools.wraps(right)(lambda *args, **kwargs: self.wrong(right, *args, **kwargs))


_FAULTS: dict[str, Fault] = {}


def fault(op: str, property: str, *where: str) -> Callable[[Function], Fault]:
    """Register a fault in the catalog's `op`. It replaces the op itself, unless `where` names other callables."""
    return lambda wrong: Fault(op, property, where or (op,), wrong)


def _set_names() -> Iterator[str]:
    return (module.name for module in pkgutil.iter_modules(__path__) if module.name.startswith("set_"))


def sets() -> dict[str, dict[str, Fault]]:
    """Each file's faults, by name."""
    modules = {name: importlib.import_module(f"{__name__}.{name}").__name__ for name in _set_names()}
    return {
        name.removeprefix("set_"): {key: one for key, one in _FAULTS.items() if one.wrong.__module__ == module}
        for name, module in modules.items()
    }


def named(name: str) -> Fault:
    sets()
    return _FAULTS[name]


def matching(parts: Sequence[str]) -> list[str]:
    """The names of the faults whose name or set contains one of `parts`; all, if there are none."""
    every = ((name, title) for title, members in sets().items() for name in members)
    return [name for name, title in every if any(part in name or part == title for part in parts or [""])]
