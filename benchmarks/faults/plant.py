"""Importing the submodule `NAME` of this one plants the fault of that name, so that `--preload` can."""

import contextlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from . import named, sets

__path__: list[str] = []


class _Planter:
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        parent, _, last = name.rpartition(".")
        exists = parent == __name__ and any(last in faults for faults in sets().values())
        return ModuleSpec(name, self) if exists else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        named(module.__name__.rpartition(".")[2]).plant(contextlib.ExitStack())


sys.meta_path.append(_Planter())
