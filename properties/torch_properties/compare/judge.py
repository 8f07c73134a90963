"""Judging one array against another. Cheap tests come first; the spread is computed only if they do not settle it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from torch_strategies.dtype import Array, DType

from .tolerance import Tolerance

# How many perturbed runs are looked at before asking again whether anything is still wrong.
ROUNDS = (2, 6, 24)


@dataclass
class Expectation:
    """`nearby(n)` gives, for each side that can be rerun, its results on n inputs that are an ulp away.

    `other_readings` gives results that are just as right. `referee` recomputes chosen elements with more digits.
    """

    values: Array
    nearby: Callable[[int], Sequence[Sequence[Array]]] = lambda count: ()
    other_readings: Callable[[], Sequence[Array]] = lambda: ()
    referee: Callable[[Array, Array], Array] | None = None


@dataclass
class Verdict:
    """`wrong` is None if the arrays agree. `ratio` is the worst error over its bound, where one was computed."""

    informative: bool
    wrong: Array | None = None
    expected: Any = None
    allowed: Any = 0.0
    ratio: float = 0.0


def _parts(array: Array) -> tuple[Array, ...]:
    return (array.real, array.imag) if array.dtype.kind == "c" else (array,)


def identical(got: Array, expected: Array, signed_zero: bool = False) -> Array:
    """Equal, with NaN matching NaN."""
    if got.dtype.kind != expected.dtype.kind and "c" in (got.dtype.kind, expected.dtype.kind):
        got, expected = got + 0j, expected + 0j
    same: Any = True
    for a, b in zip(_parts(got), _parts(expected), strict=True):
        equal = (a == b) & (np.signbit(a) == np.signbit(b)) if signed_zero and a.dtype.kind == "f" else a == b
        same = same & (equal | ((a != a) & (b != b)))
    return np.asarray(same)


def _wide(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)


def _error(got: Array, expected: Array, dtype: DType) -> Array:
    """The distance, in which an infinity stands just past the dtype's largest value. It is NaN if one side is."""
    got, expected = _wide(got), _wide(expected)
    error = np.abs(got - expected)
    if dtype.inexact and not np.isfinite(error).all():
        parts = zip(
            _parts(got + 0 * 1j if expected.dtype.kind == "c" and got.dtype.kind != "c" else got),
            _parts(expected),
            strict=False,
        )
        edge = sum(np.abs(np.clip(a, dtype.min, dtype.max) - np.clip(b, dtype.min, dtype.max)) for a, b in parts)
        error = np.where(np.isfinite(error), error, edge)
    return np.asarray(error)


def _spread(samples: Sequence[Array]) -> tuple[Array, Array]:
    """Half the range of the finite samples, and where some but not all of them are finite."""
    stack = np.stack([_wide(sample) for sample in samples])
    finite = np.isfinite(stack)
    stack = np.where(finite, stack, np.nan if stack.dtype.kind == "f" else complex(np.nan, np.nan))
    half_range = sum(np.fmax.reduce(part) / 2 - np.fmin.reduce(part) / 2 for part in _parts(stack))
    return np.nan_to_num(half_range), finite.any(0) & ~finite.all(0)


def judge(
    got: Array,
    dtype: DType,
    expectation: Expectation,
    tolerance: Callable[[], Tolerance | None],
    signed_zero: bool = False,
    is_known: Callable[[Verdict], bool] = lambda verdict: False,
) -> Verdict:
    """Compare `got`, which has `dtype`, with the expectation. A `tolerance` of None demands equality.

    `is_known` saves the last and longest round when all that is still wrong is a known bug.
    """
    expected = expectation.values
    if not signed_zero and (got == expected).all():
        return Verdict(got.size > 0)
    stored = dtype.round(expected)
    same = identical(got, stored, signed_zero)
    informative = bool((same & (got == got)).any())
    if same.all():
        return Verdict(informative)
    limits = tolerance()
    if limits is None:
        wrong = ~same
        for reading in expectation.other_readings():
            wrong &= ~identical(got, dtype.round(reading), signed_zero)
        return Verdict(informative, wrong if wrong.any() else None, stored)
    if got.dtype.kind == "c":
        same |= ~np.isfinite(got) & ~np.isfinite(stored)
    zero_differs = ~same & (got == 0) & (expected == 0)

    def missed(values: Array, spread: Any) -> tuple[Array, Array, Array]:
        allowed = limits.allowed(values, spread) if dtype.inexact else np.asarray(2 * spread)
        error = _error(got, values, dtype)
        return (
            np.asarray(~(same | (error <= allowed) | identical(got, dtype.round(values))) | zero_differs),
            error,
            allowed,
        )

    wrong, error, allowed = missed(expected, 0.0)
    open_ = wrong
    if wrong.any():
        open_ = wrong & ~limits.excused(got, stored)
        for reading in expectation.other_readings() if open_.any() else ():
            open_ = open_ & missed(reading, 0.0)[0]
        if expectation.referee and open_.any():
            expected = expectation.referee(expected, open_)
            open_ = open_ & missed(expected, 0.0)[0]
    one_function = limits.pointwise and not limits.accuracy.degree and got.dtype.kind != "c" and not limits.gradient
    for count in ROUNDS:
        # No rounding of its input makes one function NaN, so there the spread cannot help.
        if not (open_ & ~np.isnan(error) if one_function else open_).any():
            break
        if count == ROUNDS[-1] and is_known(Verdict(informative, open_, expected, allowed)):
            break
        sides = [_spread(samples) for samples in expectation.nearby(count) if len(samples) > 1]
        still, error, allowed = missed(expected, sum(spread for spread, _ in sides))
        open_ = open_ & still
        for _, unstable in sides:
            open_ = open_ & ~(unstable & ~np.isnan(error) if one_function else unstable)
    if open_.any():
        return Verdict(informative, np.asarray(open_), expected, allowed)
    sharp = (error <= allowed) & (allowed < np.abs(expected))
    return Verdict(
        informative or bool(sharp.any()), ratio=float(np.where(sharp & (allowed > 0), error / allowed, 0).max())
    )
