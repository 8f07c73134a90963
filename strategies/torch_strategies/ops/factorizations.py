"""Cholesky, LU and LDL factorizations, and the ops that use their packed forms."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import zip_longest

import numpy as np

from ..accuracy import EXACT
from ..case import Case, TensorSpec, args
from ..draw import Draw
from ..dtype import COMPLEX, Array, int32
from ..layout import PLAIN, Shape
from ._matrices import (
    ANY_RANK,
    REMOVED,
    adjoint,
    eye_like,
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
    solved,
    spectrum,
    stacked,
    system,
    unitary,
    with_dominant_diagonal,
)

BOTH = [True, False]
NOT_UNIQUE = {"device": "the factors are not unique, and the documentation lets each device give its own"}


def _positive_definite(draw: Draw) -> Case:
    a = hermitian(draw, matrix_shape(draw, square=True), definite=True) * magnitude(draw)
    return args(A=matrix(draw, a, structure="hermitian")).options(upper=draw.option(*BOTH))


def _cholesky(a: Array, upper: bool = False, check_errors: bool = False) -> Array:
    lower = np.linalg.cholesky(a)
    return adjoint(lower) if upper else lower


linalg("torch.linalg.cholesky", _positive_definite, _cholesky)
linalg("torch.cholesky", _positive_definite, _cholesky, refusals=REMOVED)
linalg(
    "torch.linalg.cholesky_ex",
    _positive_definite,
    lambda a, **options: (_cholesky(a, **options), no_errors(a)),
    options={"check_errors": BOTH},
)


def _of_any_rank(draw: Draw) -> Case:
    a = general(draw, matrix_shape(draw), ANY_RANK) * magnitude(draw)
    # LU has a derivative only at full rank, and its pivots come from the leading columns.
    return args(A=matrix(draw, a, constant=is_deficient(a[..., : a.shape[-2]])))


def _row_swaps(draw: Draw, shape: Shape) -> TensorSpec:
    """Pivots as LAPACK gives them: row i, counted from 1, is swapped with itself or a later one."""
    *batch, rows, columns = shape
    first = np.arange(min(rows, columns))
    later = draw.permutation((*batch, rows))[..., : len(first)] % (rows - first)
    return draw.literal(1 + first + later * (not draw.flag(0.1)), int32)


def _unpack(packed: Array, pivots: Array, unpack_data: bool = True, unpack_pivots: bool = True) -> tuple[Array, ...]:
    *batch, rows, columns = packed.shape
    rank, count = min(rows, columns), math.prod(batch)
    order, each = np.tile(np.arange(rows), (count, 1)), np.arange(count)
    for row, other in enumerate(pivots.reshape(count, rank).T - 1):
        order[each, row], order[each, other] = order[each, other], order[each, row]
    permutation = np.eye(rows)[order].swapaxes(-1, -2).reshape(*batch, rows, rows)
    factors = np.tril(packed, -1)[..., :rank] + np.eye(rows, rank), np.triu(packed)[..., :rank, :]
    return permutation if unpack_pivots else np.empty(0), *(part if unpack_data else np.empty(0) for part in factors)


def _has_half_a_block(pivots: Array) -> bool:
    """Negative pivots come in pairs, for blocks of two rows, so every run of them must have an even length."""
    edges = np.flatnonzero(np.diff(np.atleast_1d(pivots.real < 0), prepend=False, append=False))
    return bool(((edges[1::2] - edges[::2]) % 2).any())


def _pivot_traits(case: Case) -> dict[str, bool]:
    """The pivots fit if there is one for each step of each matrix."""
    pivots, b = case.tensors["pivots"], case.tensors.get("B")
    packed = case.tensors.get("LU") or case.tensors["LD"]
    return {
        "pivots_fit": packed.ndim > 1 and pivots.shape == (*packed.shape[:-2], min(packed.shape[-2:])),
        "more_right_hand_sides": b is not None
        and any(theirs > ours for theirs, ours in zip_longest(b.shape[-3::-1], packed.shape[-3::-1], fillvalue=1)),
        "half_a_block": _has_half_a_block(pivots.array),
        "pivots_strided": pivots.layout != PLAIN,
        "odd_unit_batch_dim": packed.ndim > 3 and packed.shape[-3] == 1 and packed.layout != PLAIN,
    }


def _packed_lu(draw: Draw) -> Case:
    shape = matrix_shape(draw)
    case = args(LU=draw.tensor(shape), pivots=_row_swaps(draw, shape))
    return case.options(unpack_data=draw.maybe(draw.flag(), 0.3), unpack_pivots=draw.maybe(draw.flag(), 0.3))


def _lu_system(draw: Draw, left: bool = True) -> dict[str, TensorSpec]:
    shape, b = system(draw, left)
    packed = matrix(draw, with_dominant_diagonal(draw, shape))
    return {"LU": packed, "pivots": _row_swaps(draw, shape), "B": b}


def _lu_solve_inputs(draw: Draw) -> Case:
    left = draw.option(False, True)
    return args(**_lu_system(draw, left)).options(left=left, adjoint=draw.option(*BOTH))


def _older_lu_solve_inputs(draw: Draw) -> Case:
    tensors = _lu_system(draw)
    return args(B=tensors.pop("B"), **tensors)


def _solved_in_turn(factors: Sequence[Array], b: Array, left: bool = True) -> Array:
    """Solves with the product of `factors`, which would lose accuracy if it were formed."""
    return reduce(lambda x, factor: solved(factor, x, left), factors if left else factors[::-1], b)


def _lu_solve(packed: Array, pivots: Array, b: Array, left: bool = True, **options: bool) -> Array:
    permutation, lower, upper = _unpack(packed, pivots)
    factors = (permutation, lower, upper)
    return _solved_in_turn([adjoint(f) for f in factors[::-1]] if options.get("adjoint") else factors, b, left)


def _lu_identities(a: Array, pivot: bool = True) -> tuple[Array, ...]:
    *batch, rows, columns = a.shape
    rank = min(rows, columns)
    unit = np.broadcast_to(np.eye(rows, rank), (*batch, rows, rank))
    return a, unit, np.zeros((*batch, rank, columns)), eye_like(a, rows)


_REPACKED = "(lambda p, l, u: p @ l @ u)(*torch.lu_unpack(r[0], r[1]))"
# pivot=False is documented as not supported on the CPU.
_PIVOT = {"pivot": [True]}
linalg(
    "torch.linalg.lu",
    _of_any_rank,
    _lu_identities,
    options=_PIVOT,
    identity="(r[0] @ r[1] @ r[2], r[1].triu(), r[2].tril(-1), r[0].abs() @ r[0].mT.abs())",
    observe=lambda case: "r[0] @ r[1] @ r[2]" * case.tensors["A"].constant,
    exempt=NOT_UNIQUE,
)
linalg("torch.linalg.lu_factor", one_matrix(), lambda a, **_: a, options=_PIVOT, identity=_REPACKED, exempt=NOT_UNIQUE)
linalg(
    "torch.linalg.lu_factor_ex",
    one_matrix(),
    lambda a, **_: (a, no_errors(a)),
    options=_PIVOT | {"check_errors": BOTH},
    identity=f"({_REPACKED}, r[2])",
    exempt=NOT_UNIQUE,
)
linalg(
    "torch.lu",
    one_matrix(),
    lambda a, get_infos=False, pivot=True: (a, no_errors(a))[: 1 + get_infos],
    options=_PIVOT | {"get_infos": BOTH},
    identity=f"({_REPACKED}, *r[2:])",
    exempt=NOT_UNIQUE,
)
linalg(
    "torch.lu_unpack",
    _packed_lu,
    _unpack,
    accuracy=EXACT,
    traits=_pivot_traits,
    batch=lambda case: stacked("pivots")(case) if all(case.kwargs.values()) else None,
)
linalg("torch.linalg.lu_solve", _lu_solve_inputs, _lu_solve, traits=_pivot_traits)
linalg(
    "torch.lu_solve",
    _older_lu_solve_inputs,
    lambda b, packed, pivots: _lu_solve(packed, pivots, b),
    traits=_pivot_traits,
)


def _indefinite(draw: Draw) -> Case:
    conjugate = draw.option(*BOTH)
    shape = matrix_shape(draw, square=True)
    a = hermitian(draw, shape)
    if draw.dtype.kind == COMPLEX and conjugate is not True:
        basis = unitary(draw, shape)
        a = basis * spectrum(draw, shape[:-1], "plain")[..., None, :] @ basis.swapaxes(-1, -2)
        a = (a + a.swapaxes(-1, -2)) / 2
    return args(A=matrix(draw, a * magnitude(draw))).options(hermitian=conjugate)


def _ldl_system(draw: Draw) -> Case:
    """A packed factorization with blocks of one and two rows, each swapped with a later row."""
    shape, conjugate = matrix_shape(draw, square=True, high=17), draw.option(*BOTH)
    packed, size = np.tril(with_dominant_diagonal(draw, shape)), shape[-1]
    if conjugate is True:
        packed = np.where(np.eye(size, dtype=bool), np.abs(packed) * np.sign(packed.real), packed)
    pivots: list[int] = []
    while (row := len(pivots)) < size:
        if row + 1 < size and draw.flag(0.3):
            packed[..., row + 1, row] += 4
            pivots += [-draw.integer(row + 2, size)] * 2
        else:
            pivots.append(draw.integer(row + 1, size))
    swaps = draw.literal(np.broadcast_to(np.array(pivots, int), shape[:-1]), int32)
    b = right_hand_side(draw, draw.broadcastable(shape[:-2]), size)
    return args(LD=matrix(draw, packed), pivots=swaps, B=b).options(hermitian=conjugate)


def _ldl_solve(packed: Array, pivots: Array, b: Array, hermitian: bool = False) -> Array:
    size = packed.shape[-1]
    lower, blocks = eye_like(packed, size).astype(packed.dtype), np.zeros_like(packed)
    swaps, row = pivots.ravel()[:size], 0
    while row < len(swaps):
        end, other = row + 1 + (swaps[row] < 0), abs(swaps[row]) - 1
        lower[..., [end - 1, other]] = lower[..., [other, end - 1]]
        lower[..., row:end] += lower[..., end:] @ packed[..., end:, row:end]
        blocks[..., row:end, row:end] = packed[..., row:end, row:end]
        row = end
    mirror = adjoint if hermitian else np.matrix_transpose
    return _solved_in_turn([lower, blocks + mirror(np.tril(blocks, -1)), mirror(lower)], b)


def _through_factors(case: Case) -> str:
    """A times the solution of A X = A, which is near A however A is conditioned."""
    return (
        f"({{A}} @ torch.linalg.ldl_solve(r[0], r[1], {{A}}, hermitian={case.kwargs.get('hermitian', False)}), *r[2:])"
    )


linalg("torch.linalg.ldl_factor", _indefinite, lambda a, **_: a, identity=_through_factors, exempt=NOT_UNIQUE)
linalg(
    "torch.linalg.ldl_factor_ex",
    _indefinite,
    lambda a, **_: (a, no_errors(a)),
    options={"check_errors": BOTH},
    identity=_through_factors,
    exempt=NOT_UNIQUE,
)
linalg("torch.linalg.ldl_solve", _ldl_system, _ldl_solve, traits=_pivot_traits)
