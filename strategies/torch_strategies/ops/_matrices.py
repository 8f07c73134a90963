"""Matrices with a chosen spectrum, and what the linear algebra families share.

torch's "Numerical accuracy" note gives no guarantee for non-finite input to torch.linalg, so these are all finite.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..accuracy import NORMWISE
from ..case import Case, TensorSpec, args
from ..catalog import op
from ..draw import Draw
from ..dtype import INEXACT, Array
from ..entry import Batch, Generator, Op
from ..layout import Shape

# Kinds of matrix. A "plain" one is dense, with distinct singular values between 1/2 and 2.
INVERTIBLE = ("plain", "plain", "plain", "plain", "identity", "permuted diagonal", "unitary", "ill-conditioned")
ANY_RANK = (*INVERTIBLE, "deficient", "zero column")
# Just past LAPACK's usual block sizes.
LONGEST_SIDE, LONGEST_SPECTRAL_SIDE = 65, 33
REMOVED = {"deprecated since version .* and is now removed": "this release has removed the deprecated op"}


def adjoint(a: Array) -> Array:
    return a.conj().swapaxes(-1, -2)


def eye_like(a: Array, size: int) -> Array:
    """An identity matrix for each matrix of `a`."""
    return np.broadcast_to(np.eye(size), (*a.shape[:-2], size, size))


def singular_values(a: Array) -> Array:
    return np.linalg.svd(a, compute_uv=False)


def no_errors(a: Array) -> Array:
    """The `info` of an `_ex` function that succeeds."""
    return np.zeros(a.shape[:-2], np.int32)


def matrix_shape(draw: Draw, *, square: bool = False, low: int = 0, high: int = LONGEST_SIDE) -> Shape:
    high = 2 * high - 1 if draw.style.deep else high
    columns = draw.size(low, high)
    rows = draw.size(columns, columns) if square or draw.flag(0.25) else draw.size(low, high)
    return (*(() if draw.flag(0.3) else draw.shape(0, 3, high=300)[: draw.choice([1, 1, 2, 3])]), rows, columns)


def unitary(draw: Draw, shape: Shape) -> Array:
    """Orthonormal columns."""
    q, r = np.linalg.qr(draw.normal(shape))
    return np.asarray(q * np.sign(r.diagonal(0, -2, -1).real)[..., None, :])


def phases(draw: Draw, shape: Shape) -> Array:
    values = draw.normal(shape)
    return np.asarray(values / np.abs(values))


def spectrum(draw: Draw, shape: Shape, kind: str) -> Array:
    """Singular values along the last dim, largest first."""
    if kind in ("identity", "unitary"):
        return np.ones(shape)
    count = shape[-1]
    steps = np.arange(count) + 0.5 + 0.3 * np.tanh(draw.normal(shape).real)
    values: Array = 2 ** (1 - 2 * steps / max(count, 1))
    if kind == "ill-conditioned":
        values[..., -1:] *= draw.dtype.accumulator.eps ** (1 / 3)
    if kind == "deficient":
        # The first matrix loses the most, so that ranks differ within a batch.
        lost = np.maximum(draw.integer(1, max(count, 1)) - np.arange(values[..., :1].size), 0)
        values = values * (np.arange(count) < count - lost.reshape(values[..., :1].shape))
    return values


def general(draw: Draw, shape: Shape, kinds: Sequence[str] = INVERTIBLE) -> Array:
    *batch, rows, columns = shape
    kind, rank = draw.choice(kinds), min(rows, columns)
    values = spectrum(draw, (*batch, rank), kind)[..., None, :]
    if kind == "identity":
        return np.broadcast_to(np.eye(rows, columns), shape).copy()
    if kind == "permuted diagonal":
        order = np.eye(rank)[draw.permutation((*batch, rank))]
        return np.asarray(np.eye(rows, rank) @ (order * values * phases(draw, values.shape)) @ np.eye(rank, columns))
    a: Array = (unitary(draw, (*batch, rows, rank)) * values) @ adjoint(unitary(draw, (*batch, columns, rank)))
    if kind == "zero column" and columns:
        a[..., draw.integer(0, columns - 1)] = 0
    return a


def hermitian(draw: Draw, shape: Shape, kinds: Sequence[str] = INVERTIBLE, *, definite: bool = False) -> Array:
    kind = draw.choice(kinds)
    values = spectrum(draw, shape[:-1], kind)
    if not definite and kind != "identity":
        values = values * np.sign(draw.normal(values.shape).real)
    sparse = kind in ("identity", "permuted diagonal")
    basis = np.eye(shape[-1])[draw.permutation(shape[:-1])] if sparse else unitary(draw, shape)
    a = (basis * values[..., None, :]) @ adjoint(basis)
    return np.asarray((a + adjoint(a)) / 2)


def with_dominant_diagonal(draw: Draw, shape: Shape) -> Array:
    """Both triangles are invertible, with the diagonal as it is or taken as ones."""
    kind = draw.choice(INVERTIBLE)
    diagonal = spectrum(draw, shape[:-1], kind) * (1 if kind == "identity" else phases(draw, shape[:-1]))
    rest = draw.normal(shape) * (kind != "identity") / (2 * max(shape[-1], 1) ** 0.5)
    return np.where(np.eye(shape[-1], dtype=bool), diagonal[..., None], rest)


def magnitude(draw: Draw) -> float:
    return 1.0 if draw.calm else draw.choice([1.0, 1e3, 1e-3, 1e7, 1e-7])


def uneven(draw: Draw, a: Array) -> Array:
    """Sometimes the matrices of a batch differ by decades, so that a scale or cutoff taken from all of them shows."""
    if draw.calm or a.ndim < 3 or not draw.flag(0.4):
        return a
    return np.asarray(a * 10 ** (3 * np.tanh(draw.normal((*a.shape[:-2], 1, 1)).real)))


def matrix(draw: Draw, values: Array, *, scalable: bool = True, **flags: Any) -> TensorSpec:
    """A literal in any layout. Only a batch dim can be expanded, since that keeps each matrix as it is."""
    layout = draw.layout()
    if layout.stored_shape(values.shape)[-2:] != values.shape[-2:]:
        layout = layout._replace(expanded=None)
    return draw.literal(values, layout=layout, scalable=scalable, **flags)


def one_matrix(kinds: Sequence[str] = INVERTIBLE, **limits: Any) -> Generator:
    """The argument `A`. `limits` are those of `matrix_shape`."""
    return lambda draw: args(A=matrix(draw, general(draw, matrix_shape(draw, **limits), kinds) * magnitude(draw)))


def right_hand_side(draw: Draw, batch: Shape, size: int, left: bool = True) -> TensorSpec:
    count = draw.size(0, LONGEST_SIDE)
    return draw.tensor((*batch, size, count) if left else (*batch, count, size), calm=True)


def system(draw: Draw, left: bool = True) -> tuple[Shape, TensorSpec]:
    """The shape of square matrices, and a right-hand side. The batch dims of either may have to broadcast."""
    shape = matrix_shape(draw, square=True)
    batch, size = shape[:-2], shape[-1]
    if batch and size < 10 and draw.flag(0.2):
        # Matrices with the shape of one vector for each system, which a formula that calls solve takes them for.
        shape = (size,) * (4 if len(batch) > 1 and size < 5 else 3)
        return shape, draw.tensor(shape[:-1], calm=True)
    return (*draw.broadcastable(batch, 0.25), size, size), right_hand_side(draw, draw.broadcastable(batch), size, left)


def solved(a: Array, b: Array, left: bool = True) -> Array:
    """X such that A X = B, or X A = B."""
    return np.linalg.solve(a, b) if left else adjoint(np.linalg.solve(adjoint(a), adjoint(b)))


def has_close_values(values: Array) -> bool:
    """Whether two values along the last dim are so close that the vectors which belong to them are arbitrary."""
    gaps = np.diff(np.sort(values), axis=-1)
    return bool((gaps <= 1e-3 * np.abs(values).max(-1, keepdims=True, initial=0)).any())


def is_deficient(a: Array) -> bool:
    values = singular_values(a)
    return bool((values <= 1e-10 * values[..., :1]).any())


def stacked(*vectors: str) -> Callable[[Case], Batch | None]:
    """Samples lie along dim 0 if no tensor broadcasts there. Tensors are matrices, except for `vectors`."""

    def batch(case: Case) -> Batch | None:
        shapes = [spec.shape[: -1 if name in vectors else -2] for name, spec in case.tensors.items()]
        if not shapes[0] or any((len(shape), shape[:1]) != (len(shapes[0]), shapes[0][:1]) for shape in shapes):
            return None
        return Batch(dict.fromkeys(case.tensors, 0), 0, len(shapes[0]) == 1)

    return batch


def spectrum_traits(case: Case) -> dict[str, bool]:
    """What known bugs may ask about the argument `A`."""
    spec = case.tensors["A"]
    values = singular_values(spec.array)
    return {
        "singular": bool((values <= 64 * spec.dtype.eps * values[..., :1]).any()),
        "repeated": has_close_values(values),
    }


def at_a_kink(law: str, case: Case) -> str | None:
    """For functions of singular values taken by their rank."""
    if law == "second_order" and any(spectrum_traits(case).values()):
        return "sorted singular values have a kink where two meet or one is zero"
    return None


def linalg(name: str, inputs: str | Generator, reference: Callable[..., Any], **facts: Any) -> Op:
    usual: dict[str, Any] = {
        "accuracy": NORMWISE.but(stable_in_norm=True),
        "dtypes": INEXACT,
        "batch": stacked("pivots", "tau"),
        "finite_only": True,
        "cost": 2,
    }
    return op(name, inputs, reference=reference, **usual | facts)
