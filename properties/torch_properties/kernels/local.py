"""Entries and laws that hold what cannot be pickled. A forked worker has them already, so they travel as an address."""

import weakref
from dataclasses import dataclass
from typing import Any

from torch_strategies.entry import Op

from ..laws._law import Law

_made: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()


def _at(address: int) -> Any:
    return _made[address]


class _Local:
    """It must be made before the fork."""

    def __post_init__(self) -> None:
        _made[id(self)] = self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _at, (id(self),)


@dataclass(frozen=True, eq=False)
class LocalOp(_Local, Op):
    pass


@dataclass(frozen=True, eq=False)
class LocalLaw(_Local, Law):
    pass
