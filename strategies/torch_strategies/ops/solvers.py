"""Inverses, linear systems and least squares."""

import math
from typing import Any

import numpy as np

from ..accuracy import EXACT
from ..case import OMIT, Case, TensorSpec, args
from ..catalog import leave_out
from ..draw import Draw
from ..dtype import Array, DType, float32, float64
from ..entry import Batch
from ..layout import Shape
from ._matrices import (
    ANY_RANK,
    INVERTIBLE,
    LONGEST_SPECTRAL_SIDE,
    adjoint,
    general,
    hermitian,
    is_deficient,
    linalg,
    magnitude,
    matrix,
    matrix_shape,
    no_errors,
    one_matrix,
    right_hand_side,
    singular_values,
    solved,
    stacked,
    system,
    uneven,
    with_dominant_diagonal,
)

CHECK_ERRORS = {"check_errors": [True, False]}


def _is_vector(a: Array | TensorSpec, b: Array | TensorSpec) -> bool:
    return b.ndim == 1 or b.shape == a.shape[:-1]


def _system(draw: Draw) -> Case:
    left = draw.option(False, True)
    shape, b = system(draw, left)
    a = matrix(draw, general(draw, shape) * magnitude(draw))
    if left and draw.flag(0.25):
        return args(A=a, B=draw.tensor(draw.choice([shape[:-1], shape[-1:]]), calm=True)).options(left=left)
    # A matrix with the shape of a batch of vectors is taken for one, and vectors go only with left=True.
    return args(A=a, B=b).options(left=OMIT if _is_vector(a, b) else left)


def _ranks(case: Case) -> dict[str, bool]:
    return {"ranks_differ": case.tensors["A"].ndim != case.tensors["B"].ndim}


def _solve(a: Array, b: Array, left: bool = True, check_errors: bool = False) -> Array:
    return solved(a, b[..., None], left)[..., 0] if _is_vector(a, b) else solved(a, b, left)


linalg("torch.linalg.inv", one_matrix(square=True), np.linalg.inv, aliases=["torch.inverse", "torch.Tensor.inverse"])
linalg(
    "torch.linalg.inv_ex",
    one_matrix(square=True),
    lambda a, check_errors=False: (np.linalg.inv(a), no_errors(a)),
    options=CHECK_ERRORS,
)
linalg("torch.linalg.solve", _system, _solve, traits=_ranks)
linalg(
    "torch.linalg.solve_ex",
    _system,
    lambda a, b, **options: (_solve(a, b, **options), no_errors(a)),
    traits=_ranks,
    options=CHECK_ERRORS,
)


def _triangle(a: Array, upper: bool, unitriangular: bool = False) -> Array:
    part = np.triu(a) if upper else np.tril(a)
    return np.where(np.eye(a.shape[-1], dtype=bool), 1, part) if unitriangular else part


def _triangular_system(draw: Draw, left: bool = True) -> tuple[TensorSpec, TensorSpec]:
    """The other triangle holds values too, which must not be read."""
    shape, b = system(draw, left)
    return matrix(draw, with_dominant_diagonal(draw, shape)), b


def _solve_triangular(draw: Draw) -> Case:
    left = draw.option(False, True)
    a, b = _triangular_system(draw, left)
    return args(A=a, B=b).options(upper=draw.flag(), left=left, unitriangular=draw.option(True, False))


def _triangular_solve(draw: Draw) -> Case:
    a, b = _triangular_system(draw)
    return args(b=b, A=a).options(
        **{name: draw.option(True, False) for name in ("upper", "transpose", "unitriangular")}
    )


def _triangular_solve_reference(
    b: Array, a: Array, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> tuple[Array, Array]:
    part = _triangle(a, upper, unitriangular)
    x = solved(part.swapaxes(-1, -2) if transpose else part, b)
    return x, np.broadcast_to(a, (*x.shape[:-2], *a.shape[-2:]))


linalg(
    "torch.linalg.solve_triangular",
    _solve_triangular,
    lambda a, b, upper, left=True, unitriangular=False: solved(_triangle(a, upper, unitriangular), b, left),
)
linalg("torch.triangular_solve", _triangular_solve, _triangular_solve_reference)


def _cholesky_factor(draw: Draw, shape: Shape) -> Case:
    lower, upper = np.linalg.cholesky(hermitian(draw, shape, definite=True)) * magnitude(draw), draw.flag()
    factor = matrix(
        draw, adjoint(lower) if upper else lower, structure=("upper" if upper else "lower") + " real diagonal"
    )
    return args(L=factor).options(upper=upper or draw.maybe(False))


def _cholesky_system(draw: Draw) -> Case:
    shape, b = system(draw)
    factor = _cholesky_factor(draw, shape)
    return args(B=b, **factor.args).options(**factor.kwargs)


def _cholesky_inverse(factor: Array, upper: bool = False) -> Array:
    inverse = np.linalg.inv(adjoint(factor) if upper else factor)
    return np.asarray(adjoint(inverse) @ inverse)


linalg("torch.cholesky_inverse", lambda d: _cholesky_factor(d, matrix_shape(d, square=True)), _cholesky_inverse)
linalg(
    "torch.cholesky_solve",
    _cholesky_system,
    lambda b, factor, upper=False: _cholesky_inverse(factor, upper) @ b,
    traits=lambda case: {"like_vectors": _is_vector(case.tensors["L"], case.tensors["B"])},
)


def _square_tensor(draw: Draw) -> tuple[Array, int]:
    """An invertible matrix with its rows and columns split into dims, and the number of dims of the rows."""
    rows = draw.shape(1, 3, low=1, high=4)
    size = math.prod(rows)
    columns = draw.choice([rows[::-1], (size,), (*rows, 1), rows])
    return general(draw, (size, size)).reshape(rows + columns) * magnitude(draw), len(rows)


def _tensorinv(draw: Draw) -> Case:
    a, split = _square_tensor(draw)
    return args(A=draw.literal(a)).options(ind=draw.maybe(2) if split == 2 else split)


def _tensorsolve(draw: Draw) -> Case:
    a, split = _square_tensor(draw)
    b, dims = draw.tensor(a.shape[:split], calm=True), draw.maybe(tuple(draw.subset(range(a.ndim), min_size=1)))
    if dims is not OMIT:
        a = np.moveaxis(a, range(-len(dims), 0), dims)
    return args(A=draw.literal(a), B=b).options(dims=dims)


linalg("torch.linalg.tensorinv", _tensorinv, np.linalg.tensorinv, batch=None)
linalg("torch.linalg.tensorsolve", _tensorsolve, lambda a, b, dims=None: np.linalg.tensorsolve(a, b, dims), batch=None)


def _cutoff(a: Array, values: Array, precision: DType, atol: Any = None, rtol: Any = None, **others: Any) -> Array:
    """The singular value at or below which the others count as zero."""
    atol, rtol = (np.asarray(0.0 if atol is None else atol), others.get("rcond", rtol))
    rtol = np.where(atol > 0, 0, precision.eps * max(a.shape[-2:])) if rtol is None else np.asarray(rtol)
    return np.asarray(np.maximum(atol[..., None], rtol[..., None] * values[..., :1]))


def _values_and_cutoff(case: Case) -> tuple[Array, Array, Array]:
    """The singular values of `A`, their cutoff, and their rounding error."""
    spec = case.tensors["A"]
    a = spec.array.astype(spec.dtype.widest.holder)
    options = {name: getattr(value, "array", value) for name, value in case.kwargs.items()}
    values = singular_values(a)
    return values, _cutoff(a, values, spec.dtype, **options), 4 * spec.dtype.eps * values[..., :1]


def _rank_is_unclear(law: str, case: Case) -> str | None:
    if case.setup.get("short"):
        return None
    values, cutoff, error = _values_and_cutoff(case)
    near = np.abs(values - cutoff) < 1e-3 * cutoff + error
    return "rounding decides whether a singular value is above the cutoff" if near.any() else None


def _rank_traits(case: Case) -> dict[str, Any]:
    """What the cutoff drops, and whether a column is zero or the leading ones are dependent."""
    values, cutoff, error = _values_and_cutoff(case)
    cut, spec = values <= cutoff, case.tensors["A"]
    leading = singular_values(spec.array[..., : spec.shape[-2]])
    return {
        "dropped": "nonzero" if (cut & (values > error)).any() else "zeros" if cut.any() else "nothing",
        "dependent": (leading <= 4 * np.maximum(cutoff, 4 * error)).any() or not spec.array.any(-2).all(),
    }


def _tolerance(draw: Draw, batch: Shape, scale: float = 1.0) -> Any:
    value = scale * draw.choice([1e-4, 0.05, 0.6, 1e-4])
    if not draw.flag(0.3):
        return value
    shape = draw.broadcastable(batch)
    values = value * (1 + np.abs(draw.normal(shape).real) / 4)
    return draw.literal(values, draw.choice([draw.dtype.real, float32, float64]), constant=True)


def _truncated(draw: Draw) -> Case:
    symmetric, scale = draw.flag(0.3), magnitude(draw)
    shape = matrix_shape(draw, square=symmetric, high=LONGEST_SPECTRAL_SIDE)
    a = uneven(draw, (hermitian if symmetric else general)(draw, shape, ANY_RANK) * scale)
    atol, rtol = (draw.maybe(_tolerance(draw, shape[:-2], size), 0.35) for size in (scale, 1.0))
    # The default cutoff is so low that any step changes the rank, so there is no derivative.
    jumps = atol is OMIT and rtol is OMIT and is_deficient(a)
    spec = matrix(draw, a, structure="hermitian" * symmetric, constant=jumps, scalable=atol is OMIT)
    return args(A=spec).options(atol=atol, rtol=rtol, hermitian=symmetric or draw.maybe(False, 0.2))


def _with_rcond(draw: Draw) -> Case:
    a = uneven(draw, general(draw, matrix_shape(draw, high=LONGEST_SPECTRAL_SIDE), ANY_RANK) * magnitude(draw))
    # The default of 1e-15 is below the rounding error of a singular value that should be zero.
    rcond = draw.choice([1e-4, 0.05, 0.6]) if is_deficient(a) or draw.flag() else OMIT
    return args(A=matrix(draw, a)).options(rcond=rcond)


def _pinv(a: Array, *, precision: DType, **options: Any) -> Array:
    u, values, vh = np.linalg.svd(a, full_matrices=False)
    inverted = np.where(values > _cutoff(a, values, precision, **options), 1 / values, 0)
    return np.asarray(adjoint(vh) * inverted[..., None, :] @ adjoint(u))


def _rank(a: Array, *, precision: DType, **options: Any) -> Any:
    values = singular_values(a)
    return (values > _cutoff(a, values, precision, **options)).sum(-1)


_CUTS: dict[str, Any] = {"exempt_when": _rank_is_unclear, "traits": _rank_traits}


def _alone(case: Case) -> Batch | None:
    return stacked()(case) if len(case.tensors) == 1 else None


linalg("torch.linalg.pinv", _truncated, _pinv, **_CUTS, batch=_alone, cost=3)
linalg("torch.pinverse", _with_rcond, _pinv, **_CUTS, cost=3)
linalg("torch.linalg.matrix_rank", _truncated, _rank, **_CUTS, batch=_alone, accuracy=EXACT)


def _least_squares(draw: Draw) -> Case:
    driver = draw.option("gelsd", "gelsy", "gelss", "gels")
    # "gels" assumes full rank, and is the default on CUDA.
    shape = matrix_shape(draw, high=LONGEST_SPECTRAL_SIDE)
    a = general(draw, shape, INVERTIBLE if driver in ("gels", OMIT) else ANY_RANK) * magnitude(draw)
    b = right_hand_side(draw, tuple(1 if draw.flag(0.15) else size for size in shape[:-2]), shape[-2])
    # Only the drivers that compute singular values can cut between two that are close.
    cuts = [draw.dtype.eps**0.6, *([0.05, 0.6] if driver in ("gelsd", "gelss") else [])]
    rcond = draw.choice(cuts) if is_deficient(a) or draw.flag(0.4) else OMIT
    b = draw.tensor(shape[:-1], calm=True) if draw.flag(0.15) else b
    return args(A=matrix(draw, a), B=b).options(rcond=rcond, driver=driver)


def _lstsq(a: Array, b: Array, *, precision: DType, driver: str = "", **options: Any) -> list[Any]:
    columns = b[..., None] if b.ndim < a.ndim else b
    x, rank = _pinv(a, precision=precision, **options) @ columns, _rank(a, precision=precision, **options)
    has_residuals = a.shape[-2] > a.shape[-1] and driver != "gelsy" and (rank == a.shape[-1]).all()
    results = [
        x[..., 0] if b.ndim < a.ndim else x,
        (np.abs(a @ x - columns) ** 2).sum(-2) if has_residuals else np.empty(0),
        np.empty(0, int) if driver == "gels" else rank,
        singular_values(a) if driver in ("gelsd", "gelss") else np.empty(0),
    ]
    return results if driver else results[:1]


linalg(
    "torch.linalg.lstsq",
    _least_squares,
    _lstsq,
    # The default driver, and with it the parts that are filled in, depends on the device.
    observe=lambda case: "" if "driver" in case.kwargs else "r[0]",
    exempt_when=_rank_is_unclear,
    traits=lambda case: _ranks(case) | _rank_traits(case),
    batch=lambda case: None if "driver" in case.kwargs else stacked()(case),
    cost=3,
)
leave_out(
    "removed: it only raises an error that names its successor", "torch.solve", "torch.lstsq", "torch.matrix_rank"
)
