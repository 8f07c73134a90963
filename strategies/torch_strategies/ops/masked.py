"""torch.masked: reductions, scans and normalizations that ignore the elements where `mask` is false."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..accuracy import ACCUMULATING, ELEMENTWISE, EXACT, Accuracy
from ..case import OMIT, Case, args
from ..catalog import leave_out, op
from ..draw import Draw
from ..dtype import FLOATS, INEXACT, PROMOTABLE, Array, DType
from ..entry import Batch, Generator
from ._reduction import (
    DTYPE,
    LOG_SUM,
    ORDERS,
    PRODUCT,
    SUM,
    WIDER_DTYPE,
    Dims,
    Reference,
    axes,
    converted,
    has_constant_row,
    input_dtype,
    log_sum_exp,
    lower_median,
    mean,
    norm_accuracy,
    other_than_dim,
    p_norm,
    real_dtype,
    reduced_input,
    row_traits,
    rows,
    total_dtype,
    unreduced,
    variance,
    with_correction,
)


def _mask(draw: Draw, shape: tuple[int, ...]) -> Any:
    return OMIT if draw.flag(0.15) else draw.mask(draw.broadcastable(shape))


def _with_mask(samples: Callable[[Case], Batch | None]) -> Callable[[Case], Batch | None]:
    def batch(case: Case) -> Batch | None:
        found, x, mask = samples(case), case.tensors["input"], case.tensors.get("mask")
        if found is None or mask is None:
            return found
        dim = found.dims["input"] - x.ndim
        return found._replace(dims={**found.dims, "mask": dim}) if mask.ndim >= -dim and mask.shape[dim] > 1 else found

    return batch


def _masked(name: str, inputs: Generator, options: Any = None, **facts: Any) -> None:
    mask = {"mask": lambda draw, case: _mask(draw, case.tensors["input"].shape)}
    op(f"torch.masked.{name}", inputs, options=mask | (options or {}), cost=2, **{"returns": input_dtype} | facts)


def reduction(name: str, function: Reference, inputs: Generator, **facts: Any) -> None:
    """`function` takes rows and their masks. The documentation leaves a row with nothing in it undefined."""

    def reference(
        x: Array, dim: Dims = None, keepdim: bool = False, dtype: DType | None = None, mask: Any = True, **options: Any
    ) -> Any:
        kept = rows(np.broadcast_to(mask, x.shape), dim, keepdim)
        return np.ma.array(function(rows(converted(x, dtype), dim, keepdim), kept, **options), mask=~kept.any(-1))

    _masked(name, inputs, reference=reference, batch=_with_mask(unreduced), **facts)


def _extreme(pick: Reference) -> Reference:
    """Gives the index of the first extreme among the kept elements."""

    def position(x: Array, kept: Array) -> Any:
        first = kept.argmax(-1, keepdims=True)
        # An ignored element takes the value of the first kept one, and stands for it if it is picked.
        found = pick(np.where(kept, x, np.take_along_axis(x, first, -1)), -1, keepdims=True)
        return np.maximum(found, first)

    return position


def _value(pick: Reference) -> Reference:
    return lambda x, kept: np.take_along_axis(x, _extreme(pick)(x, kept), -1)[..., 0]


def _kept_identity(case: Case) -> dict[str, bool]:
    """Whether the mask keeps an element that equals what stands in for the ignored ones."""
    x, lowest = case.tensors["input"], case.op.endswith("max")
    limits = (-math.inf, math.inf) if x.dtype.inexact else (x.dtype.min, x.dtype.max)
    return {"kept_identity": bool(((x.array == limits[not lowest]) & case.tensors["mask"].array).any())}


def _median(x: Array, kept: Array) -> Any:
    spoilt = (kept & np.isnan(x)).any(-1)
    return np.where(spoilt, x.max(-1), lower_median(x, kept & (x == x)))


def _median_mask(draw: Draw, case: Case) -> Any:
    x = case.tensors["input"]
    mask = _mask(draw, x.shape)
    if mask is OMIT or x.dtype.inexact:
        return mask
    # Integers have no NaN for the median of nothing, so such a row is refused.
    kept = np.broadcast_to(mask.array, x.shape)
    return draw.literal(kept | ~kept.any(axes(kept, case.kwargs["dim"]), keepdims=True), mask.dtype)


def _norm_inputs(draw: Draw) -> Case:
    order = draw.option(*ORDERS)
    return reduced_input(nonempty=order is not OMIT and not 0 <= order < math.inf)(draw).options(ord=order)


def _from_rounded_mean(power: int, case: Case) -> Accuracy:
    """Deviations are taken from a mean in the input's dtype, so even a constant row is off by an ulp."""
    x = case.tensors["input"]
    largest = np.abs(x.array).max(initial=0, where=np.isfinite(x.array)).astype(np.float64)
    return ACCUMULATING.but(floor=float(largest**power) * x.dtype.eps ** (power - 1))


def _rows_and_masks(case: Case) -> list[Array]:
    x, mask = case.tensors["input"], case.tensors.get("mask")
    kept = np.broadcast_to(mask.array if mask else True, x.shape)
    return [rows(array, case.kwargs.get("dim"), keepdim=False) for array in (x.array, kept)]


def _constant_row(law: str, case: Case) -> str | None:
    constant = "grad" in case.setup and has_constant_row(*_rows_and_masks(case))
    return "a constant row has no derivative, and the rounding of its mean picks NaN or a number" if constant else None


def _accuracy_of_ord(case: Case) -> Accuracy:
    return norm_accuracy(case.arguments.get("ord", 2))


ANY, NONEMPTY, ONE_DIM = reduced_input(), reduced_input(nonempty=True), reduced_input(dims="one", nonempty=True)
reduction("sum", lambda x, kept: np.where(kept, x, 0).sum(-1), ANY, accuracy=SUM, returns=total_dtype, options=DTYPE)
reduction(
    "prod",
    lambda x, kept: np.where(kept, x, 1).prod(-1),
    reduced_input(near_one=True),
    dtypes=PROMOTABLE,
    accuracy=PRODUCT,
    returns=total_dtype,
    options=DTYPE,
)
reduction("mean", mean, ANY, accuracy=SUM, options=DTYPE)
# Like torch.var, these three are defined for floating-point and complex input.
SPREAD: dict[str, Any] = {"options": WIDER_DTYPE, "dtypes": INEXACT, "returns": None}
reduction("var", variance, with_correction(ANY), accuracy=partial(_from_rounded_mean, 2), **SPREAD)
reduction(
    "std",
    partial(variance, root=True),
    with_correction(ANY),
    accuracy=partial(_from_rounded_mean, 1),
    exempt_when=_constant_row,
    **SPREAD,
)
reduction(
    "logsumexp",
    lambda x, kept: log_sum_exp(np.where(kept, x, -math.inf)),
    ANY,
    dtypes=INEXACT,
    accuracy=LOG_SUM,
    options=WIDER_DTYPE,
)
reduction(
    "norm",
    lambda x, kept, ord=2: p_norm(x, ord, kept),
    _norm_inputs,
    returns=real_dtype,
    accuracy=_accuracy_of_ord,
    options=WIDER_DTYPE,
)
reduction("amax", _value(np.argmax), NONEMPTY, accuracy=EXACT, options=WIDER_DTYPE)
reduction("amin", _value(np.argmin), NONEMPTY, accuracy=EXACT, options=WIDER_DTYPE)
# The index is compared as an integer, whatever dtype it comes in.
INDEX: dict[str, Any] = {
    "accuracy": EXACT,
    "options": WIDER_DTYPE,
    "observe": "r.long()",
    "traits": _kept_identity,
    "returns": None,
}
reduction("argmax", lambda *data: _extreme(np.argmax)(*data)[..., 0], ONE_DIM, **INDEX)
reduction("argmin", lambda *data: _extreme(np.argmin)(*data)[..., 0], ONE_DIM, **INDEX)
reduction(
    "median",
    _median,
    reduced_input(dims="one", nonempty=True, default="required"),
    accuracy=EXACT,
    traits=row_traits,
    options=WIDER_DTYPE | {"mask": _median_mask},
)

ALONG_DIM = reduced_input(dims="one", default="required", keepdim=False)


def normalization(name: str, function: Reference, inputs: Generator = ALONG_DIM, **facts: Any) -> None:
    """`function` maps rows and their masks to rows. The documentation leaves the ignored places undefined."""

    def reference(x: Array, dim: int, dtype: DType | None = None, mask: Any = True, **options: Any) -> Any:
        kept = rows(np.broadcast_to(mask, x.shape), dim, keepdim=False)
        result = np.where(kept, function(rows(converted(x, dtype), dim, keepdim=False), kept, **options), 0)
        return np.moveaxis(result, -1, dim) if x.ndim else result.reshape(())

    def defined(case: Case) -> str:
        return "r.where({mask}, 0)" * ("mask" in case.tensors)

    _masked(name, inputs, reference=reference, observe=defined, batch=_with_mask(other_than_dim), **facts)


def _log_softmax(x: Array, kept: Array) -> Any:
    x = np.where(kept, x, -math.inf)
    shifted = x - x.max(-1, keepdims=True, initial=-math.inf)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def _normalize_inputs(draw: Draw) -> Case:
    order = draw.choice(ORDERS)
    case = reduced_input(dims="one", default="required", keepdim=False, nonempty=not 0 <= order < math.inf)(draw)
    return case.options(ord=order, eps=draw.option(0.5, 1e-3))


def _too_steep(law: str, case: Case) -> str | None:
    if law not in ("gradient", "second_order") or "eps" in case.kwargs:
        return None
    values, kept = _rows_and_masks(case)
    vanishes = (p_norm(values, case.kwargs["ord"], kept) == 0) & kept.any(-1)
    return (
        "at a norm of zero the slope 1 / eps holds for less than a finite difference's step" if vanishes.any() else None
    )


def _normalize(x: Array, kept: Array, ord: float, eps: float = 1e-12) -> Any:
    return x / np.maximum(p_norm(x, ord, kept), eps)[..., None]


SOFTMAX: dict[str, Any] = {"accuracy": ACCUMULATING.but(degree=0), "options": WIDER_DTYPE}
normalization("cumsum", lambda x, kept: np.where(kept, x, 0).cumsum(-1), accuracy=SUM, options=DTYPE)
normalization("cumprod", lambda x, kept: np.where(kept, x, 1).cumprod(-1), accuracy=PRODUCT, options=DTYPE)
normalization("softmax", lambda x, kept: np.exp(_log_softmax(x, kept)), **SOFTMAX)
normalization("softmin", lambda x, kept: np.exp(_log_softmax(-x, kept)), **SOFTMAX)
normalization("log_softmax", _log_softmax, accuracy=LOG_SUM, options=WIDER_DTYPE)
normalization(
    "normalize",
    _normalize,
    _normalize_inputs,
    accuracy=lambda case: _accuracy_of_ord(case).but(stepwise=True),
    exempt_when=_too_steep,
    options=WIDER_DTYPE,
)


def _logaddexp_inputs(draw: Draw) -> Case:
    shape = draw.shape()
    x, other = (draw.tensor(draw.broadcastable(shape)) for _ in range(2))
    return args(input=x, other=other).options(input_mask=_mask(draw, x.shape), other_mask=_mask(draw, other.shape))


def _logaddexp(x: Array, other: Array, input_mask: Any = True, other_mask: Any = True, dtype: Any = None) -> Any:
    total = np.logaddexp(np.where(input_mask, x, -math.inf), np.where(other_mask, other, -math.inf))
    return np.where(input_mask | other_mask, total, 0)


op(
    "torch.masked.logaddexp",
    _logaddexp_inputs,
    options=WIDER_DTYPE,
    reference=_logaddexp,
    observe=lambda case: "r.where({input_mask} | {other_mask}, 0)" * (len(case.tensors) == 4),
    accuracy=ELEMENTWISE,
    elementwise=True,
    dtypes=FLOATS,
)

leave_out(
    "MaskedTensor is a prototype tensor subclass, not an op",
    *(f"torch.masked.{name}" for name in ("MaskedTensor", "masked_tensor", "as_masked_tensor", "is_masked_tensor")),
)
