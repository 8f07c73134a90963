"""Views that reorder, add, drop or cut dims, and their `_copy` and `_scatter` forms."""

import math
from typing import Any

import numpy as np

from ..accuracy import COPY
from ..case import OMIT, Case, args
from ..catalog import leave_out
from ..draw import Draw
from ..dtype import Array, int64
from ..layout import Shape
from ._moving import along, bounds, distinct_dims, either_end, embedding, moving, offset, one_tensor, view, with_dim

leave_out(
    "defined only for sparse tensors",
    *(f"torch.{part}_copy" for part in ("indices", "values", "crow_indices", "col_indices", "ccol_indices")),
    "torch.row_indices_copy",
)


def _transposed(draw: Draw) -> Case:
    x = draw.tensor(draw.shape())
    return args(input=x, dim0=draw.dim(x.ndim), dim1=draw.dim(x.ndim))


def _permuted(draw: Draw) -> Case:
    x = draw.tensor(draw.shape())
    return args(input=x, dims=tuple(distinct_dims(draw, x.ndim, x.ndim)))


def _moved(draw: Draw) -> Case:
    x = draw.tensor(draw.shape())
    if not draw.flag():
        return args(input=x, source=draw.dim(x.ndim), destination=draw.dim(x.ndim))
    count = draw.integer(0, x.ndim)
    source, destination = (tuple(distinct_dims(draw, x.ndim, count)) for _ in range(2))
    return args(input=x, source=source, destination=destination)


def _adjoint(x: Array) -> Array:
    return np.conj(x).mT if x.dtype.kind == "c" else x.mT


view("torch.t", one_tensor(0, 2), np.transpose, copy=True)
view("torch.Tensor.T", one_tensor(), np.transpose, template="{input}.T")
view("torch.Tensor.H", one_tensor(2, 2), _adjoint, template="{input}.H")
view("torch.Tensor.mT", one_tensor(2), np.matrix_transpose, template="{input}.mT")
view("torch.Tensor.mH", one_tensor(2), _adjoint, template="{input}.mH")
view("torch.adjoint", one_tensor(2), _adjoint)
view(
    "torch.transpose",
    _transposed,
    lambda x, a, b: x.swapaxes(a, b) if x.ndim else x,
    copy=True,
    aliases=["torch.swapaxes", "torch.swapdims"],
)
view("torch.permute", _permuted, np.transpose, copy=True)
view("torch.movedim", _moved, lambda x, a, b: np.moveaxis(x, a, b) if x.ndim else x, aliases=["torch.moveaxis"])


def _squeezed(draw: Draw) -> Case:
    x = draw.tensor([1 if draw.flag(0.4) else size for size in draw.shape()])
    dim = draw.dims(x.ndim) if draw.flag(0.4) else draw.dim(x.ndim)
    return args(input=x).options(dim=draw.maybe(dim, 0.75))


def _squeeze(x: Array, dim: Any = None) -> Array:
    if dim is None or not x.ndim:
        return x.squeeze()
    return x.squeeze(tuple(d for d in np.ravel(dim) if x.shape[d] == 1))


def _unsqueezed(draw: Draw) -> Case:
    x = draw.tensor(draw.shape())
    return args(input=x, dim=draw.dim(x.ndim + 1))


def _broadcast(draw: Draw) -> tuple[Shape, Shape]:
    target = draw.shape()
    return draw.broadcastable(target, 0.9), target


def _expanded(draw: Draw) -> Case:
    shape, target = _broadcast(draw)
    before = (None,) * (len(target) - len(shape)) + shape
    size = tuple(-1 if old == new and draw.flag(0.3) else new for old, new in zip(before, target, strict=True))
    return args(input=draw.tensor(shape), size=size)


def _expand(x: Array, size: Shape) -> Array:
    return np.broadcast_to(x, [x.shape[d - len(size)] if n == -1 else n for d, n in enumerate(size)])


def _expanded_as(draw: Draw) -> Case:
    shape, target = _broadcast(draw)
    return args(input=draw.tensor(shape), other=draw.tensor(target, draw.partner_dtype(), constant=True))


def _copies(case: Case) -> int:
    return abs(math.prod(case.args["size"]))


view("torch.squeeze", _squeezed, _squeeze, copy=True)
view("torch.unsqueeze", _unsqueezed, np.expand_dims, copy=True)
view("torch.Tensor.expand", _expanded, _expand, copy=True, accuracy=COPY.but(terms=_copies))
view("torch.broadcast_to", _expanded, _expand, accuracy=COPY.but(terms=_copies))
view("torch.Tensor.expand_as", _expanded_as, lambda x, other: np.broadcast_to(x, other.shape))


def _narrowed(draw: Draw, *, tensor_start: bool = False) -> Case:
    x, dim, size = with_dim(draw)
    length = size - draw.integer(0, size)
    start = either_end(draw, draw.integer(0, size - length), size)
    boxed = tensor_start and draw.flag(0.15)
    return args(input=x, dim=dim, start=draw.literal(start, int64, host=True) if boxed else start, length=length)


def _narrow(x: Array, dim: int, start: int, length: int) -> Array:
    return along(along(x, dim, slice(int(start), None)), dim, slice(length))


def _selected(draw: Draw) -> Case:
    x, dim, size = with_dim(draw, nonempty=True)
    return args(input=x, dim=dim, index=either_end(draw, draw.integer(0, size - 1), size))


def _sliced(draw: Draw) -> Case:
    x, dim, size = with_dim(draw)
    part = bounds(draw, size)
    return args(input=x).options(dim=dim, start=part.start, end=part.stop, step=part.step or OMIT)


def _slice(x: Array, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Array:
    return along(x, dim, slice(start, end, step))


def _bounds_traits(case: Case) -> dict[str, bool]:
    length = case.args["input"].shape[case.kwargs.get("dim", 0)]
    start, end = (
        length * (name == "end") if case.kwargs.get(name) is None else case.kwargs[name] for name in ("start", "end")
    )
    return {"irregular_bounds": not 0 <= start <= end <= length}


def _diagonal_of(draw: Draw) -> Case:
    x = draw.tensor(draw.shape(2))
    dim1, dim2 = distinct_dims(draw, x.ndim, 2) if draw.flag(0.7) else (OMIT, OMIT)
    return args(input=x).options(offset=draw.maybe(offset(draw, max(x.shape)), 0.7), dim1=dim1, dim2=dim2)


def _diagonal(x: Array, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Array:
    return np.diagonal(x, offset, dim1, dim2)


def _unfolded(draw: Draw) -> Case:
    x, dim, length = with_dim(draw, min_rank=0)
    size = min(draw.size(), length)
    # Long windows take long steps, or the result would have the square of the input's size.
    return args(input=x, dimension=dim, size=size, step=size // 8 + draw.integer(1, min(size, 8) + 2))


def _unfold(x: Array, dim: int, size: int, step: int) -> Array:
    if not x.ndim:
        return x.reshape(1)[:size]
    return along(np.lib.stride_tricks.sliding_window_view(x, size, dim), dim % x.ndim, slice(None, None, step))


view("torch.narrow", lambda draw: _narrowed(draw, tensor_start=True), _narrow)
moving(
    "torch.narrow_copy",
    _narrowed,
    _narrow,
    traits=lambda case: {"to_the_end": case.args["start"] == -case.args["length"]},
)
view("torch.select", _selected, along, copy=True)
view("torch.ops.aten.slice", _sliced, _slice, copy=True)
view("torch.diagonal", _diagonal_of, _diagonal, copy=True)
view("torch.Tensor.unfold", _unfolded, _unfold, copy=True)

embedding("torch.select_scatter", _selected, along)
embedding("torch.slice_scatter", _sliced, _slice, traits=_bounds_traits)
embedding("torch.diagonal_scatter", _diagonal_of, _diagonal)
