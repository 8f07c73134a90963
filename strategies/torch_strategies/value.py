"""Value distributions. A few choices make a recipe, and NumPy expands it into an array."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from .dtype import BOOL, COMPLEX, INTEGER, Array, DType

POOL = 1 << 18
SEEDS = range(1 << 20)


class Range(NamedTuple):
    """Closed bounds on values, or on each part of complex ones. NaN is in no range."""

    low: float = -math.inf
    high: float = math.inf
    nonzero: bool = False

    def holds(self, values: Array) -> Array:
        inside: Array = (values.real >= self.low) & (values.real <= self.high)
        return inside & (values != 0) if self.nonzero else inside


FINITE = Range(-1.7976931348623157e308, 1.7976931348623157e308)
NONZERO = Range(nonzero=True)


class Recipe(NamedTuple):
    """`typical` is where the ordinary values go; special values ignore it."""

    distribution: str = "normal"
    seed: int = 0
    typical: Range | None = None
    sentinels: tuple[float, ...] = ()


@cache
def _pools() -> tuple[Array, Array]:
    # RandomState's stream is frozen, so a recipe means the same under every NumPy.
    state = np.random.RandomState(0)
    return state.standard_normal(2 * POOL), state.random_sample(2 * POOL)


def _from_pool(which: int, seed: int, count: int) -> Array:
    if count > POOL:
        state = np.random.RandomState(seed)
        return state.random_sample(count) if which else state.standard_normal(count)
    # Slicing a pool is far cheaper than seeding a generator, and leading values stay put as a shape shrinks.
    start = seed * 40503 % POOL
    return _pools()[which][start : start + count]


def normal(seed: int, count: int) -> Array:
    return _from_pool(0, seed, count)


def uniform(seed: int, count: int) -> Array:
    return _from_pool(1, seed, count)


def _among(table: Array, seed: int, count: int) -> Array:
    chosen: Array = table[(uniform(seed, count) * len(table)).astype(np.intp)]
    return chosen


@cache
def special_values(dtype: DType) -> Array:
    """The values at which kernels of this dtype tend to go wrong."""
    if dtype.kind == BOOL:
        return np.array([False, True])
    if dtype.kind == INTEGER:
        low, high = int(dtype.min), int(dtype.max)
        near = [0, 1, -1, 2, -2, 3, -7, dtype.bits - 1, dtype.bits, 100, 2**24 + 1, 2**53 + 1, high // 2 + 1]
        edges = [low, low + 1, high - 1, high]
        return np.array([v for v in dict.fromkeys(near + edges) if low <= v <= high], dtype.holder)
    top, tiny, eps = dtype.max, dtype.tiny, dtype.eps
    both_signs = [0, 1, math.inf, 0.5, 2, 2.5, 3, top, tiny * eps, math.log(top) + 1, 1 / eps + 1, top**0.75, 20]
    positive = [math.nan, tiny, tiny / 8, tiny**0.4, eps, 1 + eps, 1 - eps / 2, math.pi / 2, 6]
    positive += [math.log(top) - 0.5, 0.6 * top]
    return dtype.real.round(np.array([s * v for v in both_signs for s in (1.0, -1.0)] + positive)).astype(np.float64)


def _inside(values: Array, typical: Range | None) -> Array:
    if typical is None:
        return values
    low, high = typical.low, typical.high
    if high - low < 1e6:
        return np.asarray(low + (high - low) * (0.5 + 0.5 * values / (1 + np.abs(values))))
    if low > -1e6:
        return np.asarray(low + np.abs(values))
    return np.asarray(high - np.abs(values)) if high < 1e6 else values


def _ordinary(recipe: Recipe, count: int, dtype: DType) -> Array:
    if dtype.inexact:
        return _inside(normal(recipe.seed, count), recipe.typical)
    if dtype.kind == BOOL:
        return uniform(recipe.seed, count) < 0.5
    low, high = recipe.typical[:2] if recipe.typical else (-math.inf, math.inf)
    low = max(low, dtype.min, -9 if math.isinf(low) else low)
    high = min(high, dtype.max, max(low, 0) + 9 if math.isinf(high) else high)
    low, high = math.ceil(low), math.floor(high)
    return np.asarray(low + np.floor(uniform(recipe.seed, count) * (high - low + 1))).astype(dtype.holder)


def _wide(recipe: Recipe, count: int, dtype: DType) -> Array:
    spread = uniform(recipe.seed + 1, count)
    if not dtype.inexact:
        return (np.tanh(normal(recipe.seed, count)) * float(dtype.max) ** spread).astype(np.int64)
    reach = math.log(dtype.max) * (0.05, 0.2, 0.95)[recipe.seed % 3]
    return np.asarray(normal(recipe.seed, count) * np.exp((2 * spread - 1) * reach))


def _with_some(replacements: Callable[[Recipe, int, DType], Array]) -> Callable[[Recipe, int, DType], Array]:
    def distribution(recipe: Recipe, count: int, dtype: DType) -> Array:
        share = (0.3, 0.1, 1.5 / max(count, 3))[recipe.seed % 3]
        chosen = uniform(recipe.seed + 2, count) < share
        return np.where(chosen, replacements(recipe, count, dtype), _ordinary(recipe, count, dtype))

    return distribution


def _special(recipe: Recipe, count: int, dtype: DType) -> Array:
    return _among(special_values(dtype), recipe.seed + 3, count)


def _sweep(recipe: Recipe, count: int, dtype: DType) -> Array:
    # Operand k turns k extra steps each lap, so that two operands meet in every pair of special values.
    table, position = special_values(dtype), np.arange(count)
    return table[(position + recipe.seed * (position // len(table))) % len(table)]


def _floats_only(make: Callable[[Recipe, int, DType], Array]) -> Callable[[Recipe, int, DType], Array]:
    return lambda recipe, count, dtype: (make if dtype.inexact else _ordinary)(recipe, count, dtype)


def _ties(recipe: Recipe, count: int, dtype: DType) -> Array:
    if dtype.inexact:
        return _inside(np.round(normal(recipe.seed, count) * 3) / 2, recipe.typical)
    return _among(_ordinary(recipe, 3, dtype), recipe.seed + 1, count)


_NON_FINITE = np.array([math.nan, math.inf, -math.inf])
DISTRIBUTIONS: dict[str, Callable[[Recipe, int, DType], Array]] = {
    "normal": _ordinary,
    "positive": _floats_only(lambda r, n, d: _inside(uniform(r.seed, n), r.typical)),
    "ties": _ties,
    "constant": lambda r, n, d: np.repeat(_ordinary(r, 1, d), n),
    "zeros": _with_some(lambda r, n, d: np.zeros(n, d.real.holder)),
    "scaled": _floats_only(lambda r, n, d: normal(r.seed, n) * (5, 30, 1e-3, 300)[r.seed % 4]),
    "large": _floats_only(lambda r, n, d: normal(r.seed, n) * 300),
    "small": _floats_only(lambda r, n, d: normal(r.seed, n) * 1e-3),
    "offset": _floats_only(lambda r, n, d: normal(r.seed, n) + d.eps ** -(0.3, 0.5, 0.7)[r.seed % 3]),
    "overflow": _floats_only(
        lambda r, n, d: np.sign(normal(r.seed, n)) * (math.log(d.max) + 3 * normal(r.seed + 1, n))
    ),
    "wide": _wide,
    "masked": _floats_only(_with_some(lambda r, n, d: np.full(n, -math.inf))),
    "nonfinite": _floats_only(_with_some(lambda r, n, d: _among(_NON_FINITE, r.seed, n))),
    "sprinkled": _with_some(_special),
    "special": _special,
    "sweep": _sweep,
}


@np.errstate(all="ignore")
def expand(recipe: Recipe, shape: tuple[int, ...], dtype: DType, within: Range | None = None) -> Array:
    """The array that `recipe` stands for, exactly representable in `dtype`."""
    count, make = math.prod(shape), DISTRIBUTIONS[recipe.distribution]
    if recipe.typical is None and within is not None:
        recipe = recipe._replace(typical=within)
    if dtype.kind == COMPLEX:
        parts = np.empty(count, np.complex128)
        parts.real = make(recipe, count, dtype)
        # Special values on the real axis, zeros and poles above all, matter as much as in both parts.
        on_axis = recipe.distribution in ("zeros", "sweep")
        imaginary = make(recipe._replace(seed=recipe.seed + 7, typical=None), count, dtype)
        parts.imag = np.where(parts.real == 0, 0, imaginary) if on_axis else imaginary
        values = dtype.round(parts)
    else:
        values = dtype.round(make(recipe, count, dtype))
    if within is not None:
        values = _confined(values, recipe, dtype, within)
    if recipe.sentinels:
        marks = dtype.round(_among(np.array(recipe.sentinels), recipe.seed + 4, count))
        values = np.where(uniform(recipe.seed + 5, count) < (0, 0.2, 0.5, 1)[recipe.seed % 4], marks, values)
    values = values.reshape(shape)
    if recipe.distribution == "masked" and len(shape) > 1 and count and recipe.seed % 2 and within is None:
        values.reshape(-1, shape[-1])[recipe.seed % (count // shape[-1])] = -math.inf if dtype.inexact else 0
    return values


def _confined(values: Array, recipe: Recipe, dtype: DType, within: Range) -> Array:
    def allowed(array: Array) -> Array:
        wide = array.astype(dtype.widest.holder) if dtype.inexact else array
        return np.asarray(within.holds(wide) & (np.isfinite(wide.imag) | math.isinf(within.high)))

    if (inside := allowed(values)).all():
        return values
    values = np.where(inside, values, dtype.round(_ordinary(recipe, values.size, dtype)))
    # Rounding to a coarse dtype can push a value over the edge.
    low, high = max(within.low, dtype.min), min(within.high, dtype.max)
    safe = (
        1
        if low <= 1 <= high
        else low + min((high - low) / 2, max(abs(low), 1))
        if low > 1
        else high - min((high - low) / 2, max(abs(high), 1))
    )
    return np.where(allowed(values), values, dtype.round(safe))
