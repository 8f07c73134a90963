"""Eigenvalues and singular values, with their vectors.

A vector is fixed only up to its phase, so it is observed times the conjugate of its own sum. Where values repeat,
the vectors are arbitrary and documented to have no derivative: the input is then constant, and products are observed.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..accuracy import NORMWISE
from ..case import OMIT, Case, args
from ..catalog import leave_out
from ..draw import Draw
from ..dtype import COMPLEX, Array
from ..entry import Generator
from ._matrices import (
    ANY_RANK,
    LONGEST_SPECTRAL_SIDE,
    adjoint,
    at_a_kink,
    eye_like,
    general,
    has_close_values,
    hermitian,
    linalg,
    magnitude,
    matrix,
    matrix_shape,
    one_matrix,
    singular_values,
    spectrum,
    unitary,
)


def _without_phase(vectors: str, anchors: str = "") -> str:
    return f"{vectors} * {anchors or vectors}.sum(-2, keepdim=True).conj()"


def _unless_repeated(distinct: str, repeated: str) -> Callable[[Case], str]:
    return lambda case: repeated if case.tensors["A"].constant else distinct


def _hermitian_inputs(draw: Draw) -> Case:
    shape, side = matrix_shape(draw, square=True, high=LONGEST_SPECTRAL_SIDE), draw.option("U", "L")
    a = hermitian(draw, shape, ANY_RANK) * magnitude(draw)
    constant = has_close_values(np.linalg.eigvalsh(a))
    if draw.flag(0.3):
        # Only one triangle is documented to be read.
        a = a + (np.tril(draw.normal(shape), -1) if side == "U" else np.triu(draw.normal(shape), 1))
    return args(A=matrix(draw, a, structure="hermitian", constant=constant)).options(UPLO=side)


def _eigh(a: Array, UPLO: str = "L") -> tuple[Array, ...]:
    lower = np.tril(adjoint(a) if UPLO == "U" else a)
    return (
        np.linalg.eigvalsh(a, "U" if UPLO == "U" else "L"),
        lower + adjoint(np.tril(lower, -1)),
        eye_like(a, a.shape[-1]),
    )


_EIGH_IDENTITY = "(r[0], r[1] * r[0][..., None, :] @ r[1].mH, r[1].mH @ r[1])"
linalg("torch.linalg.eigvalsh", _hermitian_inputs, np.linalg.eigvalsh)
linalg(
    "torch.linalg.eigh",
    _hermitian_inputs,
    _eigh,
    identity=_EIGH_IDENTITY,
    observe=_unless_repeated(f"(r[0], {_without_phase('r[1]')})", _EIGH_IDENTITY),
    cost=3,
)


def _diagonalizable(draw: Draw) -> Case:
    """A Schur form in some basis. Its eigenvalues differ in their real parts, except for conjugate pairs."""
    shape, kind = (
        matrix_shape(draw, square=True, high=LONGEST_SPECTRAL_SIDE),
        draw.choice(["dense", "dense", "dense", "triangular", "singular", "identity"]),
    )
    size = shape[-1]
    if kind == "identity":
        return args(A=matrix(draw, eye_like(np.empty(shape), size), constant=size > 1))
    values = 2 * np.log2(spectrum(draw, shape[:-1], "plain"))
    values = values - values[..., :1] * (kind == "singular")
    if draw.dtype.kind == COMPLEX:
        values = values + 1j * np.tanh(draw.normal(values.shape).real) * (kind != "singular")
    a = np.triu(draw.normal(shape), 1) / max(size, 1) + np.eye(size) * values[..., None]
    for row in range(1, size - 1, 2) if size > 2 else range(size - 1):
        if draw.dtype.kind != COMPLEX and draw.flag():
            a[..., row + 1, row + 1], a[..., row, row + 1], a[..., row + 1, row] = a[..., row, row], 1, -0.5
    basis = np.eye(size) if kind == "triangular" else unitary(draw, shape)
    return args(A=matrix(draw, basis @ a @ adjoint(basis) * magnitude(draw)))


def _eigenvalues(a: Array) -> Array:
    values = np.linalg.eigvals(a) + 0j
    return np.take_along_axis(values, np.argsort(values.real + values.imag / 256), -1)


def _ordered(parts: str, values: str) -> str:
    """Eigenvalues come in no promised order, so `parts` may use `order`, which sorts them."""
    return f"(lambda order: {parts})(({values}.real + {values}.imag / 256).argsort())"


_SORTED_VECTORS = f"({_without_phase('r[1]')}).gather(-1, order[..., None, :].expand_as(r[1]))"
# A itself is added to the residual to give it a scale.
_RESIDUAL = "{A} + ({A} + 0j) @ r[1] - r[1] * r[0][..., None, :]"
_LENGTHS = "(r[1] * r[1].conj()).sum(-2)"
linalg("torch.linalg.eigvals", _diagonalizable, _eigenvalues, observe=_ordered("r.gather(-1, order)", "r"), cost=3)
linalg(
    "torch.linalg.eig",
    _diagonalizable,
    lambda a: (_eigenvalues(a), a + 0j, np.ones(a.shape[:-1], complex)),
    identity=_ordered(f"(r[0].gather(-1, order), {_RESIDUAL}, {_LENGTHS})", "r[0]"),
    observe=_unless_repeated(_ordered(f"(r[0].gather(-1, order), {_SORTED_VECTORS})", "r[0]"), f"(r[0], {_LENGTHS})"),
    cost=4,
)


def _has_arbitrary_vectors(values: Array) -> bool:
    """A singular value of zero leaves its left and right vectors unrelated."""
    return has_close_values(np.concatenate([values, 0 * values[..., :1]], -1))


def _svd_inputs(draw: Draw) -> Case:
    a = general(draw, matrix_shape(draw, high=LONGEST_SPECTRAL_SIDE), ANY_RANK) * magnitude(draw)
    return args(A=matrix(draw, a, constant=_has_arbitrary_vectors(singular_values(a))))


def _svd_forms(right: str) -> dict[str, Callable[[Case], str]]:
    """`identity` and `observe` for U, S and the right vectors, which are the columns of `right`."""

    def parts(case: Case) -> tuple[str, str]:
        rank = min(case.tensors["A"].shape[-2:])
        return f"r[0][..., :{rank}]", f"{right}[..., :{rank}]"

    def identity(case: Case) -> str:
        u, v = parts(case)
        products = f"(r[1], {u} * r[1][..., None, :] @ {v}.mH, r[0].mH @ r[0], {right}.mH @ {right})"
        return products if case.kwargs.get("compute_uv", True) else "r"

    def observe(case: Case) -> str:
        u, v = parts(case)
        if case.tensors["A"].constant or not case.kwargs.get("compute_uv", True):
            return identity(case)
        return f"(r[1], {_without_phase(u)}, {_without_phase(v, u)})"

    return {"identity": identity, "observe": observe}


def _svd(a: Array, full_matrices: bool = True) -> tuple[Array, ...]:
    sides = a.shape[-2:] if full_matrices else [min(a.shape[-2:])] * 2
    return singular_values(a), a, *(eye_like(a, side) for side in sides)


_DRIVER = {"driver": "documented to work only on CUDA"}


def _older_svd(a: Array, some: bool = True, compute_uv: bool = True) -> tuple[Array, ...]:
    u, v = (0 * eye_like(a, side) for side in a.shape[-2:])
    return _svd(a, not some) if compute_uv else (u, singular_values(a), v)


linalg(
    "torch.linalg.svdvals",
    one_matrix(ANY_RANK, high=LONGEST_SPECTRAL_SIDE),
    singular_values,
    exempt_when=at_a_kink,
    undrawn=_DRIVER,
)
linalg(
    "torch.linalg.svd",
    _svd_inputs,
    _svd,
    options={"full_matrices": [False, True]},
    undrawn=_DRIVER,
    cost=4,
    **_svd_forms("r[2].mH"),
)
linalg(
    "torch.svd",
    _svd_inputs,
    _older_svd,
    options={"some": [False, True], "compute_uv": [True, True, False]},
    cost=4,
    **_svd_forms("r[2]"),
)


def _low_rank(*, pca: bool) -> Generator:
    """A matrix of rank q or less, for which the randomized algorithms are exact."""

    def generate(draw: Draw) -> Case:
        shape = matrix_shape(draw, low=1, high=LONGEST_SPECTRAL_SIDE // 2 + 1)
        (*batch, rows, columns), niter = shape, draw.option(1, 3, 0)
        q = draw.maybe(draw.integer(1, min(rows, columns)), 0.7)
        kept = min(6, rows, columns) if q is OMIT else q
        # Without iterations only spare columns keep the random projection well conditioned.
        rank = kept // 4 if niter == 0 else kept
        left, right = general(draw, (*batch, rows, rank), ["plain"]), unitary(draw, (*batch, columns, rank))
        a, center = left @ adjoint(right), draw.option(False, True)
        shift = draw.maybe(matrix(draw, draw.normal(draw.choice([shape, (1, columns)])) / 4), 0.3)
        values = singular_values(a - a.mean(-2, keepdims=True) if pca and center else a)[..., :kept]
        constant = _has_arbitrary_vectors(values) or values.min(initial=1) < 1e-3
        if pca:
            return args(A=matrix(draw, a, constant=constant)).options(q=q, center=center, niter=niter)
        shift = OMIT if constant else shift
        spec = matrix(draw, a if shift is OMIT else a + shift.array, constant=constant, scalable=shift is OMIT)
        return args(A=spec).options(q=q, niter=niter, M=shift)

    return generate


def _approximation(a: Array, q: int = 6, niter: int = 2, M: Any = 0, center: bool = False) -> tuple[Array, Array]:
    a = a - (a.mean(-2, keepdims=True) if center else M)
    values = singular_values(a)
    # Of a matrix whose rank exceeds q, the result is only an approximation.
    inexact = bool((values[..., q:] > 1e-3).any())
    return np.ma.array(values[..., :q], mask=inexact), np.ma.array(a, mask=inexact)


_RANDOMIZED = {
    "observe": "(r[1], r[0] * r[1][..., None, :] @ r[2].mH)",
    "accuracy": NORMWISE.but(input_scale=True),
    "random": True,
    "cost": 5,
}
linalg("torch.svd_lowrank", _low_rank(pca=False), _approximation, **_RANDOMIZED)
linalg(
    "torch.pca_lowrank",
    _low_rank(pca=True),
    lambda a, center=True, **options: _approximation(a, center=center, **options),
    **_RANDOMIZED,
)
leave_out("iterative, and may stop before it converges without saying so", "torch.lobpcg")
leave_out("removed: it only raises an error that names its successor", "torch.eig", "torch.symeig")
