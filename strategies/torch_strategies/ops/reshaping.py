"""The same elements in another shape, and the views that are defined by strides."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..accuracy import COPY
from ..case import OMIT, Case, TensorSpec, args
from ..catalog import leave_out, op
from ..draw import Draw
from ..dtype import ALL, BOOL, COMPLEXES, FLOATS, Array, DType, bfloat16, complex_of
from ..entry import Generator
from ..layout import PLAIN, Layout, Shape
from ..value import Range
from ._moving import REREAD, distinct_dims, embedding, memory_format, moving, one_tensor, view

leave_out("takes a storage, which a case cannot describe", "torch.Tensor.set_")


def _merged(draw: Draw, factors: Sequence[int]) -> Shape:
    """`factors` with some neighbours multiplied together."""
    shape: list[int] = []
    for factor in factors:
        shape.append(factor * shape.pop() if shape and draw.flag(0.4) else factor)
    return tuple(shape)


def _with_ones(draw: Draw, sizes: Sequence[int]) -> Shape:
    shape = [size for size in sizes if size != 1 or not draw.flag()]
    if draw.flag(0.2):
        shape.insert(draw.integer(0, len(shape)), 1)
    return tuple(shape)


def _regrouped(draw: Draw, factors: Shape) -> Shape:
    return _with_ones(draw, _merged(draw, [factors[d] for d in distinct_dims(draw, len(factors), len(factors))]))


def _with_inferred(draw: Draw, shape: Shape) -> Shape:
    """Sometimes -1 in place of a size that the others determine."""
    if not shape or not draw.flag(0.4):
        return shape
    dim = draw.integer(0, len(shape) - 1)
    inferred = (*shape[:dim], -1, *shape[dim + 1 :])
    return shape if 0 in inferred else inferred


def _reshapeable(draw: Draw) -> tuple[TensorSpec, Shape]:
    factors = draw.shape()
    return draw.tensor(_merged(draw, factors)), _regrouped(draw, factors)


def _viewable(draw: Draw) -> tuple[TensorSpec, Shape]:
    """Dims can be split under any strides, but merged only where the elements are evenly spaced."""
    factors = draw.shape()
    x = draw.tensor(_merged(draw, factors))
    even = not x.layout.order and x.layout.gap in (None, -1) and x.layout.expanded is None
    return x, _regrouped(draw, factors) if even else _with_ones(draw, factors)


def _to_shape(pair: Callable[[Draw], tuple[TensorSpec, Shape]]) -> Generator:
    def generate(draw: Draw) -> Case:
        x, shape = pair(draw)
        return args(input=x, shape=_with_inferred(draw, shape))

    return generate


def _to_shape_of_other(pair: Callable[[Draw], tuple[TensorSpec, Shape]]) -> Generator:
    def generate(draw: Draw) -> Case:
        x, shape = pair(draw)
        return args(input=x, other=draw.tensor(shape, draw.partner_dtype(), constant=True))

    return generate


def _reshape_as(x: Array, other: Array) -> Array:
    return x.reshape(other.shape)


def _flattened(draw: Draw) -> Case:
    x = draw.tensor(draw.shape())
    start, end = sorted((draw.dim(x.ndim), draw.dim(x.ndim)), key=lambda dim: dim % max(x.ndim, 1))
    return args(input=x).options(start_dim=draw.maybe(start), end_dim=draw.maybe(end))


def _flatten(x: Array, start_dim: int = 0, end_dim: int = -1) -> Array:
    shape = x.shape or (1,)
    start, end = start_dim % len(shape), end_dim % len(shape) + 1
    return x.reshape(*shape[:start], math.prod(shape[start:end]), *shape[end:])


def _unflattened(draw: Draw) -> Case:
    factors = draw.shape(1)
    start = draw.integer(0, len(factors) - 1)
    end = draw.integer(start + 1, len(factors))
    x = draw.tensor((*factors[:start], math.prod(factors[start:end]), *factors[end:]))
    return args(input=x, dim=start - x.ndim * draw.flag(0.4), sizes=_with_inferred(draw, factors[start:end]))


def _unflatten(x: Array, dim: int, sizes: Shape) -> Array:
    dim %= x.ndim
    return x.reshape(*x.shape[:dim], *np.empty(x.shape[dim]).reshape(sizes).shape, *x.shape[dim + 1 :])


moving("torch.reshape", _to_shape(_reshapeable), np.reshape, aliasing=True)
moving("torch.Tensor.reshape_as", _to_shape_of_other(_reshapeable), _reshape_as, aliasing=True)
moving("torch.flatten", _flattened, _flatten, aliasing=True)
moving("torch.ravel", one_tensor(), np.ravel, aliasing=True)
view("torch.unflatten", _unflattened, _unflatten)


def _interleaved_samples(name: str, case: Case) -> str | None:
    """For ops that are defined by strides, which a batch dim changes unless it is the first."""
    if name != "vmap" or "batched" not in case.setup:
        return None
    places = dict(zip(case.setup["batched"], case.setup["places"], strict=True))
    if places.get("input", 0) % (case.tensors["input"].ndim + 1):
        return "the op is defined by strides, and a batch dim after the first changes them"
    if "input" in places and "storage_offset" in case.kwargs:
        return "storage_offset counts from the start of the whole batch in a loop"
    return None


def _viewed(draw: Draw) -> Case:
    if not draw.flag(0.2):
        return _to_shape(_viewable)(draw)
    # Not every byte is a valid bool, and a case does not keep the bits of a NaN.
    dtype, shape = draw.choice([dtype for dtype in ALL if dtype.kind != BOOL]), draw.shape(1)
    shape = (*shape[:-1], shape[-1] * max(dtype.bits // draw.dtype.bits, 1))
    # torch refuses to reinterpret a lazy conjugate or negation, and to change the element size of a strided row.
    layout = draw.layout()._replace(conj=False, neg=False) if dtype.bits == draw.dtype.bits else PLAIN
    shape = shape if dtype.bits == draw.dtype.bits else (*shape[:-1], shape[-1] or 16)
    return args(
        input=draw.tensor(shape, layout=layout, within=_NOT_NAN, calm=draw.dtype in COMPLEXES, constant=True),
        dtype=dtype,
    )


def _view(x: Array, target: Shape | DType, *, precision: DType) -> Array:
    if not isinstance(target, DType):
        return x.reshape(target)
    stored = np.ascontiguousarray(precision.round(x))
    stored = (stored.view(np.uint32) >> 16).astype(np.uint16) if precision is bfloat16 else stored
    if target is bfloat16:
        return np.asarray(stored.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return stored.view(target.holder)


def _as_pairs(draw: Draw) -> Case:
    # torch asks for resolve_conj first.
    return args(input=draw.tensor(draw.shape(), layout=draw.layout()._replace(conj=False)))


def _from_pairs(draw: Draw) -> Case:
    # The last dim must have stride 1, and the other strides and the offset must be even.
    shape, layout = (*draw.shape(0, 4), 2), draw.layout()
    gap, expanded = (
        None if dim is None or len(shape) < 2 else dim % (len(shape) - 1) for dim in (layout.gap, layout.expanded)
    )
    return args(input=draw.tensor(shape, layout=Layout("", gap, 2 * layout.offset, expanded, neg=layout.neg)))


_NOT_NAN = Range()
op("torch.Tensor.view", _viewed, reference=_view, accuracy=COPY, aliasing=True, exempt_when=_interleaved_samples)
op("torch.view_copy", _viewed, reference=_view, accuracy=COPY, exempt_when=_interleaved_samples)
view("torch.Tensor.view_as", _to_shape_of_other(_viewable), _reshape_as, exempt_when=_interleaved_samples)
view(
    "torch.view_as_real",
    _as_pairs,
    lambda x: np.stack([x.real, x.imag], -1),
    copy=True,
    dtypes=COMPLEXES,
    result=lambda dtype: dtype.real,
)
view(
    "torch.view_as_complex",
    _from_pairs,
    lambda x: np.ascontiguousarray(x).view(np.complex128)[..., 0],
    copy=True,
    # The documentation names only float32 and float64.
    dtypes=FLOATS[:2],
    result=complex_of,
    exempt_when=_interleaved_samples,
)


def _strided(draw: Draw, *, overlapping: bool = True) -> Case:
    """A window inside a contiguous input, so that the storage is the input's own elements in order."""
    size = draw.shape(0, 4)
    stride, reach = [0] * len(size), 1
    overlapping = overlapping and draw.flag()
    for dim in distinct_dims(draw, len(size), len(size)):
        stride[dim] = draw.integer(0, 4) if overlapping else reach + draw.flag(0.3)
        reach += stride[dim] * max(size[dim] - 1, 0)
    start, width = draw.maybe(draw.integer(0, 3)), draw.choice([2, 1, 3])
    rows = -(-(reach + (0 if start is OMIT else start)) // width) + draw.flag(0.3)
    # Without storage_offset, the window starts where the input does.
    layout = draw.layout()
    layout = Layout(offset=layout.offset * (start is OMIT), conj=layout.conj, neg=layout.neg)
    x = draw.tensor((rows, width) if width > 1 else (rows,), layout=layout)
    return args(input=x, size=size, stride=tuple(stride)).options(storage_offset=start)


def _as_strided(x: Array, size: Shape, stride: Shape, storage_offset: int = 0) -> Array:
    steps = (index * step for index, step in zip(np.indices(size, sparse=True), stride, strict=True))
    return np.asarray(x.ravel()[sum(steps, storage_offset)])


_OVERLAPPING = REREAD.but(terms=lambda case: math.prod(case.args["size"]))
view("torch.as_strided", _strided, _as_strided, copy=True, accuracy=_OVERLAPPING, exempt_when=_interleaved_samples)
embedding(
    "torch.as_strided_scatter",
    lambda draw: _strided(draw, overlapping=False),
    _as_strided,
    exempt={"vmap": "torch says that it has no batching rule"},
)


def _resized(draw: Draw, *, like: bool = False) -> Case:
    x, shape = draw.tensor(draw.shape(), constant=True), draw.shape()
    target = draw.tensor(shape, constant=True) if like else shape
    # The format stays as it is when the shape does.
    order = OMIT if shape == x.shape else memory_format(draw, len(shape), preserve=False)
    return args(input=x, size=target).options(memory_format=order)


def _resize(x: Array, size: Any, memory_format: str = "") -> tuple[Shape, Array]:
    shape = getattr(size, "shape", size)
    return shape, x.ravel()[: math.prod(shape)]


def _resizing(method: str, inputs: Generator) -> None:
    """The storage is read as if it were contiguous, and what is added to it is uninitialised."""

    def template(case: Case) -> str:
        order = ", memory_format={memory_format}" * ("memory_format" in case.kwargs)
        return f"{{input}}.clone(memory_format=torch.contiguous_format).{method}({{size}}{order})"

    op(
        f"torch.Tensor.{method}",
        inputs,
        reference=_resize,
        accuracy=COPY,
        template=template,
        observe="(r.shape, r.as_strided((min(r.numel(), {input}.numel()),), (1,)))",
        exempt=dict.fromkeys(("vmap", "subclass"), "a low-level method that works on the storage"),
    )


_resizing("resize_", _resized)
_resizing("resize_as_", lambda draw: _resized(draw, like=True))
