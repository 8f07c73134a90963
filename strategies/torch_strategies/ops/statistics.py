"""Covariances, distances and comparisons of whole tensors."""

import math
from typing import Any

import numpy as np

from ..accuracy import ACCUMULATING, EXACT, Accuracy
from ..case import OMIT, Case, args
from ..catalog import op
from ..draw import Draw
from ..dtype import FLOATS, INTEGERS, PROMOTABLE, Array, DType, float32
from ..entry import Batch
from ..value import Range
from ._reduction import ORDERS, has_constant_row, mean, norm_accuracy, p_norm, rows, variance


def _observations(draw: Draw) -> Case:
    count = draw.size()
    return args(input=draw.tensor(draw.choice([(draw.size(high=17), count)] * 6 + [(count,), (count,), ()])))


def _cov_inputs(draw: Draw) -> Case:
    case = _observations(draw)
    shape = case.tensors["input"].shape[-1:]
    case = case.options(correction=draw.option(0, 1, 2))
    # Weights must not sum to zero.
    if shape == (0,):
        return case
    aweights = draw.tensor(shape, draw.dtype.real, within=Range(0.01, 100)) if draw.dtype.inexact else OMIT
    fweights = draw.indices(shape, 1, 4, draw.choice(INTEGERS))
    return case.options(fweights=draw.maybe(fweights, 0.4), aweights=draw.maybe(aweights, 0.4))


def _cov(x: Array, correction: int = 1, fweights: Any = 1, aweights: Any = 1, *, precision: DType) -> Any:
    x = np.atleast_2d(x)
    weights = np.ones(x.shape[1]) * fweights * aweights
    total = weights.sum()
    centred = x - (x * weights).sum(1, keepdims=True) / total
    freedom = total - correction * (weights * aweights).sum() / total
    result = (centred * weights) @ centred.conj().T / np.maximum(freedom, 0)
    # With no degree of freedom left, the last bit of a deviation decides between NaN and infinity.
    return np.ma.array(result, mask=not freedom > 8 * precision.eps * total).squeeze()


def _corrcoef(x: Array, *, precision: DType) -> Any:
    covariance = np.atleast_2d(np.ma.getdata(_cov(x, precision=precision)))
    deviation = np.sqrt(covariance.diagonal().real)
    # A variable that is constant to within rounding has no correlation.
    constant = deviation <= 4 * precision.eps * np.abs(np.atleast_2d(x)).max(1, initial=0)
    # The result is documented as a quotient of covariances, and these can underflow.
    constant |= deviation**2 < precision.tiny
    return np.ma.array(covariance / np.outer(deviation, deviation), mask=constant[:, None] | constant).squeeze()


def _corrcoef_accuracy(case: Case) -> Accuracy:
    """The rounding of a mean enters squared, against the deviation."""
    spec = case.tensors["input"]
    x = np.atleast_2d(spec.array).astype(np.complex128)
    offsets = np.nan_to_num(np.abs(mean(x)) ** 2 / np.ma.getdata(variance(x, correction=0)), posinf=0)
    return COMPOSED.but(floor=float(offsets.max(initial=0)) * (spec.dtype.eps or float32.eps))


def _constant_variable(law: str, case: Case) -> str | None:
    x = np.atleast_2d(case.tensors["input"].array)
    rounds_differently = "grad" in case.setup or law in ("layout", "vmap", "device", "compile", "batch")
    constant = rounds_differently and has_constant_row(x)
    return (
        "a constant variable has no correlation, and the rounding of its mean picks NaN or a number"
        if constant
        else None
    )


COMPOSED = ACCUMULATING.but(stepwise=True)
MOMENTS: dict[str, Any] = {
    "operands": ["input"],
    "int_to_float": True,
    "result": lambda dtype: dtype,
    "cost": 2,
}
op("torch.cov", _cov_inputs, reference=_cov, dtypes=PROMOTABLE, accuracy=COMPOSED, **MOMENTS)
op(
    "torch.corrcoef",
    _observations,
    reference=_corrcoef,
    accuracy=_corrcoef_accuracy,
    exempt_when=_constant_variable,
    **MOMENTS,
)


def _nearly_equal(draw: Draw, *, broadcast: bool) -> Case:
    """A tensor and a copy in which one element may be changed, since unrelated tensors always differ."""
    x = draw.tensor(draw.shape())
    values = x.array.copy()
    if x.numel and draw.flag(0.6):
        place = draw.integer(0, x.numel - 1)
        changes = [1.5, 1 + 3e-6, 1 + 3e-5, 1.05, -1, 0, math.nan] if x.dtype.inexact else [2, 0, -1]
        values.flat[place] = x.dtype.round(values.flat[place].item() * np.float64(draw.choice(changes)))
    if draw.flag(0.15):
        values = values[None] if not broadcast or draw.flag() else values[..., :1] if x.ndim else values
    other = draw.tensor(values.shape, x.dtype if broadcast else draw.partner_dtype()).holding(values)
    first, second = (x, other)[:: draw.choice([1, -1])]
    return args(input=first, other=second)


def _allclose(
    x: Array, other: Array, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False, *, precision: DType
) -> Any:
    # The tolerance is computed in floating point, so the answer is open where its rounding matters.
    slack = 4 * (precision.eps or 2.0**-23)
    floor = precision.tiny * precision.eps
    strict, lax = (
        np.allclose(x, other, rtol * (1 + way * slack), max(atol * (1 + way * slack) + way * floor, 0), equal_nan)
        for way in (-1, 1)
    )
    return np.ma.array(strict, mask=strict != lax)


COMPARES: dict[str, Any] = {"accuracy": EXACT, "operands": ["input", "other"]}
op(
    "torch.allclose",
    lambda draw: _nearly_equal(draw, broadcast=True),
    options={"rtol": [0.1, 0.0, 0.4], "atol": [0.1, 0.0, 1.5], "equal_nan": [True, False]},
    reference=_allclose,
    **COMPARES,
)
op("torch.equal", lambda draw: _nearly_equal(draw, broadcast=False), reference=np.array_equal, **COMPARES)


def _renorm_inputs(draw: Draw) -> Case:
    p = draw.choice([p for p in ORDERS if p > 0])
    x = draw.tensor(draw.shape(2, low=int(math.isinf(p))))
    return args(input=x, p=p, dim=draw.dim(x.ndim), maxnorm=draw.choice([1.0, 2.5, 0.1, 0, 30]))


def _renorm_factors(x: Array, p: float, dim: int, maxnorm: float) -> Any:
    norm = p_norm(rows(x, [d for d in range(x.ndim) if d != dim % x.ndim], keepdim=True), p)
    # The documentation asks for a norm below maxnorm, and this is the margin that torch leaves.
    return np.where(norm > maxnorm, maxnorm / (norm + 1e-7), 1)


def _renorm_traits(case: Case) -> dict[str, Array]:
    x, *rest = case.args.values()
    return {"factor": _renorm_factors(x.array.astype(x.dtype.widest.holder), *rest)}


op(
    "torch.renorm",
    _renorm_inputs,
    reference=lambda x, *rest: x * _renorm_factors(x, *rest),
    traits=_renorm_traits,
    accuracy=lambda case: norm_accuracy(case.args["p"], lambda case: case.tensors["input"].numel),
    batch=lambda case: Batch({"input": case.args["dim"]}, case.args["dim"]),
)

BY_PRODUCT, DIRECT = "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"


def _cdist_inputs(draw: Draw) -> Case:
    width, first, second, batch = draw.size(), draw.size(), draw.size(), draw.shape(0, 2) if draw.flag() else ()
    x1, x2 = (draw.tensor((*draw.broadcastable(batch), count, width)) for count in (first, second))
    mode = draw.option(BY_PRODUCT, DIRECT, f"{BY_PRODUCT}_if_necessary")
    return args(x1=x1, x2=x2).options(p=draw.option(2, *(p for p in ORDERS if p >= 0)), compute_mode=mode)


def _by_product(p: float, mode: str, *counts: int) -> bool:
    return p == 2 and mode != DIRECT and (mode == BY_PRODUCT or max(counts) > 25)


def _expands_squares(case: Case) -> bool:
    """Whether the documentation has the square computed as |a|² - 2ab + |b|², which is accurate to the terms' size."""
    counts = (count for spec in case.tensors.values() for count in spec.shape[-2:-1])
    return _by_product(case.kwargs.get("p", 2), case.kwargs.get("compute_mode", ""), *counts)


def _cdist(x1: Array, x2: Array, p: float = 2, compute_mode: str = "") -> Any:
    difference = x1[..., None, :] - x2[..., None, :, :]
    distance = p_norm(difference, p)
    if p == 0:
        # Nothing says whether a NaN counts as a difference or spreads.
        return np.ma.array(distance, mask=np.isnan(difference).any(-1))
    return distance**2 if _by_product(p, compute_mode, x1.shape[-2], x2.shape[-2]) else distance


def _cdist_accuracy(case: Case) -> Accuracy:
    if not _expands_squares(case):
        return norm_accuracy(case.kwargs.get("p", 2))
    squares = (np.square(spec.array, dtype=np.float64).sum(-1) for spec in case.tensors.values())
    return ACCUMULATING.but(floor=max(float(s.max(initial=0, where=np.isfinite(s))) for s in squares))


def _smooth_only_when_squared(law: str, case: Case) -> str | None:
    if law != "second_order" or not _expands_squares(case):
        return None
    distances = _cdist(case.args["x1"].array, case.args["x2"].array)
    return None if distances.all() else "a distance has no derivative where two points meet"


def _cdist_batch(case: Case) -> Batch | None:
    x1, x2 = case.tensors.values()
    return Batch({"x1": 0, "x2": 0}) if x1.ndim == x2.ndim > 2 and x1.shape[0] == x2.shape[0] else None


op(
    "torch.cdist",
    _cdist_inputs,
    reference=_cdist,
    accuracy=_cdist_accuracy,
    observe=lambda case: "r.square()" * _expands_squares(case),
    batch=_cdist_batch,
    exempt_when=_smooth_only_when_squared,
    dtypes=FLOATS,
    cost=2,
)
