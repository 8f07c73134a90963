"""Accuracy classes: what an op promises. The bound itself comes from each input."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from .case import Case


@dataclass(frozen=True)
class Accuracy:
    """One of the four classes below, with what else is true of the op's arithmetic.

    degree: the highest power of its inputs that any plain algorithm forms: 1 for a sum, 2 for a norm or matrix product,
        `math.inf` for a product of all elements. Inputs at which that leaves the dtype's range prove nothing. With 0
        the op is one function, which must get every representable result right.
    stepwise: the op is documented as a composition or as adding into its output, so every step rounds to the dtype.
    floor: the least scale of a normwise result, where the formula has a constant term (the 1 in `1 + erf`).
    input_scale: a normwise result is measured against the inputs' magnitude too, up to `input_cap`.
    stable_in_norm: the op is backward stable only in the norm of each matrix, as LAPACK's routines are, so the spread
        moves each element by an ulp of its matrix's largest.
    masks: the tensors in which -inf means "leave out", so that it excuses nothing.
    terms: the most terms that one element sums, where that exceeds both the longest dim and inputs per output.
    """

    exact: bool = False
    signed_zero: bool = False
    normwise: bool = False
    accumulates: bool = False
    degree: float = 0
    stepwise: bool = False
    floor: float = 0.0
    input_scale: bool = False
    input_cap: float = math.inf
    stable_in_norm: bool = False
    masks: tuple[str, ...] = ()
    terms: Callable[[Case], int] | None = None

    def but(self, **changes: Any) -> "Accuracy":
        return replace(self, **changes)


EXACT = Accuracy(exact=True)
COPY = Accuracy(exact=True, signed_zero=True)
ELEMENTWISE = Accuracy()
NORMWISE = Accuracy(normwise=True, accumulates=True, degree=2)
ACCUMULATING = Accuracy(accumulates=True, degree=2)
