"""Inputs and definitions of the normalizations, which functions and modules share."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..accuracy import NORMWISE, Accuracy
from ..case import OMIT, Case, TensorSpec, args
from ..draw import Draw
from ..dtype import Array, DType, float32
from ..entry import Batch
from ..layout import PLAIN, Shape
from ..value import Range
from ._layers import largest, per_channel

EPSILONS = (1e-3, 0.5, 1e-8)
MOMENTA = (0.3, 1.0, 0.0)
RUNNING = ("running_mean", "running_var")
# The window sums are formed, scaled and raised to a power in the input's dtype.
LOCAL = NORMWISE.but(normwise=False, stepwise=True, degree=3)


def _shift(case: Case, rows: Array) -> float:
    """The largest mean / deviation of a row."""
    with np.errstate(all="ignore"):
        mean, var = moments(rows.astype(float), (1,))
        return largest(mean / np.sqrt(var + (case.init | case.arguments).get("eps", 1e-5)))


def standardized(samples: Callable[[Case], Array | None]) -> Callable[[Case], Accuracy]:
    """The accuracy of (x - mean) / deviation. `samples` gives rows that each have their own statistics, if any do.

    Rounding a mean moves its whole row, as no rounding of the inputs does, so the result is accurate relative to
    mean / deviation. A channel's gradient sums over every other dim.
    """

    def accuracy(case: Case) -> Accuracy:
        x, rows = case.tensors["input"], samples(case)
        shift = 1.0 if rows is None else _shift(case, rows)
        scale = largest(case.tensors["weight"].array) if "weight" in case.tensors else 1.0
        terms = max(math.prod(x.shape[:1] + x.shape[2:]), 0 if rows is None else rows.shape[1])
        # The square of the mean's error joins the variance.
        squared = min(shift * shift * x.dtype.accumulator.eps, 100) if x.dtype.inexact else 0
        return NORMWISE.but(floor=shift * scale, terms=lambda _: int(terms * (1 + squared)))

    return accuracy


def _rows(x: Array, rank: int) -> Array:
    """`x` with its last `rank` dims as rows."""
    return x.reshape(math.prod(x.shape[: x.ndim - rank]), math.prod(x.shape[x.ndim - rank :]))


def by_channel(per_sample: bool, rank: int = 0) -> Callable[[Case], Accuracy]:
    """`rank` is that of a batched input, for a module that also takes one sample."""

    def samples(case: Case) -> Array | None:
        x = case.tensors["input"].array
        training = case.training or case.arguments.get("training") or case.arguments.get("use_input_stats")
        if RUNNING[0] in case.tensors and not training:
            return None
        return _rows(x, (rank or x.ndim) - 2) if per_sample else _rows(np.moveaxis(x, 1, 0), x.ndim - 1)

    return standardized(samples)


def _groups(case: Case) -> Array:
    x, groups = case.tensors["input"].array, case.arguments.get("num_groups") or case.arguments["group"]
    return x.reshape(len(x) * groups, math.prod(x.shape[1:]) // groups)


def group_traits(case: Case) -> dict[str, Any]:
    """`permuted` holds also where only dims of length 1 moved, whose strides still choose the channels_last kernel."""
    return {"shift": _shift(case, _groups(case)), "permuted": case.tensors["input"].layout.order != PLAIN.order}


BY_GROUP = standardized(_groups)
BY_LAYER = standardized(lambda case: _rows(case.tensors["input"].array, np.size(case.arguments["normalized_shape"])))


def parameter_dtype(draw: Draw) -> DType:
    """Kernels take float32 parameters with a half-precision input, which is how autocast calls them."""
    return float32 if draw.dtype.bits == 16 and draw.dtype.inexact and draw.flag(0.25) else draw.dtype


def affine(draw: Draw, shape: Shape, dtype: DType | None = None) -> dict[str, Any]:
    return {name: OMIT if draw.flag(0.3) else draw.tensor(shape, dtype) for name in ("weight", "bias")}


def running(draw: Draw, channels: int, dtype: DType | None = None) -> dict[str, TensorSpec]:
    return {
        "running_mean": updatable(draw, draw.tensor((channels,), dtype)),
        "running_var": updatable(draw, draw.tensor((channels,), dtype, within=Range(0))),
    }


def updatable(draw: Draw, spec: TensorSpec) -> TensorSpec:
    return replace(spec, layout=draw.layout(spec.dtype, expandable=False), constant=True)


def with_spread(shape: Shape, first: int) -> Shape:
    """torch refuses statistics of one value, so this grows a dim where those from `first` on, channels aside, hold one."""
    dims = [dim for dim in range(first, len(shape)) if dim != 1]
    if math.prod(shape[dim] for dim in dims) != 1:
        return shape
    return tuple(2 if dim == dims[-1] else size for dim, size in enumerate(shape))


def moments(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """The mean and biased variance, with dims kept."""
    count = math.prod(x.shape[axis] for axis in axes)
    mean = x.sum(axes, keepdims=True) / count
    return mean, ((x - mean) ** 2).sum(axes, keepdims=True) / count


def channel_norm(
    x: Array,
    running_mean: Array | None = None,
    running_var: Array | None = None,
    weight: Array | None = None,
    bias: Array | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    per_sample: bool = False,
) -> tuple[Array, ...]:
    """Batch norm, or with `per_sample` instance norm: the result, then any running statistics."""
    kept = () if running_mean is None or running_var is None else (running_mean, running_var)
    if training:
        axes = (0,) * (not per_sample) + tuple(range(2, x.ndim))
        mean, var = moments(x, axes)
        count = math.prod(x.shape[axis] for axis in axes)
        if kept and x.size:
            seen = (each.mean(0).ravel() for each in (mean, var * count / (count - 1)))
            kept = tuple((1 - momentum) * old + momentum * new for old, new in zip(kept, seen, strict=True))
    else:
        mean, var = (per_channel(each, x.ndim, 0) for each in kept)
    return (x - mean) / np.sqrt(var + eps) * per_channel(weight, x.ndim, 1) + per_channel(bias, x.ndim, 0), *kept


def trailing_inputs(draw: Draw, dtype: DType | None = None) -> Case:
    """An input, the shape of its last dims, and a weight and bias of that shape."""
    x = draw.tensor(draw.shape(min_rank=1))
    shape = x.shape[-draw.integer(1, x.ndim) :]
    return args(input=x, normalized_shape=shape).options(**affine(draw, shape, dtype), eps=draw.option(*EPSILONS))


def trailing_axes(normalized_shape: int | Shape) -> tuple[int, ...]:
    return tuple(range(-np.size(normalized_shape), 0))


def before_normalized(case: Case) -> Batch | None:
    spare = case.tensors["input"].ndim - np.size(case.arguments["normalized_shape"])
    return Batch({"input": 0}, optional=True) if spare else None


def grouped_inputs(draw: Draw, dtype: DType | None = None) -> Case:
    *space, per_group = draw.shape(1, 4)
    groups, samples = draw.size(1), draw.size()
    # torch refuses a lone value in every group of the whole batch.
    per_group += samples * per_group * math.prod(space) == 1
    x = draw.tensor((samples, groups * per_group, *space))
    return args(input=x, num_groups=groups).options(**affine(draw, x.shape[1:2], dtype), eps=draw.option(*EPSILONS))


def local_inputs(draw: Draw, min_rank: int = 3, max_rank: int = 5) -> Case:
    case = args(input=draw.tensor(draw.shape(min_rank, max_rank)), size=draw.integer(1, 6))
    return case.options(alpha=draw.option(1.0, 0.1, 3.0), beta=draw.option(0.5, 1.0, 0.3), k=draw.option(2.0, 0.5))


def local_response_norm(x: Array, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> Array:
    """An even window reaches further towards the first channel."""
    squares = np.pad(x * x, [(0, 0), (size // 2, (size - 1) // 2)] + [(0, 0)] * (x.ndim - 2))
    window = sum(squares[:, start : start + x.shape[1]] for start in range(size))
    return np.asarray(x / (k + alpha / size * window) ** beta)
