"""Ops on any number of tensors: joining them, or bringing them to a common shape."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from ..accuracy import COPY, EXACT
from ..case import OMIT, Case, TensorSpec, args, common_dtype
from ..catalog import op
from ..draw import Draw
from ..dtype import Array, DType, int64, promote
from ..entry import Generator
from ..layout import Shape
from ._moving import Reference, apart_from, resized

_COUNTS = (2, 2, 3, 1, 4, 6)


def _tensors(draw: Draw, shapes: Sequence[Shape]) -> list[TensorSpec]:
    """The first has the main dtype, and in some cases the others differ."""
    mixed = draw.flag(0.25)
    return [draw.tensor(shape, draw.partner_dtype(0.7 * (mixed and place > 0))) for place, shape in enumerate(shapes)]


def _separately(tensors: Sequence[TensorSpec]) -> Case:
    return args(**{f"tensors_{place}": spec for place, spec in enumerate(tensors)})


def _differing_along(draw: Draw, shape: Shape, dim: int) -> list[Shape]:
    return [shape, *(resized(shape, dim, draw.size()) for _ in range(draw.choice(_COUNTS) - 1))]


def _concatenated(draw: Draw) -> Case:
    shape = draw.shape(1)
    dim = draw.dim(len(shape))
    shapes = _differing_along(draw, shape, dim)
    if draw.flag(0.1):
        # A tensor of shape (0,) may stand among those of any shape.
        shapes.insert(draw.integer(0, len(shapes)), (0,))
    return args(tensors=_tensors(draw, shapes)).options(dim=dim or OMIT)


def _cat(tensors: Sequence[Array], dim: int = 0) -> Array:
    return np.concatenate([x for x in tensors if x.shape != (0,)] or tensors, dim)


def _stacked(draw: Draw) -> Case:
    shape = draw.shape(0, 4)
    return args(tensors=_tensors(draw, [shape] * draw.choice(_COUNTS))).options(dim=draw.dim(len(shape) + 1) or OMIT)


def _stacked_along(dim: int, shorter: dict[int, Callable[[Shape], Shape]], draw: Draw) -> Case:
    """`shorter` has, by rank, the shape of lower rank that the op pads back to one that is 1 long in `dim`."""
    shape = draw.shape(min(shorter))
    shapes = _differing_along(draw, shape, min(dim, len(shape) - 1))
    if len(shape) in shorter:
        shapes = [shorter[len(shape)](shape) if draw.flag(0.4) else shape for shape in shapes]
    return args(tensors=_tensors(draw, shapes))


def _only(size: int) -> Shape:
    return () if size == 1 else (size,)


def _promoted(case: Case) -> DType:
    """A 0-d tensor counts like any other, because it is given dims before it is joined."""
    return reduce(promote, (spec.dtype for spec in case.tensors.values()))


def _joining(name: str, inputs: Generator, reference: Reference, **facts: Any) -> None:
    op(name, inputs, reference=reference, returns=_promoted, accuracy=COPY, **facts)


def _block_diag(*blocks: Array) -> Array:
    matrices = list(map(np.atleast_2d, blocks))
    corners = np.cumsum([(0, 0), *(matrix.shape for matrix in matrices)], axis=0)
    result = np.zeros(corners[-1], np.result_type(*matrices))
    for matrix, (start, end) in zip(matrices, itertools.pairwise(corners), strict=True):
        result[start[0] : end[0], start[1] : end[1]] = matrix
    return result


def _blocks(draw: Draw) -> Case:
    return _separately(_tensors(draw, [draw.shape(0, 2, high=65) for _ in range(draw.choice(_COUNTS))]))


_joining("torch.cat", _concatenated, _cat, aliases=["torch.concat", "torch.concatenate"], batch=apart_from(dim=0))
_joining("torch.stack", _stacked, lambda tensors, dim=0: np.stack(tensors, dim))
_joining("torch.hstack", partial(_stacked_along, 1, {1: lambda shape: ()}), np.hstack)
_joining(
    "torch.vstack",
    partial(_stacked_along, 0, {2: lambda shape: _only(shape[1])}),
    np.vstack,
    aliases=["torch.row_stack"],
)
_joining("torch.column_stack", partial(_stacked_along, 1, {2: lambda shape: _only(shape[0])}), np.column_stack)
_joining(
    "torch.dstack",
    partial(_stacked_along, 2, {3: lambda shape: _only(shape[1]) if shape[0] == 1 else shape[:2]}),
    np.dstack,
)
op(
    "torch.block_diag",
    _blocks,
    reference=_block_diag,
    returns=lambda case: common_dtype(*case.tensors.values()),
    traits=lambda case: {"empty_vector": any(spec.shape == (0,) for spec in case.tensors.values())},
    accuracy=COPY,
)


def _vectors(draw: Draw, *, min_rank: int = 1) -> Case:
    return _separately([draw.tensor(draw.shape(min_rank, 1)) for _ in range(draw.choice(_COUNTS[:5]))])


def _cartesian_prod(*vectors: Array) -> Array:
    if len(vectors) == 1:
        return vectors[0]
    return np.stack([grid.ravel() for grid in np.meshgrid(*vectors, indexing="ij")], -1)


def _broadcasting_shapes(draw: Draw) -> list[Shape]:
    shape = draw.shape()
    return [draw.broadcastable(shape, 0.8) for _ in range(draw.choice(_COUNTS))]


def _any_shapes(draw: Draw) -> Case:
    tensors = _tensors(draw, [draw.shape(0, 4) for _ in range(draw.choice([1, 1, 2, 3]))])
    return args(tensors=tensors) if draw.flag(0.2) else _separately(tensors)


def _each(function: Reference) -> Reference:
    return lambda first, *rest: [function(x) for x in (first if isinstance(first, list) else (first, *rest))]


# Each element's gradient sums over all the other vectors.
_GRID = COPY.but(terms=lambda case: math.prod(spec.numel for spec in case.tensors.values()))
op(
    "torch.meshgrid",
    partial(_vectors, min_rank=0),
    options={"indexing": ["ij", "xy"]},
    reference=lambda *vectors, indexing="ij": np.meshgrid(*vectors, indexing=indexing),
    accuracy=_GRID,
    aliasing=True,
)
op("torch.cartesian_prod", _vectors, reference=_cartesian_prod, accuracy=_GRID, aliasing=True)
op(
    "torch.broadcast_tensors",
    lambda draw: _separately(_tensors(draw, _broadcasting_shapes(draw))),
    reference=np.broadcast_arrays,
    accuracy=COPY,
    aliasing=True,
)
op(
    "torch.broadcast_shapes",
    lambda draw: args(**{f"shape{place}": shape for place, shape in enumerate(_broadcasting_shapes(draw))}),
    reference=np.broadcast_shapes,
    accuracy=EXACT,
    dtypes=[int64],
)
for _name in ("atleast_1d", "atleast_2d", "atleast_3d"):
    op(f"torch.{_name}", _any_shapes, reference=_each(getattr(np, _name)), accuracy=COPY, aliasing=True)
