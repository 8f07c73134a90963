"""What reductions share: `dim`, `keepdim` and `dtype` arguments, and the samples that they leave apart."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..case import OMIT, Case, args
from ..catalog import op
from ..draw import Draw
from ..dtype import PROMOTABLE, Array, can_cast, promote
from ..entry import Batch, Generator, Op
from ..value import Range

Dims = int | tuple[int, ...] | list[int] | None


def axes(x: Array, dim: Dims) -> tuple[int, ...]:
    """NumPy's axes for torch's `dim`, where None means all, and a 0-d tensor takes 0 or -1."""
    if dim is None or not x.ndim:
        return tuple(range(x.ndim))
    return tuple(d % x.ndim for d in ((dim,) if isinstance(dim, int) else dim))


def rows(x: Array, dim: Dims, keepdim: bool) -> Array:
    """`x` with the result's shape, plus a last axis holding what is reduced."""
    reduced = sorted(axes(x, dim))
    shape = [1 if d in reduced else size for d, size in enumerate(x.shape) if keepdim or d not in reduced]
    moved = np.moveaxis(x, reduced, range(x.ndim - len(reduced), x.ndim))
    return moved.reshape(*shape, int(np.prod([x.shape[d] for d in reduced])))


def over_rows(function: Callable[..., Any]) -> Callable[..., Any]:
    """A reference from a function that reduces the last axis. `dtype` converts the input first."""

    def reference(
        x: Array, *more: Any, dim: Dims = None, keepdim: bool = False, dtype: Any = None, **options: Any
    ) -> Any:
        x = x if dtype is None else x.astype(dtype.widest.holder)
        return function(rows(x, dim, keepdim), *more, **options)

    return reference


def reduced_input(
    *, dims: str = "many", nonempty: bool = False, required: bool = False, within: Range | None = None
) -> Generator:
    """`dims` is "many" or "one". `nonempty` is for reductions with no identity; `required` makes `dim` mandatory."""

    def generate(draw: Draw) -> Case:
        shape = draw.shape()
        dim: Any = draw.dims(len(shape)) if dims == "many" and draw.flag(0.4) else draw.dim(len(shape))
        dim = dim if required or draw.flag(0.7) else OMIT
        if nonempty:
            reduced = axes(np.empty((0,) * len(shape)), None if dim is OMIT else dim)
            shape = tuple(max(size, 1) if d in reduced else size for d, size in enumerate(shape))
        keepdim = OMIT if dim is OMIT else draw.option(True, False)
        return args(input=draw.tensor(shape, within=within)).options(dim=dim, keepdim=keepdim)

    return generate


def wider_dtype(draw: Draw, case: Case) -> Any:
    """A `dtype=` that the input converts to without loss."""
    source = case.tensors["input"].dtype
    wider = [
        d
        for d in draw.dtypes
        if d in PROMOTABLE and source in PROMOTABLE and can_cast(source, d) and promote(source, d) is d
    ]
    lossless = [d for d in wider if source.inexact or not d.inexact or d.real.bits > source.bits]
    return draw.maybe(draw.choice(lossless), 0.25) if lossless else OMIT


def unreduced(case: Case, *, keeps_rank: bool = False) -> Batch | None:
    """The first dim of `input` that is not in `dim`."""
    spec, dim = case.tensors["input"], case.arguments.get("dim")
    reduced = axes(np.empty((0,) * spec.ndim), dim)
    for kept in range(spec.ndim):
        if kept not in reduced and spec.shape[kept] > 1:
            dropped = 0 if keeps_rank or case.arguments.get("keepdim") else sum(d < kept for d in reduced)
            return Batch({"input": kept}, kept - dropped)
    return None


def other_than_dim(case: Case) -> Batch | None:
    """For scans and other ops that work along `dim` and keep the rank."""
    return unreduced(case, keeps_rank=True)


def reduction(name: str, function: Callable[..., Any], inputs: Generator | None = None, **facts: Any) -> Op:
    return op(name, inputs or reduced_input(), **{"reference": over_rows(function), "batch": unreduced} | facts)
