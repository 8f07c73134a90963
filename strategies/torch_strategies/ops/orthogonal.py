"""The QR factorization, and products of Householder reflectors."""

from typing import Any

import numpy as np

from ..case import Case, TensorSpec, args
from ..draw import Draw
from ..dtype import COMPLEX, Array
from ..entry import Generator
from ..layout import Shape
from ._matrices import (
    ANY_RANK,
    LONGEST_SPECTRAL_SIDE,
    REMOVED,
    adjoint,
    eye_like,
    general,
    linalg,
    magnitude,
    matrix,
    matrix_shape,
    one_matrix,
    phases,
    right_hand_side,
)


def _mode(options: dict[str, Any]) -> str:
    return str(options.get("mode", "reduced" if options.get("some", True) else "complete"))


def _qr_inputs(option: str, *values: Any) -> Generator:
    def generate(draw: Draw) -> Case:
        # QR is documented only for independent leading columns, and has no derivative without Q or with more of it.
        shape, options = matrix_shape(draw), args().options(**{option: draw.option(*values)}).kwargs
        constant = _mode(options) == "r" or (_mode(options) == "complete" and shape[-2] > shape[-1])
        return args(A=matrix(draw, general(draw, shape) * magnitude(draw), constant=constant)).options(**options)

    return generate


def _with_positive_diagonal(case: Case) -> str:
    rank = min(case.tensors["A"].shape[-2:])
    q = f"r[0][..., :{rank}] * s[..., None, :], " * (_mode(case.kwargs) != "r")
    return f"(lambda s: ({q}r[1][..., :{rank}, :] * s[..., None].conj(),))(r[1].diagonal(0, -2, -1).sgn())"


def _qr_identity(case: Case) -> str:
    return (
        "(r[1].mH @ r[1], r[0], r[1].tril(-1))"
        if _mode(case.kwargs) == "r"
        else "(r[0] @ r[1], r[0].mH @ r[0], r[1].tril(-1))"
    )


def _qr(a: Array, **options: Any) -> tuple[Array, ...]:
    inner = a.shape[-2] if _mode(options) == "complete" else min(a.shape[-2:])
    below = np.zeros((*a.shape[:-2], inner, a.shape[-1]))
    return (adjoint(a) @ a, np.empty(0), below) if _mode(options) == "r" else (a, eye_like(a, inner), below)


for name, inputs in (
    ("torch.linalg.qr", _qr_inputs("mode", "complete", "r", "reduced")),
    ("torch.qr", _qr_inputs("some", False, True)),
):
    linalg(name, inputs, _qr, identity=_qr_identity, observe=_with_positive_diagonal, refusals=REMOVED)

_REFLECTED_BACK = "torch.ormqr(r[0], r[1], r[0].triu())"
linalg("torch.geqrf", one_matrix(ANY_RANK), lambda a: a, observe=_REFLECTED_BACK)


def _vectors(a: Array, count: int) -> Array:
    return np.asarray(np.tril(a[..., :count], -1) + np.eye(a.shape[-2], count))


def _reflectors(draw: Draw, shape: Shape, *, fewer: bool = False) -> dict[str, TensorSpec]:
    """Vectors below the diagonal and their factors, which make each reflector unitary, the identity, or neither."""
    rank = min(shape[-2:])
    a, count = draw.normal(shape) / 2, draw.integer(0, rank) if fewer else rank
    lengths = (np.abs(_vectors(a, count)) ** 2).sum(-2)
    turn = 1 + phases(draw, lengths.shape) if draw.dtype.kind == COMPLEX else 2
    return {"A": matrix(draw, a), "tau": draw.literal(turn / lengths * draw.choice([1, 1, 1, 0.8, 0.2, 0]))}


def _reflect(a: Array, tau: Array) -> Array:
    q, vectors = eye_like(a, a.shape[-2]), _vectors(a, tau.shape[-1])
    for index in range(tau.shape[-1]):
        v = vectors[..., index : index + 1]
        q = q - tau[..., index, None, None] * (q @ v) * adjoint(v)
    return q


def _householder_inputs(draw: Draw) -> Case:
    *batch, rows, columns = matrix_shape(draw, high=LONGEST_SPECTRAL_SIDE // 2 + 1)
    return args(**_reflectors(draw, (*batch, max(rows, columns), min(rows, columns)), fewer=draw.flag(0.3)))


def _ormqr_inputs(draw: Draw) -> Case:
    shape, left = matrix_shape(draw, high=LONGEST_SPECTRAL_SIDE // 2 + 1), draw.option(False, True)
    case = args(**_reflectors(draw, shape), other=right_hand_side(draw, shape[:-2], shape[-2], left))
    return case.options(left=left, transpose=draw.option(True, False))


def _ormqr(a: Array, tau: Array, other: Array, left: bool = True, transpose: bool = False) -> Any:
    q = adjoint(_reflect(a, tau)) if transpose else _reflect(a, tau)
    return q @ other if left else other @ q


linalg(
    "torch.linalg.householder_product",
    _householder_inputs,
    lambda a, tau: _reflect(a, tau)[..., : a.shape[-1]],
    aliases=["torch.orgqr", "torch.Tensor.orgqr"],
    cost=4,
)
linalg("torch.ormqr", _ormqr_inputs, _ormqr, cost=4)
