"""Reductions that add, multiply or count along each row."""

import math
from functools import partial
from typing import Any

import numpy as np

from ..accuracy import ACCUMULATING, EXACT, NORMWISE, Accuracy
from ..case import OMIT, Case, args
from ..catalog import op
from ..draw import Draw
from ..dtype import DTYPES, INEXACT, WIDE_UNSIGNED, Array, DType, bool_, int64, uint8
from ..value import FINITE
from ._matrices import spectrum_traits
from ._reduction import (
    DTYPE,
    LOG_SUM,
    ORDERS,
    PRODUCT,
    SUM,
    WIDER_DTYPE,
    Dims,
    axes,
    converted,
    has_constant_row,
    input_dtype,
    log_sum_exp,
    mean,
    norm_accuracy,
    out_needs_dim,
    p_norm,
    real_dtype,
    reduced_input,
    reduction,
    rows,
    total_dtype,
    unreduced,
    variance,
    with_correction,
)


def _mean(x: Array, dim: Dims = None, keepdim: bool = False, dtype: DType | None = None) -> Any:
    cast = converted(x, dtype)
    # A half dtype= is summed in float32, so an element that the documented cast would overflow may count at its true value.
    overflows = rows(np.isfinite(x) & ~np.isfinite(cast), dim, keepdim).any(-1)
    return np.ma.array(mean(rows(cast, dim, keepdim)), mask=overflows)


TAKES_DTYPE: dict[str, Any] = {"options": DTYPE, "out_sets_dtype": True, "returns": total_dtype}

reduction("torch.sum", lambda x: x.sum(-1), accuracy=SUM, exempt_when=out_needs_dim, **TAKES_DTYPE)
reduction("torch.nansum", lambda x: np.nansum(x, -1), accuracy=SUM, **TAKES_DTYPE)
op("torch.mean", reduced_input(), reference=_mean, batch=unreduced, accuracy=SUM, **TAKES_DTYPE)
reduction("torch.nanmean", lambda x: mean(x, x == x), accuracy=SUM, **TAKES_DTYPE)
reduction(
    "torch.prod",
    lambda x: x.prod(-1),
    reduced_input(dims="one", default="whole", near_one=True),
    accuracy=PRODUCT,
    exempt_when=out_needs_dim,
    **TAKES_DTYPE,
)
reduction(
    "torch.logsumexp",
    log_sum_exp,
    reduced_input(default="required"),
    accuracy=LOG_SUM,
    aliases=["torch.special.logsumexp"],
    operands=["input"],
    int_to_float=True,
    result=lambda dtype: dtype,
)


def _out_needs_dim_with_unbiased(law: str, case: Case) -> str | None:
    return out_needs_dim(law, case) if "unbiased" in case.kwargs else None


def _with_mean(case: Case) -> tuple[DType, DType]:
    return real_dtype(case), input_dtype(case)


def _deviation_accuracy(case: Case) -> Accuracy:
    """The deviations of a constant row are the rounding error of its mean, which no moved input shows."""
    each = rows(case.tensors["input"].array, case.kwargs.get("dim"), keepdim=False)
    return ACCUMULATING.but(input_scale=has_constant_row(each))


SPREAD = with_correction(reduced_input())
REAL: dict[str, Any] = {
    "operands": ["input"],
    "result": lambda dtype: dtype.real,
    "exempt_when": _out_needs_dim_with_unbiased,
}
reduction("torch.var", variance, SPREAD, **REAL)
reduction("torch.std", partial(variance, root=True), SPREAD, accuracy=_deviation_accuracy, **REAL)
reduction("torch.var_mean", lambda x, **how: (variance(x, **how), mean(x)), SPREAD, returns=_with_mean)
reduction(
    "torch.std_mean",
    lambda x, **how: (variance(x, root=True, **how), mean(x)),
    SPREAD,
    returns=_with_mean,
    accuracy=_deviation_accuracy,
)


def _mostly(value: bool) -> Any:
    """Rows of one truth value with few exceptions, since a long row of anything else always has the same answer."""

    def generate(draw: Draw) -> Case:
        case = reduced_input()(draw)
        x = case.tensors["input"]
        if not draw.flag(0.4):
            return case
        exceptions = draw.permutation((x.numel,)).reshape(x.shape) < draw.integer(0, 2)
        values = np.where(exceptions == value, np.zeros_like(x.array), np.where(x.array, x.array, True))
        return case.with_tensors({"input": x.holding(values)})

    return generate


TRUTH: dict[str, Any] = {"accuracy": EXACT, "operands": ["input"], "result": lambda d: uint8 if d is uint8 else bool_}
reduction("torch.all", lambda x: x.all(-1), _mostly(True), **TRUTH)
reduction("torch.any", lambda x: x.any(-1), _mostly(False), **TRUTH)
reduction(
    "torch.count_nonzero",
    lambda x: (x != 0).sum(-1),
    # Only the kernel for given dims takes the wide unsigned types.
    lambda draw: reduced_input(keepdim=False, default="required" if draw.dtype in WIDE_UNSIGNED else "all")(draw),
    accuracy=EXACT,
    operands=["input"],
    result=lambda _: int64,
)


def _xor_of_bits(x: Array, mode: int = 0) -> Any:
    bits = (x if x.dtype.kind == "f" else x.astype(np.int64)).view(np.uint64)
    # The bits of a NaN need not survive the upcast.
    return np.ma.array(np.bitwise_xor.reduce(bits, -1), mask=np.isnan(x).any(-1))


reduction(
    "torch.hash_tensor",
    _xor_of_bits,
    reduced_input(nonempty=True, default="whole"),
    accuracy=EXACT,
    options={"mode": [0]},
    returns=lambda _: DTYPES["uint64"],
)


def _norm_inputs(draw: Draw) -> Case:
    if draw.dtype.real.bits > 16 and draw.flag(0.15):
        # The SVD refuses the half types and non-finite values.
        x = draw.tensor(draw.shape(2, 4, high=33), within=FINITE)
        dim = OMIT if x.ndim == 2 and draw.flag() else draw.dims(x.ndim, min_size=2)[:2]
        return args(input=x).options(p="nuc", dim=dim, keepdim=OMIT if dim is OMIT else draw.option(True, False))
    p: Any = draw.option("fro", *ORDERS)
    # An infinite or negative order has no identity.
    case = reduced_input(nonempty=p not in (OMIT, "fro") and not 0 <= p < math.inf)(draw)
    dim = case.kwargs.get("dim")
    if p in (OMIT, "fro") and isinstance(dim, tuple):
        case = case.options(dim=dim[:2])
    if dim is None:
        # Without dim, keepdim is documented as ignored.
        case = args(**case.args)
    return case.options(p=p, dtype=WIDER_DTYPE["dtype"](draw, case))


def _norm(x: Array, p: Any = "fro", dim: Dims = None, keepdim: bool = False, dtype: Any = None) -> Any:
    flat = rows(x, dim, keepdim)
    if p != "nuc":
        return p_norm(flat, 2 if p == "fro" else p)
    matrices = flat.reshape(*flat.shape[:-1], *(x.shape[d] for d in sorted(axes(x, dim))))
    return np.linalg.svd(matrices, compute_uv=False).sum(-1)


def _nuclear_traits(case: Case) -> dict[str, bool]:
    if case.kwargs.get("p") != "nuc":
        return {}
    x = case.tensors["input"]
    return spectrum_traits(args(A=x.holding(np.moveaxis(x.array, case.kwargs.get("dim", (0, 1)), (-2, -1)))))


def _rank_deficient(law: str, case: Case) -> str | None:
    at_kink = law == "second_order" and _nuclear_traits(case).get("singular")
    return "the nuclear norm has a kink where a singular value is zero" if at_kink else None


def _accuracy_of_p(case: Case) -> Accuracy:
    p = case.arguments.get("p", 2)
    return NORMWISE if p == "nuc" else norm_accuracy(2 if p == "fro" else p)


op(
    "torch.norm",
    _norm_inputs,
    reference=_norm,
    accuracy=_accuracy_of_p,
    batch=unreduced,
    out_sets_dtype=True,
    returns=real_dtype,
    traits=_nuclear_traits,
    exempt_when=_rank_deficient,
)


def _dist_inputs(draw: Draw) -> Case:
    p = draw.option(*ORDERS)
    shape = draw.shape(low=int(p is not OMIT and not 0 <= p < math.inf))
    x, other = draw.tensor(draw.broadcastable(shape)), draw.tensor(draw.broadcastable(shape), draw.partner_dtype())
    return args(input=x, other=other).options(p=p)


op(
    "torch.dist",
    _dist_inputs,
    reference=lambda x, other, p=2: p_norm(np.ravel(x - other), p),
    accuracy=lambda case: norm_accuracy(case.kwargs.get("p", 2), _broadcast_count),
    operands=["input", "other"],
    result=lambda dtype: dtype.real,
    dtypes=INEXACT,
)


def _broadcast_count(case: Case) -> int:
    return math.prod(np.broadcast_shapes(*(spec.shape for spec in case.tensors.values())))


def _sum_to_size_inputs(draw: Draw) -> Case:
    x = draw.tensor(draw.shape())
    return args(input=x, size=draw.broadcastable(x.shape, 0.9))


def _sum_to_size(x: Array, size: tuple[int, ...]) -> Any:
    padded = (1,) * (x.ndim - len(size)) + tuple(size)
    return x.sum(tuple(d for d, length in enumerate(padded) if length == 1)).reshape(size)


op("torch.Tensor.sum_to_size", _sum_to_size_inputs, reference=_sum_to_size, accuracy=SUM, aliasing=True)
