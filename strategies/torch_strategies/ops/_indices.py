"""Index tensors and subscripts, for the ops that read and those that write."""

import math
from typing import Any

import numpy as np

from ..case import Case, TensorSpec, map_value
from ..draw import Draw
from ..dtype import Array, DType, bool_, int32, int64
from ..layout import Layout, Shape
from ._moving import bounds, either_end, resized, with_dim

EVERYTHING = slice(None)


def index_dtype(draw: Draw) -> DType:
    return int32 if draw.flag(0.25) else int64


def positions(
    draw: Draw, shape: Shape, length: int, dtype: DType = int64, *, negative: bool = False, distinct: int | None = None
) -> TensorSpec:
    """Places in a dim of `length`. With `negative` some may count from the end. None repeats along the dim `distinct`."""
    negative = negative and draw.flag(0.4)
    if distinct is None or not shape:
        return draw.indices(shape, -length * negative, length, dtype)
    dim = distinct % len(shape)
    rows = draw.permutation((*shape[:dim], *shape[dim + 1 :], length))[..., : shape[dim]]
    places = np.moveaxis(rows, -1, dim)
    return draw.literal(places - length * (negative and draw.normal(shape, int64) < 0), dtype)


def index_vector(
    draw: Draw, *, narrow: bool = True, negative: bool = False, distinct: bool = False
) -> tuple[TensorSpec, int, TensorSpec]:
    """An input, a dim, and a vector of places along it. With `narrow` they may be int32."""
    x, dim, length = with_dim(draw, min_rank=0)
    count = 1 if not x.ndim else min(draw.size(), length) if distinct or not length else draw.size()
    shape = () if count == 1 and draw.flag(0.2) else (count,)
    dtype = index_dtype(draw) if narrow else int64
    return x, dim, positions(draw, shape, length, dtype, negative=negative, distinct=0 if distinct else None)


def index_tensor(draw: Draw, *, distinct: bool = False) -> tuple[TensorSpec, int, TensorSpec]:
    """An input, a dim, and places along it in a tensor of the same rank that is no larger in the other dims."""
    x, dim, length = with_dim(draw, min_rank=0)
    shape = tuple(draw.integer(min(size, 1), size) for size in x.shape) if draw.flag(0.3) else x.shape
    if x.ndim and length and draw.flag(0.6):
        shape = resized(shape, dim, draw.size(high=length) if distinct else draw.size())
    if x.ndim == 2 and not distinct and draw.flag(0.2):
        # An index that is the same all along a row has a fast path of its own.
        return x, dim, draw.indices(shape, 0, length, layout=Layout(expanded=dim + 1))
    return x, dim, positions(draw, shape, length, index_dtype(draw), distinct=dim if distinct else None)


def row_shortfall(case: Case) -> dict[str, int]:
    """The length of the rows of an expanded index along dim 0, if those of `input` are longer."""
    x, index = case.args["input"], case.args["index"]
    short = index.shape[1:] != x.shape[1:] and case.args["dim"] % x.ndim == 0
    return {
        "short_expanded_rows": math.prod(index.shape[1:]) * (short and "expanded" in index.layout.tags(index.shape))
    }


def coordinates(draw: Draw, lengths: Shape, *, distinct: bool = False) -> list[TensorSpec]:
    """An index tensor for each of `lengths`, broadcasting together. With `distinct` they name no element twice."""
    count, dtype = math.prod(lengths), index_dtype(draw)
    shape = draw.shape(1, 2) if count else (0,)
    if not distinct:
        # Indices are checked against an empty dim even if another index is empty.
        shapes = [draw.broadcastable(shape) if place and count else shape for place in range(len(lengths))]
        return [positions(draw, own, n, dtype, negative=True) for own, n in zip(shapes, lengths, strict=True)]
    shape = shape if math.prod(shape) <= count else (count,)
    chosen = draw.permutation((count,))[: math.prod(shape)]
    places = np.unravel_index(chosen, lengths) if count else [chosen] * len(lengths)
    return [draw.literal(p.reshape(shape) - n * draw.flag(0.2), dtype) for p, n in zip(places, lengths, strict=True)]


def subscript(draw: Draw, shape: Shape, *, distinct: bool = False) -> Any:
    """What goes between the brackets: integers, slices, None, `...`, True, lists, index tensors or a mask."""
    items: list[Any] = [
        either_end(draw, draw.integer(0, n - 1), n)
        if n and draw.flag(0.25)
        else bounds(draw, n)
        if draw.flag()
        else EVERYTHING
        for n in shape
    ]
    kind = draw.choice(["tensors", "basic", "basic", "tensors", "mask"]) if shape else "basic"
    if kind == "tensors":
        dims = draw.subset(range(len(shape)), min_size=1)[:3]
        for dim, index in zip(dims, coordinates(draw, tuple(shape[d] for d in dims), distinct=distinct), strict=True):
            items[dim] = index.array.tolist() if index.ndim == 1 and 0 < index.numel < 9 and draw.flag(0.2) else index
    elif kind == "mask":
        start = draw.integer(0, len(shape) - 1)
        end = draw.integer(start + 1, len(shape))
        items[start:end] = [draw.tensor(shape[start:end], bool_, fixed=True)]
    whole = [place for place, item in enumerate(items) if item is EVERYTHING]
    if whole and draw.flag(0.4):
        start = end = draw.choice(whole)
        while end in whole:
            end += 1
        items[start:end] = [...] * (end < len(items) or draw.flag())
    for extra in (None, None, True):
        if draw.flag(0.1):
            items.insert(draw.integer(0, len(items)), extra)
    # A bare list would be read as a tuple of indices.
    return items[0] if len(items) == 1 and not isinstance(items[0], list) and draw.flag() else tuple(items)


def subscript_traits(case: Case) -> dict[str, int]:
    index = case.args["index"]
    items = index if isinstance(index, tuple) else [index]
    tensors = [place for place, item in enumerate(items) if item is True or isinstance(item, TensorSpec | list)]
    before = items[: max(tensors, default=0)]
    sliced = any(item is None or item is ... or isinstance(item, slice) for item in before)
    return {"index_tensors": len(tensors), "tensor_after_slice": sliced}


def values_of(index: Any) -> Any:
    return map_value("", index, lambda _, spec: spec.array)


def subscripted(x: Array, index: Any) -> Array:
    """`x[index]` as torch reads it: integers drop their dims first, where NumPy would broadcast them with the arrays."""
    items = [
        np.asarray(item) if isinstance(item, list) else item
        for item in (index if isinstance(index, tuple) else [index])
    ]
    spans = [0 if item is None or item is ... or item is True else _span(item) for item in items]
    basic: list[Any] = []
    advanced: list[Any] = []
    for item, span in zip(items, spans, strict=True):
        if item is ...:
            basic += [EVERYTHING] * (x.ndim - sum(spans))
            advanced += [EVERYTHING] * (x.ndim - sum(spans))
        elif item is True:
            basic.append(None)
            advanced.append([0])
        elif item is None or isinstance(item, slice):
            basic.append(item)
            advanced.append(EVERYTHING)
        elif np.ndim(item):
            basic += [EVERYTHING] * span
            advanced.append(item)
        else:
            basic.append(int(item))
    return x[(*basic, ...)][(*advanced, ...)]


def _span(item: Any) -> int:
    return item.ndim if isinstance(item, np.ndarray) and item.dtype == bool else 1


def gathered(x: Array, dim: int, index: Array) -> Any:
    grid: list[Any] = list(np.indices(index.shape or (1,), sparse=True))
    grid[dim] = index
    return np.atleast_1d(x)[tuple(grid)].reshape(index.shape)


def selected(x: Array, dim: int, index: Array) -> Array:
    return np.take(x, index.ravel(), dim) if x.ndim else x
