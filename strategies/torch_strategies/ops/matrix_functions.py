"""Determinants, powers, the exponential, and norms."""

import math
from typing import Any

import numpy as np

from ..accuracy import ACCUMULATING, COPY, NORMWISE, Accuracy
from ..case import OMIT, Case, args
from ..catalog import op
from ..draw import Draw
from ..dtype import ALL, COMPLEX, INEXACT, Array
from ..entry import Batch, leading
from ._matrices import (
    ANY_RANK,
    INVERTIBLE,
    LONGEST_SPECTRAL_SIDE,
    adjoint,
    at_a_kink,
    general,
    linalg,
    magnitude,
    matrix,
    matrix_shape,
    singular_values,
    spectrum_traits,
    uneven,
)
from ._reduction import SUM, WIDER_DTYPE, norm_accuracy, over_rows, p_norm, reduced_input, unreduced

# Singular values are near 1, so that is the scale of a determinant's error. A logarithm's error is absolute.
DETERMINANT = NORMWISE.but(floor=1)
MATRIX_ORDERS = ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)
VECTOR_ORDERS = (2, 1, math.inf, -math.inf, 0, 3, 0.5, 2.5, -1, -2, -0.5)
SPECTRAL_ORDERS = ("nuc", 2, -2)


def _logarithm_inputs(draw: Draw) -> Case:
    # Only a matrix that is singular without rounding has the documented logarithm of -inf, and it has no derivative.
    a = general(draw, matrix_shape(draw, square=True), (*INVERTIBLE, "zero column")) * magnitude(draw)
    if draw.dtype.kind != COMPLEX and not draw.flag(0.2):
        a[..., :1, :] *= np.where(np.linalg.slogdet(a)[0] < 0, -1, 1)[..., None, None]
    return args(A=matrix(draw, uneven(draw, a), constant=not a.any(-2).all()))


def _logdet(a: Array) -> Any:
    sign, logarithm = np.linalg.slogdet(a)
    return np.log(sign) + logarithm


linalg(
    "torch.linalg.det",
    lambda draw: args(A=matrix(draw, general(draw, matrix_shape(draw, square=True), ANY_RANK))),
    np.linalg.det,
    aliases=["torch.det", "torch.Tensor.det"],
    traits=spectrum_traits,
    accuracy=DETERMINANT,
)
linalg(
    "torch.linalg.slogdet",
    _logarithm_inputs,
    np.linalg.slogdet,
    aliases=["torch.slogdet", "torch.Tensor.slogdet"],
    accuracy=DETERMINANT,
)
linalg("torch.logdet", _logarithm_inputs, _logdet, accuracy=DETERMINANT)


def _power_inputs(draw: Draw) -> Case:
    shape = matrix_shape(draw, square=True, high=LONGEST_SPECTRAL_SIDE)
    if draw.dtype.inexact and draw.dtype.real.bits > 16 and draw.flag(0.4):
        return args(A=matrix(draw, general(draw, shape)), n=draw.choice([-1, -2, -3, -4, -5]))
    return args(A=draw.tensor(shape, calm=True), n=draw.choice([2, 3, 1, 0, 4, 5, 7, 8]))


def _exponential(a: Array) -> Array:
    """Taylor's series, scaled and squared in extended precision. SciPy's expm can be off by over 100 ulps."""
    halvings = max(math.frexp(np.abs(a).sum(-2).max(initial=0))[1] + 1, 0)
    scaled = a.astype(np.result_type(a, np.longdouble)) / 2**halvings
    total = unit = np.eye(a.shape[-1])
    for order in range(16, 0, -1):
        total = unit + scaled @ total / order
    return np.linalg.matrix_power(total, 2**halvings).astype(a.dtype)


def _exponent_inputs(draw: Draw) -> Case:
    """The algorithm is chosen for each matrix by its norm, so norms span many decades, also within a batch."""
    shape = matrix_shape(draw, square=True, high=LONGEST_SPECTRAL_SIDE)
    a = general(draw, shape, ANY_RANK)
    if draw.flag(0.3):
        # Generators of rotations can be large enough to need many squarings, and still have results of order one.
        sizes = 40 ** np.tanh(2 * draw.normal((*shape[:-2], 1, 1)).real)
        return args(A=matrix(draw, (a - adjoint(a)) / 2 * sizes))
    a = np.triu(a, 1) if draw.flag(0.1) else a
    spread = np.exp(draw.normal((*shape[:-2], 1, 1)).real.clip(None, 0) * draw.choice([0, 0, 3]))
    return args(A=matrix(draw, a * spread * draw.choice([1, 0.3, 0.1, 0.03, 1e-2, 1e-4, 1e-8, 0, 2, 4])))


linalg(
    "torch.linalg.matrix_power",
    _power_inputs,
    np.linalg.matrix_power,
    aliases=["torch.matrix_power", "torch.Tensor.matrix_power"],
    accuracy=lambda case: NORMWISE.but(stepwise=True, degree=max(abs(case.args["n"]), 2)),
    dtypes=ALL,
)
linalg(
    "torch.linalg.matrix_exp",
    _exponent_inputs,
    _exponential,
    aliases=["torch.matrix_exp", "torch.Tensor.matrix_exp"],
    traits=lambda case: {"norm": _matrix_norm(case.tensors["A"].array, 1)},
    cost=3,
)


def _vector_norm(x: Array, ord: float = 2) -> Any:
    return p_norm(x, ord)


def _matrix_norm(a: Array, ord: Any = "fro", dim: Any = (-2, -1), keepdim: bool = False, dtype: Any = None) -> Any:
    moved = np.moveaxis(a, dim, (-2, -1))
    if ord == "fro":
        norm = np.sqrt((np.abs(moved) ** 2).sum((-2, -1)))
    else:
        parts = singular_values(moved) if ord in SPECTRAL_ORDERS else np.abs(moved).sum(-2 if abs(ord) == 1 else -1)
        norm = _vector_norm(parts, 1 if ord == "nuc" else math.copysign(math.inf, ord))
    return np.expand_dims(norm, tuple(dim)) if keepdim else norm


def _norm(x: Array, ord: Any = None, dim: Any = None, **options: Any) -> Any:
    if _is_matrix_norm(x.ndim, ord, dim):
        return _matrix_norm(x, "fro" if ord is None else ord, dim or (0, 1), **options)
    return over_rows(_vector_norm)(x, ord=2 if ord is None else ord, dim=dim, **options)


def _is_matrix_norm(rank: int, ord: Any, dim: Any) -> bool:
    return isinstance(dim, tuple) or (dim is None and ord is not None and rank == 2)


def _vector_norm_inputs(draw: Draw, dims: str = "many", default: str = "all") -> Case:
    order = draw.option(*VECTOR_ORDERS)
    # These orders have no value for an empty vector, as the error says.
    nonempty = order is not OMIT and (order < 0 or order == math.inf)
    case = reduced_input(dims=dims, nonempty=nonempty, default=default)(draw)
    return case.options(ord=order, keepdim=draw.option(True, False))


def _matrix_norm_inputs(draw: Draw, always_dim: bool = False) -> Case:
    # The half types have no singular values.
    half = draw.dtype.real.bits == 16
    order = draw.option(*(order for order in MATRIX_ORDERS if not (half and order in SPECTRAL_ORDERS)))
    # The smallest of no values is undefined.
    low = int(not isinstance(order, str) and order is not OMIT and order < 0)
    shape = matrix_shape(draw, low=low, high=LONGEST_SPECTRAL_SIDE)
    dim = draw.dims(len(shape), min_size=2)[:2] if always_dim or draw.flag() else OMIT
    places = (-2, -1) if dim is OMIT else dim
    if order in SPECTRAL_ORDERS:
        a = draw.literal(np.moveaxis(general(draw, shape, ANY_RANK) * magnitude(draw), (-2, -1), places))
    else:
        a = draw.tensor(np.moveaxis(np.broadcast_to(0, shape), (-2, -1), places).shape)
    return args(input=a).options(ord=order, dim=dim, keepdim=draw.option(True, False))


def _norm_inputs(draw: Draw) -> Case:
    case = _matrix_norm_inputs(draw, True) if draw.flag() else _vector_norm_inputs(draw, "one", "required")
    dim, rank = case.kwargs["dim"], case.tensors["input"].ndim
    implied = "ord" not in case.kwargs or (rank == 1 or (rank == 2 and isinstance(dim, tuple) and dim[0] % 2 == 0))
    return args(**case.args).options(**case.kwargs | {"dim": OMIT}) if implied and draw.flag() else case


def _takes_matrices(case: Case) -> bool:
    if case.op == "torch.linalg.norm":
        return _is_matrix_norm(case.tensors["input"].ndim, case.kwargs.get("ord"), case.kwargs.get("dim"))
    return case.op == "torch.linalg.matrix_norm"


def _norm_accuracy(case: Case) -> Accuracy:
    order, of_matrix = case.kwargs.get("ord"), _takes_matrices(case)
    if of_matrix and order in SPECTRAL_ORDERS:
        return NORMWISE.but(input_scale=True)
    if order is None or order == "fro":
        return ACCUMULATING
    return SUM if of_matrix else norm_accuracy(order)


def _matrices_apart(case: Case) -> Batch | None:
    return unreduced(case if "dim" in case.kwargs else case.options(dim=(-2, -1)))


def _as_matrices(case: Case) -> Case:
    spec = case.tensors["input"]
    return args(A=spec.holding(np.moveaxis(spec.array, case.kwargs.get("dim", (-2, -1)), (-2, -1))))


def _at_a_kink(law: str, case: Case) -> str | None:
    order = case.kwargs.get("ord")
    if law != "second_order" or order not in SPECTRAL_ORDERS or not _takes_matrices(case):
        return None
    # The sum of all singular values is smooth where two meet, but not where one is zero.
    smooth = order == "nuc" and not spectrum_traits(_as_matrices(case))["singular"]
    return None if smooth else at_a_kink(law, _as_matrices(case))


_NORM: dict[str, Any] = {
    "accuracy": _norm_accuracy,
    "dtypes": INEXACT,
    "options": WIDER_DTYPE,
    "exempt_when": _at_a_kink,
    "traits": lambda case: spectrum_traits(_as_matrices(case)) if _takes_matrices(case) else {},
}
op("torch.linalg.vector_norm", _vector_norm_inputs, reference=over_rows(_vector_norm), batch=unreduced, **_NORM)
op(
    "torch.linalg.matrix_norm",
    _matrix_norm_inputs,
    reference=_matrix_norm,
    batch=_matrices_apart,
    finite_only=True,
    cost=2,
    **_NORM,
)
op("torch.linalg.norm", _norm_inputs, reference=_norm, batch=unreduced, finite_only=True, cost=2, **_NORM)


def _condition_inputs(draw: Draw) -> Case:
    order = draw.option(*MATRIX_ORDERS)
    shape = matrix_shape(draw, square=order not in (OMIT, 2, -2), low=1, high=LONGEST_SPECTRAL_SIDE)
    return args(A=matrix(draw, uneven(draw, general(draw, shape) * magnitude(draw)))).options(p=order)


linalg(
    "torch.linalg.cond",
    _condition_inputs,
    lambda a, p=None: np.linalg.cond(a, p) if a.size else np.zeros(a.shape[:-2]),
    exempt_when=at_a_kink,
)


def _diagonal_inputs(draw: Draw) -> Case:
    shape = draw.shape(2, 4)
    dims = dict(zip(("dim1", "dim2"), draw.dims(len(shape), min_size=2), strict=False)) if draw.flag() else {}
    return args(A=draw.tensor(shape)).options(offset=draw.option(1, -1, 0, 2, -3, 7), **dims)


def _vander(x: Array, N: int | None = None) -> Array:
    columns = x.shape[-1] if N is None else N
    powers = np.cumprod(np.repeat(x[..., None], max(columns - 1, 0), -1), -1, x.dtype if x.dtype.kind in "fc" else int)
    return np.concatenate([np.ones((*x.shape, 1), powers.dtype), powers], -1)


def _vander_inputs(draw: Draw) -> Case:
    x = draw.tensor(draw.shape(1, 3))
    # The error says that N must be greater than 1.
    return args(x=x).options(N=OMIT if 1 < x.shape[-1] < 10 and draw.flag() else draw.integer(2, 9))


op(
    "torch.linalg.diagonal",
    _diagonal_inputs,
    reference=lambda a, offset=0, dim1=-2, dim2=-1: a.diagonal(offset, dim1, dim2),
    accuracy=COPY,
    aliasing=True,
)
op(
    "torch.linalg.vander",
    _vander_inputs,
    reference=_vander,
    accuracy=lambda case: ACCUMULATING.but(stepwise=True, degree=case.kwargs.get("N", case.tensors["x"].shape[-1])),
    batch=leading("x", min_rank=2),
)
