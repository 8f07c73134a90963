"""What reductions share: `dim`, `keepdim` and `dtype` arguments, and the samples that they leave apart."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..accuracy import ACCUMULATING, Accuracy
from ..case import OMIT, Case, args
from ..catalog import op
from ..draw import Draw
from ..dtype import PROMOTABLE, Array, DType, bool_, can_cast, int64, promote
from ..entry import Batch, Generator, Op
from ..value import Range

Dims = int | tuple[int, ...] | list[int] | None
Reference = Callable[..., Any]

SUM = ACCUMULATING.but(degree=1)
PRODUCT = ACCUMULATING.but(degree=math.inf)
# The logarithm of a sum that is at least 1 has an absolute error, and subtracting the maximum rules out overflow.
LOG_SUM = ACCUMULATING.but(degree=0, floor=1)
ORDERS = (2, 1, math.inf, 3, 0, 0.5, 1.5, -math.inf, -1, -2.5)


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


def converted(x: Array, dtype: DType | None) -> Array:
    """`x` as `dtype=` leaves it, which is applied before the operation."""
    if dtype is None:
        return x
    # Rounding is within the bound, and would undo the nudges that measure the spread. Only overflow is kept.
    rounded = dtype.round(x).astype(dtype.widest.holder)
    return np.where(np.isfinite(rounded), x, rounded) if dtype.inexact else rounded


def over_rows(function: Reference) -> Reference:
    """A reference from a function that reduces the last axis."""

    def reference(
        x: Array, *more: Any, dim: Dims = None, keepdim: bool = False, dtype: DType | None = None, **options: Any
    ) -> Any:
        return function(rows(converted(x, dtype), dim, keepdim), *more, **options)

    return reference


def along_dim(function: Reference) -> Reference:
    """A reference from a function that maps the last axis to a new last axis, in one result or several."""

    def reference(x: Array, *more: Any, dim: int = -1, dtype: DType | None = None, **options: Any) -> Any:
        def restored(part: Array) -> Array:
            return np.moveaxis(part, -1, dim) if x.ndim else part.reshape(())

        result = function(rows(converted(x, dtype), dim, keepdim=False), *more, **options)
        return tuple(map(restored, result)) if isinstance(result, tuple) else restored(result)

    return reference


def reduced_input(
    *,
    dims: str = "many",
    nonempty: bool = False,
    default: str = "all",
    keepdim: bool = True,
    near_one: bool = False,
) -> Generator:
    """`dims` is "many" or "one". `nonempty` is for reductions with no identity, and `keepdim` for ops that take one.

    `default` is what a missing `dim` means: "all" (which None says too), "whole" (an overload of its own), "last",
    or "required". `near_one` often draws factors whose product stays in range however many there are.
    """

    def generate(draw: Draw) -> Case:
        shape = draw.shape()
        dim: Any = draw.dims(len(shape)) if dims == "many" and draw.flag(0.4) else draw.dim(len(shape))
        if default != "required" and draw.flag(0.25):
            dim = draw.maybe(None, 0.4) if default == "all" else OMIT
        if nonempty:
            reduced = axes(np.empty((0,) * len(shape)), dim if dim is not OMIT else -1 if default == "last" else None)
            shape = tuple(max(size, 1) if d in reduced else size for d, size in enumerate(shape))
        keeps = draw.option(True, False) if keepdim and (dim is not OMIT or default == "last") else OMIT
        typical = Range(0.9, 1.1) if near_one and draw.flag(0.3) else None
        return args(input=draw.tensor(shape, typical=typical)).options(dim=dim, keepdim=keeps)

    return generate


def dtype_option(allowed: Callable[[DType, DType], bool]) -> Callable[[Draw, Case], Any]:
    """Draws a `dtype=` that is `allowed` for the input's."""

    def option(draw: Draw, case: Case) -> Any:
        source = case.tensors["input"].dtype
        table = [d for d in draw.dtypes if d in PROMOTABLE and source in PROMOTABLE and allowed(source, d)]
        return draw.maybe(draw.choice(table), 0.25) if table else OMIT

    return option


def _defined_cast(source: DType, target: DType) -> bool:
    """Within a kind, or to a higher one without loss."""
    lossless = (
        promote(source, target) is target if source.inexact else target.real.bits > source.bits or source is bool_
    )
    return source.kind == target.kind or (can_cast(source, target) and lossless)


DTYPE = {"dtype": dtype_option(_defined_cast)}
# Norms refuse a dtype that narrows, or that differs from the input in being complex.
WIDER_DTYPE = {"dtype": dtype_option(lambda source, d: source.kind == d.kind and promote(source, d) is d)}


def dim_of(case: Case) -> int:
    """The `dim` of an op that defaults to the last."""
    return int(case.arguments.get("dim", -1))


def selected(case: Case, indices: str = "r[1]", *, squeezed: bool = False) -> str:
    """Source for the elements of `input` at `indices`, which is the same whichever of several ties they point to."""
    dim = dim_of(case)
    if squeezed and case.tensors["input"].ndim and not case.arguments.get("keepdim"):
        return f"{{input}}.detach().gather({dim}, {indices}.unsqueeze({dim})).squeeze({dim})"
    return f"{{input}}.detach().gather({dim}, {indices})"


def row_traits(case: Case) -> dict[str, bool]:
    x, dim = case.tensors["input"], dim_of(case)
    return {"expanded_rows": x.layout.stored_shape(x.shape)[dim] != x.shape[dim]}


def out_needs_dim(law: str, case: Case) -> str | None:
    return "only the overload with dim takes out=" if law == "out" and "dim" not in case.arguments else None


def input_dtype(case: Case) -> DType:
    """The dtype of `input`, unless `dtype=` names another."""
    dtype: DType = case.kwargs.get("dtype", case.tensors["input"].dtype)
    return dtype


def total_dtype(case: Case) -> DType:
    """Sums and products of integers are int64 by default."""
    dtype = input_dtype(case)
    return dtype if dtype.inexact or "dtype" in case.kwargs else int64


def real_dtype(case: Case) -> DType:
    return input_dtype(case).real


def mean(x: Array, where: Any = True) -> Any:
    return np.where(where, x, 0).sum(-1) / np.broadcast_to(where, x.shape).sum(-1, dtype=np.float64)


def variance(
    x: Array, where: Any = True, correction: float | None = None, unbiased: bool = True, root: bool = False
) -> Any:
    squares = np.where(where, np.abs(x - mean(x, where)[..., None]) ** 2, 0)
    count = np.broadcast_to(where, x.shape).sum(-1, dtype=np.float64)
    freedom = np.maximum(0, count - (unbiased if correction is None else correction))
    result = squares.sum(-1) / freedom
    # With no degree of freedom, one deviation that is zero, in either part, decides between NaN and infinity.
    flat = squares.sum(-1) <= 1e-28 * np.where(where, np.abs(x) ** 2, 0).sum(-1)
    open_ = (freedom == 0) & (flat | (x.dtype.kind == "c"))
    return np.ma.array(np.sqrt(result) if root else result, mask=open_)


def has_constant_row(x: Array, where: Any = True) -> bool:
    """Whether a row holds three or more equal values and no other, so that its deviations are nothing but rounding."""
    if not x.size:
        return False
    where = np.broadcast_to(where, x.shape)
    first = np.take_along_axis(x, where.argmax(-1, keepdims=True), -1)
    return bool((((x == first) | ~where).all(-1) & (where.sum(-1) > 2)).any())


def with_correction(generate: Generator) -> Generator:
    """Adds `correction`, or `unbiased`, which it replaced."""

    def generate_with_correction(draw: Draw) -> Case:
        case = generate(draw)
        if draw.flag(0.15):
            return case.options(unbiased=draw.choice([False, True]))
        return case.options(correction=draw.option(0, 1, 2, 0.5, 3))

    return generate_with_correction


def lower_median(x: Array, where: Array) -> Array:
    """The lower middle of the elements in `where`, which must include no NaN."""
    ordered = np.take_along_axis(x, np.lexsort((x, ~where)), -1)
    return np.take_along_axis(ordered, np.maximum(where.sum(-1, keepdims=True) - 1, 0) // 2, -1)[..., 0]


def log_sum_exp(x: Array) -> Any:
    peak = x.real.astype(np.float64).max(-1, initial=-math.inf)
    peak = np.where(np.isfinite(peak), peak, 0)
    return peak + np.log(np.exp(x - peak[..., None]).sum(-1))


def p_norm(x: Array, p: float = 2, where: Any = True) -> Any:
    size = np.where(where, np.abs(x), math.inf if p < 0 else 0)
    if p == 0:
        return (size != 0).sum(-1, dtype=np.float64)
    extreme = size.max(-1, initial=0) if p > 0 else size.min(-1, initial=math.inf)
    if math.isinf(p):
        return extreme
    scale = np.where(np.isfinite(extreme) & (extreme > 0), extreme, 1)
    return scale * ((size / scale[..., None]) ** p).sum(-1) ** (1 / p)


def norm_accuracy(p: float, count: Callable[[Case], int] = lambda case: 0) -> Accuracy:
    """`count` is the number of terms, where the shapes do not show it."""

    def terms(case: Case) -> int:
        # The root's exponent 1 / p is rounded, which costs as many ulps as the result's logarithm.
        sizes = (np.abs(spec.array.astype(np.complex128)) for spec in case.tensors.values())
        logarithm = max(np.abs(np.log(s[np.isfinite(s) & (s > 0)])).max(initial=0) for s in sizes)
        return count(case) + int(logarithm) * (math.frexp(abs(p))[0] != 0.5)

    if p in (0, 1) or math.isinf(p):
        return SUM.but(terms=count)
    return ACCUMULATING.but(degree=max(2, abs(p)), terms=terms)


def unreduced(case: Case, *, keeps_rank: bool = False, default: int | None = None) -> Batch | None:
    """The first dim of `input` that is not in `dim`."""
    spec, dim = case.tensors["input"], case.arguments.get("dim", default)
    reduced = axes(np.empty((0,) * spec.ndim), dim)
    for kept in range(spec.ndim):
        if kept not in reduced and spec.shape[kept] > 1:
            dropped = 0 if keeps_rank or case.arguments.get("keepdim") else sum(d < kept for d in reduced)
            return Batch({"input": kept}, kept - dropped)
    return None


def other_than_dim(case: Case) -> Batch | None:
    """For scans and other ops that work along `dim` and keep the rank."""
    return unreduced(case, keeps_rank=True, default=-1)


def reduction(name: str, function: Reference, inputs: Generator | None = None, **facts: Any) -> Op:
    usual: dict[str, Any] = {"reference": over_rows(function), "batch": unreduced}
    return op(name, inputs or reduced_input(), **usual | facts)
