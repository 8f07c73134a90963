"""Evenly spaced values."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..accuracy import ELEMENTWISE, Accuracy
from ..case import OMIT, Case, TensorSpec, args
from ..catalog import op
from ..draw import Draw
from ..dtype import COMPLEX, FLOATS, INEXACT, Array, DType, complex64, float32, float64, int64
from ..entry import Generator
from ..value import Range
from ._factory import Default, as_asked, new, promised

# A point is the sum of the start and a multiple of the step, so its error goes with the largest of them.
SPACED = Accuracy(normwise=True)


def _spaced(name: str, inputs: Generator, values: Callable[..., Any], default: Default = float32, **facts: Any) -> None:
    usual: dict[str, Any] = {"accuracy": SPACED, **promised(values, **as_asked(default))}
    op(name, new(inputs, default), out_sets_dtype=True, **usual | facts)


def _steps(*, inclusive: bool) -> Generator:
    def generate(draw: Draw) -> Case:
        dtype, count = draw.dtype.real, draw.size()
        # Every point has to fit the dtype. Floats stay where float64 can still tell the points apart.
        limits = Range(max(dtype.min, -1e9), min(dtype.max, 1e9)) if dtype.inexact else Range(dtype.min, dtype.max)
        start = draw.scalar(dtype, within=limits) if draw.flag(0.7) else 0
        step = draw.scalar(dtype, within=Range(-100, 100, nonzero=True), calm=True) if draw.flag(0.7) else 1
        step = -step if dtype.min == 0 and draw.flag(0.3) else step
        # The documentation warns that rounding decides about a point that falls on the end, unless the sums are exact.
        exact = (step * 4 % 1, start * 4 % 1) == (0, 0) and abs(start) < 1e5
        short_by = draw.choice([0, 0.5, 0.25] if exact else [0.5]) if count and dtype.inexact else 0
        end = start + step * count - step * short_by
        if not dtype.inexact and count:
            end -= draw.integer(0, abs(step) - 1) * (1 if step > 0 else -1)
        end = type(end)(min(max(end, limits.low), limits.high, int64.max))
        if inclusive:
            return args(start=start, end=end, step=step)
        short = step == 1 and not draw.flag(0.3)
        return args(start=OMIT if short and start == 0 else start, end=end, step=OMIT if short else step)

    return generate


def _points(start: Any, step: Any, count: int) -> Array:
    # Integers wrap on the way, and come back into range.
    return np.asarray(start + step * np.arange(count))


def _arange(*bounds: Any, **_: Any) -> Array:
    start, end, step = (*((0, *bounds) if len(bounds) == 1 else bounds), 1)[:3]
    integral = all(isinstance(bound, int) for bound in bounds)
    return _points(start, step, -((start - end) // step) if integral else math.ceil((end - start) / step))


def _range(start: Any, end: Any, step: Any, **_: Any) -> Array:
    integral = all(isinstance(bound, int) for bound in (start, end, step))
    return _points(start, step, (end - start) // step + 1 if integral else int((end - start) / step + 1))


_spaced(
    "torch.arange",
    _steps(inclusive=False),
    _arange,
    lambda case: int64 if all(isinstance(bound, int) for bound in case.args.values()) else float32,
)
_spaced("torch.range", _steps(inclusive=True), _range)


def _ends(reach: Callable[[DType], Range]) -> Generator:
    def generate(draw: Draw) -> Case:
        def end() -> Any:
            within = reach(draw.dtype)
            if draw.flag(0.25):
                return draw.tensor((), within=within, calm=draw.dtype.kind == COMPLEX, constant=True)
            return draw.scalar(within=within)

        return args(start=end(), end=end(), steps=draw.size())

    return generate


def _any_complex(case: Case) -> DType:
    ends = [case.args["start"], case.args["end"]]
    is_complex = [
        end.dtype.kind == COMPLEX if isinstance(end, TensorSpec) else isinstance(end, complex) for end in ends
    ]
    return complex64 if any(is_complex) else float32


def _truncated(exact: Array, certain: Any) -> Array:
    """`exact` as integers, without those that a rounding error in float32 could move to the next."""
    doubtful = np.abs(exact - np.round(exact)) <= 32 * float32.eps * np.abs(exact).max(initial=1)
    return np.ma.array(np.trunc(exact).astype(np.int64), mask=doubtful & ~np.asarray(certain))


def _linspace(start: Any, end: Any, steps: int, dtype: DType = float32, **_: Any) -> Array:
    points = np.linspace(np.asarray(start) + np.float64(0), np.asarray(end) + np.float64(0), steps)
    if dtype.inexact:
        return points
    whole = (int(end) - int(start)) % max(steps - 1, 1) == 0 and np.abs(points).max(initial=0) < 2**23
    result = _truncated(points, whole)
    result[-1:], result[:1] = end, start
    return result


def _logspace(start: Any, end: Any, steps: int, base: float = 10.0, dtype: DType = float32, **_: Any) -> Array:
    points = np.asarray(float(base) ** _linspace(start, end, steps))
    if dtype.inexact:
        return points
    fits = points <= dtype.max
    return np.ma.masked_where(~fits, _truncated(np.where(fits, points, 0), False))


def _end_values(case: Case) -> list[complex]:
    return [
        complex(end.array if isinstance(end, TensorSpec) else end) for end in (case.args["start"], case.args["end"])
    ]


def _step_traits(case: Case) -> dict[str, bool]:
    start, end = _end_values(case)
    return {"subnormal_step": 0 < abs(end - start) / (case.args["steps"] - 1) < (case.dtype or float32).tiny}


def _exponent_size(case: Case) -> int:
    """By how much the power magnifies the rounding of its exponent."""
    return math.ceil(2 * max(map(abs, _end_values(case))) * abs(math.log(case.kwargs.get("base", 10))))


# The distance between the ends is an intermediate value, which torch's accuracy note allows to overflow.
_spaced(
    "torch.linspace",
    _ends(lambda d: Range(d.min / 4, d.max / 4) if d.inexact else Range()),
    _linspace,
    _any_complex,
    traits=_step_traits,
)
_spaced(
    "torch.logspace",
    _ends(lambda d: Range(-30, 30) if d.inexact else Range(0, 6)),
    _logspace,
    _any_complex,
    options={"base": [2, 0.5, math.e, 10.0, 1.0]},
    accuracy=Accuracy(accumulates=True, stepwise=True, terms=_exponent_size),
)


def _frequencies(draw: Draw) -> Case:
    return args(n=draw.size(1)).options(d=draw.maybe(draw.scalar(float64, within=Range(nonzero=True), calm=True)))


_spaced(
    "torch.fft.fftfreq", _frequencies, lambda n, d=1, **_: np.fft.fftfreq(n, d), accuracy=ELEMENTWISE, dtypes=INEXACT
)
_spaced(
    "torch.fft.rfftfreq", _frequencies, lambda n, d=1, **_: np.fft.rfftfreq(n, d), accuracy=ELEMENTWISE, dtypes=FLOATS
)
