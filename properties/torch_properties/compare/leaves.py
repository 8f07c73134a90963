"""A result, however nested, as a flat list of arrays."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from torch_strategies.build import to_array
from torch_strategies.dtype import Array, DType, bool_, complex128, dtype_named, float64, int64

_PYTHON = {bool: bool_, int: int64, float: float64, complex: complex128}


class Leaf(NamedTuple):
    """One tensor or number of a result. `path` is what to append to the result's source to reach it."""

    path: str
    value: Any

    @property
    def is_tensor(self) -> bool:
        return hasattr(self.value, "requires_grad")

    @property
    def dtype(self) -> DType:
        if self.is_tensor:
            return dtype_named(self.value.dtype)
        return (
            dtype_named("uint64") if type(self.value) is int and self.value > int64.max else _PYTHON[type(self.value)]
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(getattr(self.value, "shape", ()))

    @property
    def array(self) -> Array:
        if not self.is_tensor:
            array: Array = np.asanyarray(self.value)
            return array
        return to_array(self.value)


def _walk(value: Any, path: str) -> Iterator[Leaf]:
    if isinstance(value, tuple | list):
        for index, item in enumerate(value):
            yield from _walk(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _walk(item, f"{path}[{key!r}]")
    elif value is not None:
        yield Leaf(path, value)


def leaves(value: Any) -> list[Leaf]:
    return list(_walk(value, ""))
