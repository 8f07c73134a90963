"""Window functions: those of torch.signal.windows, and the older torch.*_window."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from ..accuracy import Accuracy
from ..case import OMIT, Case, args
from ..catalog import op
from ..draw import Draw
from ..dtype import FLOATS, Array, float32, float64
from ..entry import Generator
from ._factory import UNPINNED, as_asked, new, promised


def _steepness(case: Case) -> int:
    """By how much a window magnifies the rounding of a position: by its angles, beta, or length over width."""
    if "kaiser" in case.op:
        return 8 + math.ceil(float(case.arguments.get("beta", 12)))
    width = case.kwargs.get("std", case.kwargs.get("tau", 1))
    return 8 + math.ceil(case.args["M"] / width) if case.op.endswith(("gaussian", "exponential")) else 8


# A window is a formula in several steps, whose peak is 1.
WINDOW = Accuracy(normwise=True, floor=1, accumulates=True, stepwise=True, terms=_steepness)
_BETAS = (5.0, 0.0, 0.5, 12.0, 30.0, 100.0)
Profile = Callable[..., Array]


def _sampled(profile: Profile, length: int, symmetric: bool, *positional: Any, **keywords: Any) -> Array:
    """`profile` takes the positions and the span that they lie in. A periodic window lacks the span's last point."""
    if length <= 1 and "center" not in keywords:
        return np.ones(length)
    return profile(np.arange(length), length - symmetric, *positional, **keywords)


def _cosines(n: Array, span: int, a: Sequence[float]) -> Array:
    return np.asarray(sum((-1) ** i * weight * np.cos(2 * np.pi * i * n / span) for i, weight in enumerate(a)))


def _hann(n: Array, span: int) -> Array:
    return _cosines(n, span, (0.5, 0.5))


def _hamming(n: Array, span: int, alpha: float = 0.54, beta: float = 0.46) -> Array:
    return _cosines(n, span, (alpha, beta))


def _blackman(n: Array, span: int) -> Array:
    return _cosines(n, span, (0.42, 0.5, 0.08))


def _bartlett(n: Array, span: int) -> Array:
    return np.asarray(1 - np.abs(2 * n / span - 1))


def _kaiser(n: Array, span: int, beta: float = 12.0) -> Array:
    return np.asarray(special.i0(beta * np.sqrt(1 - (2 * n / span - 1) ** 2)) / special.i0(beta))


def _exponential(n: Array, span: int, center: float | None = None, tau: float = 1.0) -> Array:
    return np.asarray(np.exp(-np.abs(n - (span / 2 if center is None else center)) / tau))


def _older(name: str, profile: Profile, **parameters: Sequence[float]) -> None:
    def generate(draw: Draw) -> Case:
        # Each overload adds one positional argument to the one before.
        optional = {"periodic": draw.choice([False, True])} | {k: draw.choice(v) for k, v in parameters.items()}
        return args(window_length=draw.size(), **dict(list(optional.items())[: draw.integer(0, len(optional))]))

    def values(length: int, periodic: bool = True, *given: float, **_: Any) -> Array:
        return _sampled(profile, length, not periodic, *given)

    op(
        f"torch.{name}_window",
        new(generate),
        accuracy=WINDOW,
        dtypes=FLOATS,
        undrawn=UNPINNED,
        **promised(values, **as_asked()),
    )


_older("hann", _hann)
_older("hamming", _hamming, alpha=(0.5, 0.54, 1.0, 0.0), beta=(0.5, 0.46, -0.25, 0.0))
_older("blackman", _blackman)
_older("bartlett", _bartlett)
_older("kaiser", _kaiser, beta=_BETAS)


def _length(draw: Draw) -> Case:
    return args(M=draw.size()).options(sym=draw.option(False, True))


def _exponential_input(draw: Draw) -> Case:
    case = _length(draw)
    # A symmetric window refuses any centre but its own.
    center = draw.option(0.0, 1.0, 2.5, -1.0, case.args["M"] / 2) if case.kwargs.get("sym") is False else OMIT
    return case.options(center=center, tau=draw.option(3.0, 0.5, 100.0, 0.01))


def _coefficients(draw: Draw, case: Case) -> list[float]:
    return [draw.choice([0.5, 0.25, 1.0, 0.0, -0.3]) for _ in range(draw.integer(1, 4))]


def _signal(name: str, profile: Profile, inputs: Generator = _length, **options: Any) -> None:
    def values(length: int, sym: bool = True, **keywords: Any) -> Array:
        own = {
            key: value for key, value in keywords.items() if key not in ("dtype", "layout", "device", "requires_grad")
        }
        return _sampled(profile, length, sym, **own)

    facts = promised(values, **as_asked())
    op(
        f"torch.signal.windows.{name}",
        new(inputs),
        options=options,
        accuracy=WINDOW,
        dtypes=(float32, float64),
        **facts,
    )


_signal("bartlett", _bartlett)
_signal("blackman", _blackman)
_signal("cosine", lambda n, span: np.sin(np.pi * (n + 0.5) / (span + 1)))
_signal("exponential", _exponential, _exponential_input)
_signal("gaussian", lambda n, span, std=1.0: np.exp(-(((n - span / 2) / std) ** 2) / 2), std=[3.0, 0.5, 50.0, 0.01])
_signal("general_cosine", _cosines, a=_coefficients)
_signal("general_hamming", lambda n, span, alpha=0.54: _hamming(n, span, alpha, 1 - alpha), alpha=[0.5, 0.75, 1.0, 0.0])
_signal("hamming", _hamming)
_signal("hann", _hann)
_signal("kaiser", _kaiser, beta=_BETAS)
_signal("nuttall", lambda n, span: _cosines(n, span, (0.3635819, 0.4891775, 0.1365995, 0.0106411)))
