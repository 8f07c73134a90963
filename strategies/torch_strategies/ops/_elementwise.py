"""What elementwise ops share: broadcasting, mixed dtypes, Python scalars and sweeps of special values."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from ..accuracy import ELEMENTWISE
from ..case import Case, TensorSpec, args, common_dtype
from ..catalog import op
from ..draw import Draw
from ..dtype import (
    BOOL,
    INTEGER,
    PROMOTABLE,
    Array,
    DType,
    bfloat16,
    bool_,
    complex32,
    complex64,
    float16,
    float32,
    int64,
    promote,
    scalar_dtype,
)
from ..entry import Generator, Op
from ..value import NONZERO, Range, Recipe, special_values, uniform

Bounds = Range | Callable[[DType], Range | None] | None
UNIT, POSITIVE = Range(-1, 1), Range(0)
_BEYOND_FLOAT16 = (1e5, 1e-8, -3e6, 1e-6)
# Integers that change if they pass through a double.
_BEYOND_FLOAT64 = (2**53 + 1, -(2**53) - 1, 2**62 + 3, -(10**18) - 7)


@dataclass(frozen=True)
class Operand:
    """`scalar` if a Python number is accepted too. `dtype` fixes it, and leaves the operand out of promotion.

    `must_fit` if the op refuses a number that the other operands' dtype cannot hold.
    """

    scalar: bool = False
    within: Bounds = None
    typical: Range | None = None
    dtype: DType | None = None
    must_fit: bool = False

    def bounds(self, dtype: DType) -> Range | None:
        return self.within(dtype) if callable(self.within) else self.within


TENSOR, TENSOR_OR_SCALAR = Operand(), Operand(scalar=True)
# torch.sub says to use ^ or logical_not() on bool tensors.
NOT_BOOL = [dtype for dtype in PROMOTABLE if dtype is not bool_]
FITTING = Operand(scalar=True, must_fit=True)
BASE = Operand(scalar=True, typical=POSITIVE)
# Integers may not be raised to negative integer powers.
EXPONENT = Operand(scalar=True, within=lambda dtype: None if dtype.inexact else Range(0, 100))


def same(dtype: DType) -> DType:
    return dtype


def boolean(_: DType) -> DType:
    return bool_


def real(dtype: DType) -> DType:
    return dtype.real


def sigmoid(x: Array) -> Array:
    """SciPy's expit takes no complex numbers."""
    return np.asarray(np.where(x.real > 0, 1 / (1 + np.exp(-x)), np.exp(x) / (1 + np.exp(x))))


def operands(slots: Mapping[str, Operand], *, mixed: bool = True) -> Generator:
    """Operands that broadcast against each other. `mixed` lets their dtypes differ."""

    def generate(draw: Draw) -> Case:
        sweep = not draw.calm and draw.flag(0.2, "sweep")
        # Kernels have paths of their own for a single number, so that meets every special value too.
        pairs = sweep and len(slots) > 1 and draw.flag(0.6, "sweep")
        count = len(special_values(draw.dtype))
        shape = (count * (count if pairs else 3),) if sweep else draw.shape()
        free = [name for name, slot in slots.items() if slot.dtype is None]
        main = draw.source.pick(free, "operand")
        drawn: dict[str, Any] = {}
        promoted = draw.dtype
        for place, (name, slot) in enumerate(slots.items()):
            single = name != main and not pairs and (sweep or draw.flag(0.12, "operand"))
            # A 0-d tensor has its own rank in promotion, which shows only beside another dtype.
            mixing = 0.6 if single else 0.25
            dtype = slot.dtype or (draw.partner_dtype(mixing) if mixed and name != main else draw.dtype)
            if name in free and dtype is not draw.dtype:
                dtype = dtype if promote(promoted, dtype) in draw.dtypes else draw.dtype
                promoted = promote(promoted, dtype)
            within = slot.bounds(dtype)
            if sweep and not single:
                drawn[name] = TensorSpec(shape, dtype, Recipe("sweep", place, slot.typical), draw.layout(dtype), within)
            elif slot.scalar and (len(slots) == 1 or name != main) and draw.flag(0.45, "operand"):
                drawn[name] = scalar_operand(draw, dtype, slot)
            elif single:
                drawn[name] = draw.tensor((), dtype, within=within, typical=slot.typical)
            else:
                own = draw.broadcastable(shape, 0.3 if len(slots) > 1 else 0)
                drawn[name] = draw.tensor(own, dtype, within=within, typical=slot.typical)
        common = common_dtype(*(drawn[name] for name in free))
        if _is_half_complex(common, drawn, draw):
            return Case(args={name: _without_halves(operand) for name, operand in drawn.items()})
        return Case(args=drawn | {name: _valid_as(common, drawn[name], slots[name]) for name in free})

    return generate


def scalar_operand(draw: Draw, dtype: DType, slot: Operand) -> Any:
    # A scalar is converted to the tensor's dtype, so it must be one that this dtype holds.
    promotes = dtype.kind > draw.dtype.kind and scalar_dtype((True, 1, 1.0, 1j)[dtype.kind]) in draw.dtypes
    dtype = dtype if promotes or slot.dtype else draw.dtype
    if dtype is float16 and not slot.must_fit and draw.style != draw.style.calm and draw.flag(0.5, "scalar"):
        # The exception: float16 kernels compute in float32, and loss scales and epsilons are out of float16's range.
        return draw.choice(_BEYOND_FLOAT16)
    unbounded = slot.bounds(dtype) in (None, NONZERO) and not slot.must_fit
    if dtype is int64 and unbounded and draw.style != draw.style.calm and draw.flag(0.4, "scalar"):
        return draw.choice(_BEYOND_FLOAT64)
    value = draw.scalar(dtype, within=slot.bounds(dtype) or (slot.typical if draw.calm else None))
    # An int in place of a float would leave an integer op, whose bounds are others.
    return value * 1.0 if dtype.inexact and not draw.dtype.inexact else value


def _is_half_complex(common: DType, drawn: Mapping[str, Any], draw: Draw) -> bool:
    """Whether a complex number meets a half-precision tensor in a dtype that cannot be tested.

    With float16 that is complex32, which few ops take. With bfloat16 it depends on the release.
    """
    if common is complex32:
        return common not in draw.dtypes
    tensors = [operand for operand in drawn.values() if isinstance(operand, TensorSpec)]
    return common is complex64 and common_dtype(*([t for t in tensors if t.shape] or tensors)) is bfloat16


def _without_halves(operand: Any) -> Any:
    is_half = isinstance(operand, TensorSpec) and operand.dtype in (float16, bfloat16)
    return replace(operand, dtype=float32) if is_half else operand


def _valid_as(common: DType, operand: Any, slot: Operand) -> Any:
    """A 0-d integer tensor wraps to the dtype of the other operands, and has to be in bounds after that."""
    if not isinstance(operand, TensorSpec) or operand.shape or common.kind != INTEGER or operand.dtype is common:
        return operand
    within = slot.bounds(common)
    return operand if within is None or within.holds(common.round(operand.array)) else operand.holding(1)


def _with_common_factors(generate: Generator) -> Generator:
    """Sometimes, integers that are small multiples of one large factor. Independent ones almost never are."""

    def related(draw: Draw) -> Case:
        if draw.dtype.kind != INTEGER or not draw.flag(0.25, "factor"):
            return generate(draw)
        shape, reach = draw.shape(), 3 if draw.dtype.bits == 8 else 9
        count, signed = math.prod(shape), draw.dtype.min < 0
        # The least common multiple fits the dtype too.
        factors = ((draw.dtype.max // reach**2) ** np.sqrt(uniform(draw.seed(), count))).astype(np.int64)
        multipliers = [m for m in range(-reach * signed, reach + 1) if m]

        def multiples() -> TensorSpec:
            chosen = np.take(multipliers, (uniform(draw.seed(), count) * len(multipliers)).astype(np.intp))
            return draw.literal((chosen * factors).reshape(shape))

        return args(input=multiples(), other=multiples())

    return related


def elementwise_op(name: str, generate: Generator, promoted: Sequence[str], **facts: Any) -> Op:
    """An elementwise op with a generator of its own. `promoted` names the operands that promote together."""

    def traits(case: Case) -> dict[str, Any]:
        values = [case.arguments[key] for key in promoted if key in case.arguments]
        tensors = [value for value in values if isinstance(value, TensorSpec)]
        return {
            "promoted": common_dtype(*values),
            "mixed": any(spec.dtype is not common_dtype(*values) for spec in tensors),
            "broadcasts_permuted_unit_dim": len({spec.shape for spec in tensors}) > 1
            and any(1 in spec.shape and spec.layout.order for spec in tensors),
            "tied": any(np.any(a.array == b.array) for a, b in combinations(tensors, 2)),
        }

    usual: dict[str, Any] = {"accuracy": ELEMENTWISE, "result": same, "operands": promoted, "traits": traits}
    return op(name, generate, elementwise=True, **usual | facts)


def elementwise(
    name: str, slots: Mapping[str, Operand], *, mixed: bool = True, divides: bool = False, **facts: Any
) -> Op:
    """`divides` if the result depends on the factors that two integer operands share."""
    promoted = [key for key, slot in slots.items() if slot.dtype is None]
    generate = operands(slots, mixed=mixed)
    return elementwise_op(name, _with_common_factors(generate) if divides else generate, promoted, **facts)


def unary(name: str, reference: Any, *, within: Bounds = None, typical: Range | None = None, **facts: Any) -> Op:
    return elementwise(name, {"input": Operand(within=within, typical=typical)}, reference=reference, **facts)


def analytic(name: str, reference: Any, **facts: Any) -> Op:
    """A unary op that computes integers in the default float dtype."""
    return unary(name, reference, int_to_float=True, **facts)


def binary(name: str, reference: Any, left: Operand = TENSOR, right: Operand = TENSOR_OR_SCALAR, **facts: Any) -> Op:
    return elementwise(name, {"input": left, "other": right}, reference=reference, **facts)


def fitting_scalar(draw: Draw, case: Case) -> Any:
    """A moderate scalar that the dtype of every tensor holds."""
    tensors = [spec.dtype for spec in case.tensors.values() if spec.dtype in PROMOTABLE and spec.dtype.kind != BOOL]
    narrowest = min(tensors, key=lambda dtype: (dtype.kind, dtype.min, -dtype.max), default=draw.dtype)
    unsigned = any(dtype.min == 0 for dtype in tensors)
    return draw.scalar(narrowest, within=Range(0) if unsigned else None, calm=True)


def factor(draw: Draw, case: Case) -> Any:
    """An optional `alpha` or `value`."""
    return draw.maybe(fitting_scalar(draw, case))
