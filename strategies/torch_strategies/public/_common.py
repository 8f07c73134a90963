"""The bridge from generators to Hypothesis, and the checking of arguments."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

import torch
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from ..catalog import unknown
from ..draw import Draw
from ..dtype import DTYPES, DType, dtype_named, float32
from ..style import DEFAULT, Style

T = TypeVar("T")
DTypes = torch.dtype | Sequence[torch.dtype] | st.SearchStrategy[torch.dtype]
_SEED = st.binary(min_size=3, max_size=3)


@cache
def _index_below(count: int) -> st.SearchStrategy[int]:
    # Unlike integers(), this is uniform and does not depend on the literals in the caller's modules.
    return st.sampled_from(range(count))


class HypothesisSource:
    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw

    def pick(self, table: Sequence[T], stream: str) -> T:
        if len(table) == 1 or (len(table) < 8 and table.count(table[0]) == len(table)):
            return table[0]
        if len(table) > 4096:
            return table[int.from_bytes(self._draw(_SEED)) % len(table)]
        return table[self._draw(_index_below(len(table)))]


def drawing(draw: st.DrawFn, dtype: DType = float32, style: Style = DEFAULT, **options: Any) -> Draw:
    return Draw(HypothesisSource(draw), dtype, style, **options)


def from_generator(generate: Callable[[st.DrawFn], T]) -> st.SearchStrategy[T]:
    return st.composite(generate)()


def require(condition: object, message: str) -> None:
    if not condition:
        raise InvalidArgument(message)


def whole_number(name: str, value: object, least: int = 0) -> None:
    require(type(value) is int and value >= least, f"{name}={value!r} must be an integer of at least {least}")


def interval(low_name: str, low: int, high_name: str, high: int | None) -> None:
    whole_number(low_name, low)
    if high is not None:
        whole_number(high_name, high)
        require(low <= high, f"{low_name}={low} must not be above {high_name}={high}")


def known_dtype(name: str, dtype: object) -> DType:
    require(isinstance(dtype, torch.dtype), f"{name}={dtype!r} must be a torch.dtype")
    require(str(dtype).removeprefix("torch.") in DTYPES, f"{name}={dtype} is not one of {', '.join(DTYPES)}")
    return dtype_named(dtype)


def torch_dtype(dtype: DType) -> torch.dtype:
    found: torch.dtype = getattr(torch, dtype.name)
    return found


def dtype_strategy(dtype: DTypes) -> st.SearchStrategy[DType]:
    if isinstance(dtype, st.SearchStrategy):
        return dtype.map(lambda drawn: known_dtype("dtype", drawn))
    listed = dtype if isinstance(dtype, list | tuple) else [dtype]
    require(listed, "dtype must not be empty")
    return st.sampled_from([known_dtype("dtype", each) for each in listed])


def one_of_names(name: str, given: str | Sequence[str], valid: Sequence[str]) -> tuple[str, ...]:
    listed = (given,) if isinstance(given, str) else tuple(given)
    require(listed, f"{name} must not be empty")
    for each in listed:
        require(each in valid, f"{name}: {unknown('name', str(each), valid)}")
    return listed


def limited(style: Style, max_elements: int) -> Style:
    return replace(
        style, regimes=tuple(replace(regime, volume=min(regime.volume, max_elements)) for regime in style.regimes)
    )
