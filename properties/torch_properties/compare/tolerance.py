"""The error that one comparison allows, and the inputs at which it can prove nothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from torch_strategies.accuracy import Accuracy
from torch_strategies.dtype import Array, DType, float16

BUDGET, HALF_BUDGET = 32, 4
# Kernels are backward stable to a few ulps, so the spread needs less room than the result's own rounding.
SPREAD_BUDGET = 8
# Room for constant factors, such as alpha, in an intermediate value.
HEADROOM = 16


@dataclass
class Tolerance:
    """`dtype` is the coarsest one involved, `terms` the most that one element sums, and `inputs` the inexact inputs.

    `pointwise` says that the inputs broadcast to the result, so that each element is judged by its own.
    `paths` is 2 when both sides are computed by torch, each with its own error.
    `has_float16` says that float16, with its short range, is involved although bfloat16 is coarser.
    """

    accuracy: Accuracy
    dtype: DType
    terms: int
    inputs: Sequence[Array]
    pointwise: bool = False
    gradient: bool = False
    paths: int = 1
    has_float16: bool = False

    def allowed(self, expected: Array, spread: Any = 0.0) -> Array:
        accuracy, eps = self.accuracy, self.dtype.eps
        scale = _finite_magnitude(expected)
        if accuracy.normwise and not self.pointwise:
            scale = np.maximum(scale, scale.max(initial=0))
        if accuracy.input_scale:
            scale = np.maximum(scale, np.minimum(self._over_inputs(_finite_magnitude), accuracy.input_cap))
        if accuracy.floor:
            scale = np.maximum(scale, accuracy.floor)
        if self.gradient and not self.pointwise:
            # At a tie, which element gets the gradient is arbitrary, and few reruns cannot visit them all.
            spread = np.max(spread)
        growth = 0.0
        if accuracy.accumulates:
            growth = self.terms * (self.dtype if accuracy.stepwise else self.dtype.accumulator).eps / eps
            # Backward formulas are compositions that round after every step, also while they sum.
            growth += min(math.sqrt(self.terms), 8) * self.gradient
        budget = HALF_BUDGET if self.dtype.real.bits == 16 else BUDGET
        # Kernels may flush subnormals, but float16 is computed in float32, where its own are normal.
        tiny = self.dtype.tiny * (eps if self.dtype.real is float16 else 1)
        tiny = max(tiny, self.has_float16 * float16.tiny * float16.eps)
        bound = (budget + growth) * (eps * scale + tiny) + (min(budget, SPREAD_BUDGET) + growth) * spread
        return np.asarray(self.paths * bound)

    def excused(self, got: Array, expected: Array) -> Any:
        """Where a difference says nothing about the op.

        torch's "Numerical accuracy" note allows a result to overflow when an intermediate value would. Complex
        arithmetic on infinities and NaN has no documented result, and neither has the way that they spread through
        the backward pass of an op that mixes elements.
        """
        complex_ = any(array.dtype.kind == "c" for array in (*self.inputs, expected))
        degree = max(self.accuracy.degree, 2 * (complex_ or self.gradient))
        if not degree:
            return np.False_
        excused = self._leaves_range(self.dtype.accumulator, degree)
        if (self.has_float16 or self.dtype.real is float16) and (self.accuracy.stepwise or self.gradient):
            lost = ~np.isfinite(got) | ~np.isfinite(expected) | (got == 0) | (expected == 0)
            excused = excused | (lost & self._leaves_range(float16, degree))
            if degree >= 2:
                # A product with a subnormal factor loses digits, which a later step may scale up.
                subnormal = self._over_inputs(lambda array: (array != 0) & (np.abs(array) < float16.tiny))
                excused = excused | (subnormal & np.isfinite(got) & np.isfinite(expected))
            # A subnormal on the way loses digits. Only an element that stands alone can be excused for that.
            excused = excused | (self.gradient and self.pointwise and self._leaves_range(float16, degree))
            # The derivative can overflow before a small incoming gradient scales it down.
            excused = excused | (self.gradient & np.isinf(got) & (np.abs(expected) > HEADROOM))
        elif self.has_float16 and not self.pointwise:
            # A term that overflows when it is cast may or may not meet one of the other sign.
            too_large = self._over_inputs(lambda array: _finite_magnitude(array) > float16.max)
            excused = excused | (too_large & ~np.isfinite(got) & ~np.isfinite(expected))
        if self.gradient:
            # Where there is no finite derivative, the autograd notes promise no particular value.
            excused = excused | (~np.isfinite(got) & ~np.isfinite(expected))
        if complex_:
            # At the edge of the range, whether the a * c - b * d of a product overflows depends on how it is fused.
            edge = (
                np.maximum(_finite_magnitude(got / 2), _finite_magnitude(expected / 2))
                > self.dtype.accumulator.max / HEADROOM
            )
            excused = excused | (edge & (np.isfinite(got) != np.isfinite(expected)))
        if complex_ or (self.gradient and not self.pointwise):
            affected = complex_ or ~np.isfinite(got) | ~np.isfinite(expected)
            return excused | (affected & self._over_inputs(lambda array: ~np.isfinite(array)))
        if degree >= 2 and not self.gradient:
            # Whether inf - inf comes up depends on the order of the terms.
            return excused | (self._over_inputs(np.isinf) & ~np.isfinite(got) & ~np.isfinite(expected))
        return excused

    def _over_inputs(self, measure: Any) -> Any:
        measures = [measure(array) for array in self.inputs]
        return reduce(np.maximum, measures if self.pointwise else [m.max() for m in measures if m.size], np.False_)

    def _leaves_range(self, dtype: DType, degree: float) -> Any:
        def exponents(array: Array) -> Array:
            magnitude = np.maximum(_finite_magnitude(array.real), _finite_magnitude(array.imag))
            return np.log(np.where(magnitude > 0, magnitude, 1))

        top, bottom = math.log(dtype.max / HEADROOM / self.terms), -math.log(dtype.tiny * HEADROOM)
        if math.isinf(degree):
            return np.bool_(any(e[e > 0].sum() > top or -e[e < 0].sum() > bottom for e in map(exponents, self.inputs)))
        overflows = self._over_inputs(lambda array: degree * exponents(array) > top)
        return overflows | (degree >= 2 and self._over_inputs(lambda array: -degree * exponents(array) > bottom))


def _finite_magnitude(array: Array) -> Array:
    magnitude = np.abs(array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False))
    return np.where(np.isfinite(magnitude), magnitude, 0.0)
