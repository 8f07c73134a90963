"""Special functions: the error, gamma and Bessel families, and orthogonal polynomials."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import mpmath
import numpy as np
from scipy import special

from ..accuracy import ELEMENTWISE
from ..case import Case, TensorSpec, args
from ..draw import Draw
from ..dtype import Array, DType, int64
from ..value import Range
from ._elementwise import (
    POSITIVE,
    TENSOR,
    TENSOR_OR_SCALAR,
    UNIT,
    Operand,
    analytic,
    binary,
    elementwise_op,
    operands,
)

# A sum of terms of order one, or an oscillating function, is accurate near its zeros only in absolute terms.
NEAR_ZEROS = ELEMENTWISE.but(floor=1.0)


def _unscaled(scaled: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """exp(|x|) times `scaled`, in two steps. SciPy's own i0 and i1 overflow before their results do."""
    return lambda x: np.where(
        np.isinf(x), scaled(np.sign(x)) * math.inf, scaled(x) * np.exp(abs(x) / 2) * np.exp(abs(x) / 2)
    )


def _with_limits(function: Callable[[Array], Array], low: float, high: float) -> Callable[[Array], Array]:
    """`function` with its limits at -inf and inf, where SciPy gives NaN."""
    return lambda x: np.where(np.isinf(x), np.where(x < 0, low, high), function(x))


def _between(low: float, high: float, referee: Callable[..., Any]) -> Callable[..., Any]:
    """`referee` for moderate arguments only, because mpmath's series take too long on others."""
    return lambda *values: referee(*values) if low <= min(values) and max(values) <= high else None


analytic("torch.erf", special.erf, aliases=["torch.special.erf"])
analytic("torch.erfc", special.erfc, aliases=["torch.special.erfc"])
analytic("torch.erfinv", special.erfinv, typical=UNIT, aliases=["torch.special.erfinv"])
analytic("torch.special.erfcx", special.erfcx)
analytic("torch.special.ndtr", special.ndtr)
analytic("torch.special.log_ndtr", special.log_ndtr)
analytic("torch.special.ndtri", special.ndtri, typical=Range(0, 1))
analytic("torch.special.entr", special.entr, typical=POSITIVE)
binary(
    "torch.special.xlog1py",
    lambda a, b: np.where((a == 0) & (b == b), 0, a * np.log1p(b)),
    TENSOR_OR_SCALAR,
    Operand(scalar=True, typical=Range(-1)),
    int_to_float=True,
)


def _is_pole(x: Array) -> Array:
    return np.asarray((x <= 0) & (x == np.floor(x)))


def _polygamma(n: int, x: Array) -> Array:
    if n == 0:
        return np.asarray(special.digamma(x))
    # SciPy sums one term for each unit below zero, so negative arguments are reflected.
    cotangent = np.polynomial.Polynomial([0, 1])
    for _ in range(n):
        cotangent = -cotangent.deriv() * np.polynomial.Polynomial([1, 0, 1])
    mirrored = special.polygamma(n, np.where(x < 0, 1 - x, x))
    fraction = x - np.rint(x)
    periodic = np.pi ** (n + 1) * cotangent(
        np.where(abs(fraction) == 0.5, 0, np.clip(1 / np.tan(np.pi * fraction), -1e300, 1e300))
    )
    result = np.where(x < 0, (-1) ** n * mirrored - periodic, mirrored)
    # The two sides of a pole agree only for odd n, and there is no limit at -inf.
    undefined = _is_pole(x) & ((n % 2 == 0) | np.isinf(x))
    return np.ma.masked_array(np.where(_is_pole(x), math.inf, result), undefined)


def _polygamma_inputs(draw: Draw) -> Case:
    return args(n=draw.choice([1, 0, 2, 3, 4, 7]), **operands({"input": TENSOR})(draw).args)


def _multigammaln_inputs(draw: Draw) -> Case:
    p = draw.choice([2, 1, 3, 5])
    # Documented as undefined unless every element is greater than (p - 1) / 2.
    domain = Range((p - 1) / 2 + 1 / 64) if p > 1 else Range(0, nonzero=True)
    return args(**operands({"input": Operand(within=domain)})(draw).args, p=p)


def _multigammaln(x: Array, p: int) -> Array:
    return np.asarray(p * (p - 1) / 4 * math.log(math.pi) + sum(_log_gamma(x - i / 2) for i in range(p)))


def _log_gamma(x: Array) -> Array:
    # SciPy overflows on subnormals, and gives -inf at -inf where C gives inf.
    return np.where(abs(x) < 1e-300, -np.log(abs(x)), np.where(np.isinf(x), math.inf, special.gammaln(x)))


def _zeta(x: Array, q: Array) -> Array:
    # The series is defined only where it converges and no term is infinite or complex.
    defined = (x > 1) & ((q > 0) | ((x == np.floor(x)) & ~_is_pole(q)))
    # SciPy sums one term for each unit below zero.
    defined &= (q > -1e4) & ((q > 0) | (x <= 1e6))
    result = np.where(q == math.inf, 0, special.zeta(x, np.where(defined, q, 1)))
    result = np.where(x > 1e6, q**-x, result)
    # At a pole in q the result does not depend on x, so it need not be NaN when x is.
    undefined = (x <= 1) | _is_pole(q) | (~defined & (x == x) & (q == q))
    return np.ma.masked_where(undefined, np.where(np.isnan(x) | np.isnan(q), np.nan, result))


def _log_gamma_of_smallest(case: Case) -> int:
    """The series is scaled by exp(-lgamma(a)), whose error is lgamma(a) ulps. SciPy's result has that error too."""
    a = case.tensors["input"].array.astype(np.float64)
    return math.ceil(-math.log(a.min(initial=1, where=a > 0)))


def _incomplete_gamma(name: str, alias: str, function: Callable[..., Array], upper: bool) -> None:
    def referee(a: float, x: float) -> Any:
        return mpmath.gammainc(a, *((x, mpmath.inf) if upper else (0, x)), regularized=True)

    slot = Operand(typical=POSITIVE)
    accuracy = ELEMENTWISE.but(accumulates=True, terms=_log_gamma_of_smallest)
    binary(name, function, slot, slot, accuracy=accuracy, referee=_between(1e-3, 200, referee), aliases=[alias])


analytic("torch.lgamma", _log_gamma, accuracy=NEAR_ZEROS, aliases=["torch.special.gammaln"])
analytic("torch.digamma", special.digamma, accuracy=NEAR_ZEROS, aliases=["torch.special.digamma", "torch.special.psi"])
elementwise_op(
    "torch.polygamma",
    _polygamma_inputs,
    ["input"],
    reference=_polygamma,
    accuracy=lambda case: ELEMENTWISE if case.args["n"] else NEAR_ZEROS,
    int_to_float=True,
    self_argument="input",
    cost=2,
    aliases=["torch.special.polygamma"],
)
elementwise_op(
    "torch.mvlgamma",
    _multigammaln_inputs,
    ["input"],
    reference=_multigammaln,
    accuracy=NEAR_ZEROS.but(stepwise=True),
    int_to_float=True,
    aliases=["torch.special.multigammaln"],
)
_incomplete_gamma("torch.igamma", "torch.special.gammainc", special.gammainc, upper=False)
_incomplete_gamma("torch.igammac", "torch.special.gammaincc", special.gammaincc, upper=True)
binary(
    "torch.special.zeta",
    _zeta,
    Operand(scalar=True, typical=Range(1)),
    Operand(scalar=True, typical=POSITIVE),
    int_to_float=True,
    cost=2,
)

for _name in ("i0", "special.i0", "special.modified_bessel_i0"):
    analytic(f"torch.{_name}", _unscaled(special.i0e))
for _name in ("i1", "modified_bessel_i1"):
    analytic(f"torch.special.{_name}", _unscaled(special.i1e))
analytic("torch.special.i0e", special.i0e)
analytic("torch.special.i1e", special.i1e)
for _order in (0, 1):
    for _name, _function in {"modified_bessel_k": "k{}", "scaled_modified_bessel_k": "k{}e"}.items():
        analytic(f"torch.special.{_name}{_order}", getattr(special, _function.format(_order)), typical=POSITIVE)
    analytic(f"torch.special.bessel_j{_order}", _with_limits(getattr(special, f"j{_order}"), 0, 0))
    analytic(
        f"torch.special.bessel_y{_order}",
        _with_limits(getattr(special, f"y{_order}"), math.nan, 0),
        typical=POSITIVE,
    )
analytic("torch.special.spherical_bessel_j0", _with_limits(lambda x: np.where(x == 0, 1, np.sin(x) / x), 0, 0))


def _airy(x: Array, *, precision: DType) -> Array:
    # SciPy gives NaN far from zero, where the leading asymptotic term is closer than the input's own rounding.
    oscillation = np.sin(2 / 3 * (-x) ** 1.5 + np.pi / 4) / np.sqrt(np.pi * np.sqrt(-x))
    result = np.where((x > 200) | np.isinf(x), 0, np.where(x < -1e6, oscillation, special.airy(x)[0]))
    # Where an ulp of the input moves the phase by a radian, any value within the amplitude is right.
    phase = (-x) ** 1.5
    return np.ma.masked_array(result, (phase * precision.accumulator.eps > 1) & (phase < precision.accumulator.max))


# Up to x = 2.09, where the asymptotic form takes over, the power series cancels by Bi(x) / Ai(x), which reaches 120.
_SERIES = ELEMENTWISE.but(accumulates=True, terms=lambda _: 120)
analytic("torch.special.airy_ai", _airy, accuracy=_SERIES, referee=_between(2, 110, mpmath.airyai))

HIGHEST_DEGREE = 24
# The polynomial of degree k + 1 from x, k and those of degrees k and k - 1.
Recurrence = Callable[[Array, int, Array, Array], Array]


def _polynomial_inputs(draw: Draw) -> Case:
    degree = Operand(scalar=True, within=Range(0, HIGHEST_DEGREE), dtype=int64)
    case = operands({"input": TENSOR, "n": degree})(draw)
    n = case.args["n"]
    if not isinstance(n, TensorSpec):
        return case
    if draw.flag(0.2, "operand"):
        return case.with_argument("input", draw.scalar())
    if draw.dtype.inexact and draw.flag(0.3, "dtype"):
        return case.with_argument("n", replace(n.holding(n.array, dtype=draw.dtype), fixed=True, constant=True))
    return case


def _polynomial(name: str, first: Callable[[Array], Array], step: Recurrence, shifted: bool = False) -> None:
    def reference(x: Array, n: Array, *, precision: DType) -> Array:
        x, n = np.broadcast_arrays(2 * x.astype(np.longdouble) - 1 if shifted else x.astype(np.longdouble), np.rint(n))
        before, current = np.ones_like(x), first(x)
        result = np.where(n == 0, before, current)
        for k in range(1, int(n.max(initial=0))):
            before, current = current, step(x, k, current, before)
            result = np.where(n == k + 1, current, result)
        # torch documents the recursion, which ends in inf - inf once a term overflows.
        overflows = (n > 1) & (x == x) & ~(abs(result) < precision.max / HIGHEST_DEGREE**2)
        return np.ma.masked_where(overflows, result.astype(np.float64))

    elementwise_op(
        f"torch.special.{name}",
        _polynomial_inputs,
        ["input", "n"],
        reference=reference,
        # The error of a three-term recursion grows with the square of the degree.
        accuracy=NEAR_ZEROS.but(accumulates=True, terms=lambda _: HIGHEST_DEGREE**2),
        int_to_float=True,
    )


_CHEBYSHEV: dict[str, Callable[[Array], Array]] = {
    "t": lambda x: x,
    "u": lambda x: 2 * x,
    "v": lambda x: 2 * x - 1,
    "w": lambda x: 2 * x + 1,
}
for _kind, _first in _CHEBYSHEV.items():
    for _prefix in ("", "shifted_"):
        _polynomial(f"{_prefix}chebyshev_polynomial_{_kind}", _first, lambda x, k, p, q: 2 * x * p - q, bool(_prefix))
# The docstrings of these four leave out the factors that depend on k, so the definitions that they name are used.
_polynomial("hermite_polynomial_h", lambda x: 2 * x, lambda x, k, p, q: 2 * x * p - 2 * k * q)
_polynomial("hermite_polynomial_he", lambda x: x, lambda x, k, p, q: x * p - k * q)
_polynomial("laguerre_polynomial_l", lambda x: 1 - x, lambda x, k, p, q: ((2 * k + 1 - x) * p - k * q) / (k + 1))
_polynomial("legendre_polynomial_p", lambda x: x, lambda x, k, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1))
