"""Elementwise ops of two or three operands."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from ..accuracy import COPY, ELEMENTWISE, EXACT, Accuracy
from ..case import OMIT, Case, common_dtype
from ..draw import Draw
from ..dtype import (
    COMPLEX,
    FLOAT,
    FLOATS,
    INTEGERS,
    Array,
    DType,
    bool_,
    complex_of,
    float16,
    float64,
)
from ..value import NONZERO, Range
from ._elementwise import (
    BASE,
    EXPONENT,
    FITTING,
    NOT_BOOL,
    TENSOR,
    TENSOR_OR_SCALAR,
    Operand,
    binary,
    boolean,
    elementwise,
    elementwise_op,
    factor,
    operands,
)

# Integer division by zero raises.
DIVISOR = Operand(scalar=True, within=lambda dtype: None if dtype.inexact else NONZERO)


def _scaled(case: Case) -> Accuracy:
    """The documented product of alpha and an operand may overflow the dtype, although the sum does not."""
    return ELEMENTWISE.but(degree=1, stepwise=True) if "alpha" in case.kwargs else ELEMENTWISE


def _times(alpha: Any, x: Array) -> Array:
    return x if alpha == 1 else x * (alpha if x.dtype.kind in "fc" else np.array(alpha).astype(x.dtype))


def _divide(a: Array, b: Array, rounding_mode: str | None = None) -> Array:
    if rounding_mode is None:
        return np.asarray(a / b)
    if rounding_mode == "floor":
        return np.asarray(a // b)
    return np.asarray(np.trunc(a / b) if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b)


def _rounds(case: Case) -> bool:
    return case.kwargs.get("rounding_mode") is not None


def _rounding_mode(draw: Draw, case: Case) -> Any:
    dtype = common_dtype(*case.args.values())
    if dtype in INTEGERS:
        # Without a mode, integers are only converted and go to the floating-point kernel.
        return draw.maybe(draw.choice(["trunc", "floor"]), 0.9)
    return draw.option(None, "trunc", "floor") if dtype in FLOATS else draw.option(None)


def _power(a: Array, b: Array) -> Array:
    if a.dtype.kind == "c":
        # NumPy takes a whole exponent by multiplying, which overflows on the way to a small result.
        return np.where(b == 0, 1, np.where(np.isfinite(a**b), a**b, np.exp(b * np.log(a))))
    # NumPy takes a single exponent of 0.5 for sqrt, which differs from C's pow at -inf.
    return np.where((a == -np.inf) & (b == 0.5), np.inf, a**b) if a.dtype.kind == "f" else np.asarray(a**b)


def _log_add_exp(a: Array, b: Array) -> Array:
    if a.dtype.kind != "c":
        return np.asarray(np.logaddexp(a, b))
    high, low = np.where(a.real < b.real, b, a), np.where(a.real < b.real, a, b)
    return np.asarray(high + special.log1p(np.exp(low - high)))


def _next_after(a: Array, b: Array, *, precision: DType) -> Array:
    if precision.name != "bfloat16":
        return np.asarray(np.nextafter(precision.round(a), precision.round(b)))
    step = np.where((b > a) == (a > 0), 1 << 16, -(1 << 16))
    moved = (a.astype(np.float32).view(np.uint32) + step).astype(np.uint32).view(np.float32)
    return np.where(
        np.isnan(a + 0 * np.sign(b)), np.nan, np.where(a == b, b, np.where(a == 0, np.sign(b) * 2.0**-133, moved))
    )


def _is_close(a: Array, b: Array, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Array:
    # Integers arrive rounded to float32, so large ones that look equal may differ by more than atol.
    unsure = (a == b) & (abs(a) >= 2**24) & np.isfinite(a) & (rtol == 0)
    return np.ma.masked_array(np.isclose(a + 0.0, b + 0.0, rtol, atol, equal_nan), unsure)


def _ldexp_inputs(draw: Draw) -> Case:
    case = operands({"input": TENSOR, "other": TENSOR})(draw)
    x, exponent = case.args.values()
    # torch says that these pairs are not implemented.
    lacking = {FLOAT: bool_, COMPLEX: float16}.get(x.dtype.kind) is exponent.dtype
    return case.with_argument("other", replace(exponent, dtype=x.dtype.real)) if lacking else case


def _ldexp(a: Array, b: Array) -> Array:
    # The power is taken in three parts, so that it overflows only if the result does.
    exponent = np.where(np.isfinite(b), np.clip(b.real, -3000, 3000), b.real)
    whole = np.nan_to_num(np.rint(exponent / 3), posinf=0, neginf=0)
    result = a * 2**whole * 2**whole * 2 ** (exponent - 2 * whole)
    return np.asarray(result * 2 ** (1j * b.imag) if b.dtype.kind == "c" else result)


def _complex(a: Array, b: Array) -> Array:
    result = np.empty(np.broadcast(a, b).shape, complex)
    result.real, result.imag = a, b
    return result


def _either_zero(extremum: Any) -> Any:
    """Of +0 and -0 either will do, as long as every path of the op picks the same."""
    return lambda a, b: np.ma.masked_array(extremum(a, b), (a == b) & (np.signbit(a) != np.signbit(b)))


def _x_log_y(a: Array, b: Array) -> Array:
    return np.where(np.isnan(b), np.nan, np.where(a == 0, 0, a * np.log(b)))


_ALPHA = {"alpha": factor}
binary(
    "torch.add",
    lambda a, b, alpha=1: a + _times(alpha, b),
    TENSOR_OR_SCALAR,
    accuracy=_scaled,
    options=_ALPHA,
    operator="{} + {}",
)
binary(
    "torch.sub",
    lambda a, b, alpha=1: a - _times(alpha, b),
    TENSOR_OR_SCALAR,
    accuracy=_scaled,
    options=_ALPHA,
    dtypes=NOT_BOOL,
    aliases=["torch.subtract"],
    operator="{} - {}",
)
binary("torch.rsub", lambda a, b, alpha=1: b - _times(alpha, a), accuracy=_scaled, options=_ALPHA, dtypes=NOT_BOOL)
binary("torch.mul", np.multiply, TENSOR_OR_SCALAR, aliases=["torch.multiply"], operator="{} * {}")
binary(
    "torch.div",
    _divide,
    TENSOR_OR_SCALAR,
    DIVISOR,
    int_to_float=lambda case: not _rounds(case),
    options={"rounding_mode": _rounding_mode},
    aliases=["torch.divide"],
    operator="{} / {}",
)
binary("torch.true_divide", np.divide, TENSOR_OR_SCALAR, int_to_float=True)
binary("torch.floor_divide", np.floor_divide, TENSOR_OR_SCALAR, DIVISOR, divides=True, operator="{} // {}")
binary("torch.fmod", np.fmod, right=DIVISOR, divides=True, accuracy=EXACT)
binary("torch.remainder", np.remainder, TENSOR_OR_SCALAR, DIVISOR, divides=True, operator="{} % {}")
binary("torch.pow", _power, BASE, EXPONENT, dtypes=NOT_BOOL, operator="{} ** {}")
binary(
    "torch.float_power",
    _power,
    BASE,
    promotes=lambda dtype: complex_of(float64) if dtype.kind == COMPLEX else float64,
    refusals={"the base given to float_power_": "float_power_ says that self must have the result's dtype"},
)
elementwise_op("torch.ldexp", _ldexp_inputs, ["input", "other"], reference=_ldexp, int_to_float=True)

binary("torch.atan2", np.arctan2, right=TENSOR, int_to_float=True, aliases=["torch.arctan2"])
binary("torch.hypot", np.hypot, right=TENSOR)
# A sum of two logarithms cancels near zero, so it is accurate relative to its inputs.
_LOG_SUM = ELEMENTWISE.but(floor=1.0)
binary("torch.logaddexp", _log_add_exp, right=TENSOR, accuracy=_LOG_SUM)
binary("torch.logaddexp2", np.logaddexp2, right=TENSOR, accuracy=_LOG_SUM)
binary("torch.xlogy", _x_log_y, TENSOR_OR_SCALAR, BASE, int_to_float=True, aliases=["torch.special.xlogy"])
# IEEE 754 leaves the sign bit of a NaN open, and conversions do not keep it.
binary("torch.copysign", np.copysign, right=Operand(scalar=True, within=Range()), int_to_float=True, accuracy=COPY)
binary("torch.nextafter", _next_after, right=TENSOR, accuracy=EXACT, mixed=False)
binary("torch.heaviside", lambda a, b: np.where(a == 0, b, a > 0), right=TENSOR, accuracy=EXACT, mixed=False)
binary("torch.complex", _complex, right=TENSOR, accuracy=COPY, mixed=False, result=complex_of)
# Documented as undefined for a negative or NaN abs, or an infinite angle.
binary(
    "torch.polar",
    lambda r, angle: _complex(r * np.cos(angle), r * np.sin(angle)),
    Operand(within=Range(0)),
    Operand(within=lambda dtype: Range(dtype.min, dtype.max)),
    mixed=False,
    result=complex_of,
)

binary("torch.maximum", _either_zero(np.maximum), right=TENSOR, accuracy=COPY)
binary("torch.minimum", _either_zero(np.minimum), right=TENSOR, accuracy=COPY)
binary("torch.fmax", np.fmax, right=TENSOR, accuracy=EXACT)
binary("torch.fmin", np.fmin, right=TENSOR, accuracy=EXACT)

for _name, _alias, _symbol, _function in [
    ("eq", "", "==", np.equal),
    ("ne", "not_equal", "!=", np.not_equal),
    ("lt", "less", "<", np.less),
    ("le", "less_equal", "<=", np.less_equal),
    ("gt", "greater", ">", np.greater),
    ("ge", "greater_equal", ">=", np.greater_equal),
]:
    _aliases = [f"torch.{_alias}"] if _alias else []
    binary(
        f"torch.{_name}", _function, accuracy=EXACT, result=boolean, aliases=_aliases, operator=f"{{}} {_symbol} {{}}"
    )
binary(
    "torch.isclose",
    _is_close,
    right=TENSOR,
    mixed=False,
    int_to_float=True,
    accuracy=ELEMENTWISE.but(degree=1, stepwise=True),
    result=boolean,
    options={"rtol": [0.3, 0.0], "atol": [0.7, 0.0], "equal_nan": [True, False]},
)

for _name, _symbol in {"and": "&", "or": "|", "xor": "^"}.items():
    binary(f"torch.logical_{_name}", getattr(np, f"logical_{_name}"), right=TENSOR, accuracy=EXACT, result=boolean)
    binary(f"torch.bitwise_{_name}", getattr(np, f"bitwise_{_name}"), TENSOR_OR_SCALAR, operator=f"{{}} {_symbol} {{}}")
    binary(f"torch.Tensor.__r{_name}__", getattr(np, f"bitwise_{_name}"))
# Shifting by a negative count, or by the dtype's width or more, is documented as undefined.
_COUNT = Operand(scalar=True, within=lambda dtype: Range(0, dtype.bits - 1))
binary("torch.bitwise_left_shift", np.left_shift, TENSOR_OR_SCALAR, _COUNT, dtypes=INTEGERS, operator="{} << {}")
binary("torch.bitwise_right_shift", np.right_shift, TENSOR_OR_SCALAR, _COUNT, dtypes=INTEGERS, operator="{} >> {}")
binary("torch.Tensor.__rlshift__", lambda a, b: b << a, Operand(within=_COUNT.within), dtypes=INTEGERS)
binary("torch.Tensor.__rrshift__", lambda a, b: b >> a, Operand(within=_COUNT.within), dtypes=INTEGERS)
binary("torch.gcd", np.gcd, right=TENSOR, divides=True)
# The multiple has to fit the dtype.
_FACTOR = Operand(within=lambda dtype: Range(-(dtype.max**0.5), dtype.max**0.5))
binary("torch.lcm", np.lcm, _FACTOR, _FACTOR, divides=True)

binary("torch.Tensor.__radd__", np.add)
binary("torch.Tensor.__rsub__", lambda a, b: b - a, dtypes=NOT_BOOL)
binary("torch.Tensor.__rmul__", np.multiply)
binary("torch.Tensor.__rdiv__", lambda a, b: b / a, int_to_float=True, aliases=["torch.Tensor.__rtruediv__"])
binary("torch.Tensor.__rfloordiv__", lambda a, b: b // a, Operand(within=DIVISOR.within))
binary("torch.Tensor.__rmod__", lambda a, b: b % a, Operand(within=DIVISOR.within))
binary("torch.Tensor.__rpow__", lambda a, b: _power(b, a), Operand(within=EXPONENT.within), BASE, dtypes=NOT_BOOL)


def _clamp_inputs(draw: Draw) -> Case:
    case = operands({"input": TENSOR, "min": TENSOR, "max": TENSOR})(draw)
    bounds = {name: case.args.pop(name) for name in ("min", "max")}
    if draw.flag(0.4, "operand"):
        bounds = {name: draw.scalar(case.args["input"].dtype) for name in bounds}
    return case.options(**bounds | draw.choice([{}, {"min": OMIT}, {"max": OMIT}]))


def _one_bound(draw: Draw) -> Case:
    # torch says that clamping a bool tensor by a bool scalar is not implemented.
    return operands({"input": TENSOR, "other": TENSOR if draw.dtype is bool_ else FITTING})(draw)


def _clamp(x: Array, min: Any = None, max: Any = None) -> Array:
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


def _lerp(start: Array, end: Array, weight: Array) -> Array:
    return np.asarray(start + weight * (end - start))


elementwise_op(
    "torch.clamp", _clamp_inputs, ["input", "min", "max"], reference=_clamp, accuracy=EXACT, aliases=["torch.clip"]
)
elementwise_op("torch.clamp_min", _one_bound, ["input", "other"], reference=np.maximum, accuracy=EXACT)
elementwise_op("torch.clamp_max", _one_bound, ["input", "other"], reference=np.minimum, accuracy=EXACT)
_THREE = {"input": TENSOR, "tensor1": TENSOR, "tensor2": TENSOR}
_FUSED = ELEMENTWISE.but(degree=2)
_VALUE = {"value": factor}
elementwise(
    "torch.addcmul",
    _THREE,
    reference=lambda x, a, b, value=1: x + _times(value, a) * b,
    accuracy=_FUSED,
    options=_VALUE,
)
elementwise(
    "torch.addcdiv", _THREE, reference=lambda x, a, b, value=1: x + value * a / b, accuracy=_FUSED, options=_VALUE
)
elementwise(
    "torch.lerp",
    {"input": TENSOR, "end": TENSOR, "weight": TENSOR_OR_SCALAR},
    mixed=False,
    reference=_lerp,
    accuracy=_FUSED.but(input_scale=True),
)
elementwise(
    "torch.where",
    {"condition": Operand(dtype=bool_), "input": TENSOR_OR_SCALAR, "other": TENSOR_OR_SCALAR},
    reference=np.where,
    accuracy=COPY,
    self_argument="input",
)
