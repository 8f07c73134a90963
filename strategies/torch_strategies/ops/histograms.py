"""Counting values into bins."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..accuracy import EXACT, Accuracy
from ..case import OMIT, Case, TensorSpec, args
from ..catalog import op
from ..draw import Draw
from ..dtype import FLOATS, INTEGERS, Array, DType, int64
from ..value import FINITE, Range
from ._reduction import SUM

RANGES = ((-2.0, 2.0), (0.0, 1.0), (-1.0, 3.0), (-0.3, 0.9), (1.0, 6.0), (-6.0, -0.5))
BIN_COUNTS = (4, 1, 2, 3, 8, 7, 10, 64)


def _bincount_inputs(draw: Draw) -> Case:
    shape, weighted = (draw.size(),), draw.dtype.inexact or draw.flag(0.2)
    x = draw.indices(shape, 0, draw.choice([5, 1, 30, 128]), draw.choice(INTEGERS) if weighted else draw.dtype)
    return args(input=x).options(weights=draw.tensor(shape) if weighted else OMIT, minlength=draw.option(3, 0, 40))


op(
    "torch.bincount",
    _bincount_inputs,
    reference=lambda x, weights=None, minlength=0: np.bincount(x.astype(int64.holder), weights, minlength),
    accuracy=SUM,
    dtypes=FLOATS + INTEGERS,
)


class Bins(NamedTuple):
    """A value closer than `slack` to an inner edge may fall on either side of it."""

    edges: Array
    slack: float = 0


def _equal_bins(values: Array, count: int, limits: Sequence[float] | None, precision: DType) -> Bins:
    if limits is None:
        known = values[values == values]
        low, high = (known.min(), known.max()) if known.size else (0.0, 0.0)
    else:
        low, high = precision.round(limits).astype(np.float64)
    if low == high:
        # The documentation does not say how a range without width is widened.
        return Bins(np.linspace(low - 1, high + 1, count + 1), math.inf)
    share = np.arange(count + 1) / count
    return Bins(low * (1 - share) + high * share, 4 * (precision.eps * max(abs(low), abs(high)) + precision.tiny))


def _binned(points: Array, bins: Sequence[Bins], weight: Array | None = None, density: bool = False) -> Any:
    """The histogram of the rows of `points`, masked in the bins that rounding could change."""
    shape = tuple(len(axis.edges) - 1 for axis in bins)
    inside = np.all([(v >= b.edges[0]) & (v <= b.edges[-1]) for v, b in zip(points.T, bins, strict=True)], 0)
    lowest, highest = (
        np.array(
            [
                np.searchsorted(b.edges[1:-1], v + _doubt(v, b) * way, "right")
                for v, b in zip(points[inside].T, bins, strict=True)
            ]
        )
        for way in (-1, 1)
    )
    weights = None if weight is None else weight.ravel()[inside]
    totals = np.bincount(np.ravel_multi_index(tuple(lowest), shape), weights, math.prod(shape)).reshape(shape) + 0.0
    unsure = np.zeros(shape, bool)
    for first, last in np.unique(np.stack([lowest.T, highest.T], 1)[(lowest != highest).any(0)], axis=0):
        unsure[tuple(map(slice, first, last + 1))] = True
    if density:
        totals = totals / totals.sum() / reduce(np.multiply.outer, [np.diff(axis.edges) for axis in bins])
    return np.ma.array(totals, mask=unsure | any(math.isinf(axis.slack) for axis in bins))


def _doubt(values: Array, bins: Bins) -> Any:
    """Arithmetic on halves with a bin width that is a power of two is exact, so there the edge rule is checked."""
    low, high, width = bins.edges[0], bins.edges[-1], bins.edges[1] - bins.edges[0]
    exact = math.frexp(width)[0] == 0.5 and math.log2(len(bins.edges) - 1) % 1 == 0 and low % 0.5 == 0
    return np.where((exact and high - low <= 16) & (values % 0.5 == 0), 0, bins.slack)


def _histc_inputs(draw: Draw) -> Case:
    low, high = draw.choice(RANGES) if draw.flag(0.6) else (OMIT, OMIT)
    # A range that comes from the data is refused unless it is finite.
    x = draw.tensor(draw.shape(), within=FINITE if low is OMIT else None)
    return args(input=x).options(bins=draw.option(*BIN_COUNTS), min=low, max=high)


def _histc(x: Array, bins: int = 100, min: float = 0, max: float = 0, *, precision: DType) -> Any:
    return _binned(x.reshape(-1, 1), [_equal_bins(x, bins, (min, max) if min or max else None, precision)])


def _histc_traits(case: Case) -> dict[str, float]:
    """The width of the range times the number of bins, against the dtype's largest value."""
    x, given = case.tensors["input"].array, case.kwargs
    span = given["max"] - given["min"] if "max" in given else float(x.max()) - float(x.min()) if x.size else 0
    return {"scaled_span": span / case.tensors["input"].dtype.max * given.get("bins", 100)}


op("torch.histc", _histc_inputs, reference=_histc, accuracy=EXACT, traits=_histc_traits)


def _edges(draw: Draw) -> TensorSpec:
    values = draw.tensor((draw.integer(0, 6),), within=Range(-1e4, 1e4)).array
    return draw.literal(np.unique([*values[np.abs(values) > 1e-4], -1, draw.choice([1, 0])]))


def _histogram_case(draw: Draw, shape: tuple[int, ...], rank: int | None) -> Case:
    """With a `rank`, points have that many coordinates, and the bins come as a list."""
    form, axes = draw.choice(["counts", "range", "edges"]), range(rank or 1)
    bins: Any = [_edges(draw) if form == "edges" else draw.choice(BIN_COUNTS[: -1 if rank else None]) for _ in axes]
    if rank is None or (form != "edges" and draw.flag(0.3)):
        bins = bins[0]
    x = draw.tensor((*shape, rank) if rank else shape, within=FINITE if form == "counts" else None)
    limits = [limit for _ in axes for limit in draw.choice(RANGES)] if form == "range" else OMIT
    weight = draw.maybe(draw.tensor(shape), 0.4)
    return args(input=x, bins=bins).options(range=limits, weight=weight, density=draw.option(True, False))


def _histogramdd(x: Array, bins: Any, range: Any = None, *, precision: DType, **options: Any) -> Any:
    points = x.reshape(-1, x.shape[-1])
    each = bins if isinstance(bins, list) else [bins] * x.shape[-1]
    axes = [
        _equal_bins(points[:, d], b, range and range[2 * d : 2 * d + 2], precision) if isinstance(b, int) else Bins(b)
        for d, b in enumerate(each)
    ]
    edges = [np.ma.array(axis.edges, mask=math.isinf(axis.slack)) for axis in axes]
    return _binned(points, axes, **options), edges


def _histogram(x: Array, bins: Any, *, precision: DType, **options: Any) -> Any:
    totals, (edges,) = _histogramdd(x.reshape(-1, 1), bins, precision=precision, **options)
    return totals, edges


def _accuracy(case: Case) -> Accuracy:
    given_edges = any(name.startswith("bins") for name in case.tensors)
    if given_edges and not (case.kwargs.get("density") or "weight" in case.kwargs):
        return EXACT
    # An edge is computed from both ends of the range, and a density divides by the width of each axis.
    floor = max(map(abs, case.kwargs.get("range", [0])))
    return SUM.but(floor=floor, degree=4 if case.kwargs.get("density") else 1, terms=lambda c: c.tensors["input"].numel)


op(
    "torch.histogram",
    lambda draw: _histogram_case(draw, draw.shape(), None),
    reference=_histogram,
    accuracy=_accuracy,
    cost=2,
)
op(
    "torch.histogramdd",
    lambda draw: _histogram_case(draw, draw.shape(1, 3), draw.choice([2, 1, 3])),
    reference=_histogramdd,
    accuracy=_accuracy,
    cost=2,
)
