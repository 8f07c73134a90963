"""Elementwise ops of one tensor."""

import math
from typing import Any

import numpy as np
from scipy import special

from ..accuracy import COPY, ELEMENTWISE, EXACT
from ..case import Case, Named
from ..draw import Draw
from ..dtype import COMPLEXES, DTYPES, INTEGER, Array, DType
from ..value import Range
from ._elementwise import POSITIVE, UNIT, analytic, boolean, real, sigmoid, unary


def _by_parts(function: Any, x: Array) -> Array:
    if x.dtype.kind != "c":
        return np.asarray(function(x))
    result = np.empty_like(x)
    result.real, result.imag = function(x.real), function(x.imag)
    return result


def _log1p(x: Array) -> Array:
    # NumPy's complex log1p is log(1 + x), which loses small arguments.
    return np.asarray(special.log1p(x))


def _round(x: Array, decimals: int = 0) -> Array:
    scale = 10.0 ** abs(decimals)
    return x if x.dtype.kind != "f" else np.rint(x * scale) / scale if decimals >= 0 else np.rint(x / scale) * scale


def _sinc(x: Array, *, precision: DType) -> Array:
    # Where rounding pi * x moves it by a radian, a complex result may have any phase.
    any_phase = (x.dtype.kind == "c") & (abs(x.real) * precision.eps > 1)
    return np.ma.masked_array(np.where(x == 0, 1, np.sin(np.pi * x) / (np.pi * x)), any_phase)


def _logit(x: Array, eps: float | None = None) -> Array:
    return np.asarray(special.logit(x if eps is None else np.clip(x, eps, 1 - eps)))


def _nan_to_num(x: Array, *, precision: DType, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Array:
    top, bottom = precision.max if posinf is None else posinf, precision.min if neginf is None else neginf
    return _by_parts(lambda part: np.nan_to_num(part, nan=nan or 0.0, posinf=top, neginf=bottom), x)


def _angle(x: Array) -> Array:
    """The documentation does not say whether a real -0.0 is negative. torch 2.13 gives 0 for it, and 2.16 pi."""
    return np.angle(x) if x.dtype.kind == "c" else np.ma.masked_array(np.angle(x), (x == 0) & np.signbit(x))


def _conjugate(x: Array) -> Array:
    return x.conj() if x.dtype.kind == "c" else x


def _integral(function: Any) -> Any:
    return lambda x: function(x) if x.dtype.kind == "f" else x


analytic("torch.acos", np.arccos, typical=UNIT, aliases=["torch.arccos"])
analytic("torch.acosh", np.arccosh, typical=Range(1), aliases=["torch.arccosh"])
analytic("torch.asin", np.arcsin, typical=UNIT, aliases=["torch.arcsin"])
analytic("torch.asinh", np.arcsinh, aliases=["torch.arcsinh"])
analytic("torch.atan", np.arctan, aliases=["torch.arctan"])
analytic("torch.atanh", np.arctanh, typical=UNIT, aliases=["torch.arctanh"])
analytic("torch.cos", np.cos)
analytic("torch.cosh", np.cosh)
analytic("torch.sin", np.sin)
analytic("torch.sinh", np.sinh)
analytic("torch.tan", np.tan)
analytic("torch.tanh", np.tanh)
analytic("torch.exp", np.exp)
analytic("torch.exp2", np.exp2, aliases=["torch.special.exp2"])
analytic("torch.expm1", np.expm1, aliases=["torch.special.expm1"])
analytic("torch.log", np.log, typical=POSITIVE)
analytic("torch.log10", np.log10, typical=POSITIVE)
analytic("torch.log2", np.log2, typical=POSITIVE)
analytic("torch.log1p", _log1p, typical=Range(-1), aliases=["torch.special.log1p"])
analytic("torch.sqrt", np.sqrt, typical=POSITIVE)
analytic("torch.rsqrt", lambda x: 1 / np.sqrt(x), typical=POSITIVE)
analytic("torch.reciprocal", lambda x: 1 / x)
analytic("torch.sigmoid", sigmoid, aliases=["torch.special.expit"])
analytic("torch.sinc", _sinc, aliases=["torch.special.sinc"])
analytic("torch.deg2rad", np.deg2rad)
analytic("torch.rad2deg", np.rad2deg)
analytic(
    "torch.logit", _logit, typical=Range(0, 1), options={"eps": [0.25, 2.0**-7, None]}, aliases=["torch.special.logit"]
)
analytic("torch.angle", _angle, result=real)
unary("torch.square", lambda x: x * x, result=None)

unary(
    "torch.abs",
    np.abs,
    accuracy=ELEMENTWISE.but(signed_zero=True),
    result=real,
    aliases=["torch.absolute"],
    operator="abs({})",
)
unary("torch.neg", np.negative, accuracy=COPY, aliases=["torch.negative"], operator="-{}")
unary("torch.positive", np.positive, accuracy=COPY, aliasing=True, operator="+{}")
unary("torch.bitwise_not", np.invert, accuracy=EXACT, operator="~{}")
unary("torch.logical_not", np.logical_not, accuracy=EXACT, result=boolean)
# The sign of NaN is not documented; torch gives 0.
unary("torch.sign", lambda x: (x > 0).astype(int) - (x < 0), accuracy=EXACT)
unary("torch.sgn", lambda x: np.where(x == 0, 0, x / abs(x)) if x.dtype.kind == "c" else (x > 0).astype(int) - (x < 0))
# IEEE 754 leaves the sign bit of a NaN open, and conversions do not keep it.
unary("torch.signbit", np.signbit, within=Range(), accuracy=EXACT, result=boolean)
unary("torch.ceil", _integral(np.ceil), accuracy=EXACT)
unary("torch.floor", _integral(np.floor), accuracy=EXACT)
unary("torch.trunc", _integral(np.trunc), accuracy=EXACT, aliases=["torch.fix"])
unary("torch.frac", lambda x: x - np.trunc(x), accuracy=EXACT)
unary("torch.frexp", np.frexp, accuracy=EXACT, result=None)
unary(
    "torch.round",
    _round,
    # With decimals, the docs warn that low-precision dtypes overflow easily and that the method is inexact.
    accuracy=lambda case: ELEMENTWISE.but(degree=2, stepwise=True) if case.kwargs.get("decimals") else EXACT,
    options={"decimals": lambda draw, _: draw.maybe(draw.choice([0, 1, 2, -1]), 0.4 * draw.dtype.inexact)},
    aliases=["torch.special.round"],
)
_REPLACEMENTS = [2.0, -3.5, None]
unary(
    "torch.nan_to_num",
    _nan_to_num,
    accuracy=EXACT,
    options={"nan": _REPLACEMENTS, "posinf": _REPLACEMENTS, "neginf": _REPLACEMENTS},
)

unary("torch.isfinite", np.isfinite, accuracy=EXACT, result=boolean)
unary("torch.isinf", np.isinf, accuracy=EXACT, result=boolean)
unary("torch.isnan", np.isnan, accuracy=EXACT, result=boolean)
unary("torch.isneginf", lambda x: x == -math.inf, accuracy=EXACT, result=boolean)
unary("torch.isposinf", lambda x: x == math.inf, accuracy=EXACT, result=boolean)
unary("torch.isreal", lambda x: x.imag == 0, accuracy=EXACT, result=boolean)

unary("torch.conj", _conjugate, accuracy=COPY, aliasing=True)
unary(
    "torch.conj_physical",
    _conjugate,
    accuracy=COPY,
    aliasing=True,
    refusals={"not implemented for 'UInt": "torch documents limited support for the wide unsigned dtypes"},
)
unary("torch.real", np.real, accuracy=COPY, result=real, aliasing=True)
unary("torch.imag", np.imag, accuracy=COPY, result=real, aliasing=True, dtypes=COMPLEXES)
unary(
    "torch.fill",
    lambda x, value: np.full(x.shape, value),
    accuracy=EXACT,
    options={"value": lambda draw, _: draw.scalar()},
)


def _memory_format(draw: Draw, case: Case) -> Named:
    by_rank = {4: ["channels_last"], 5: ["channels_last_3d"]}.get(case.tensors["input"].ndim, [])
    return draw.maybe(Named("torch." + draw.choice(["preserve_format", "contiguous_format", *by_rank])), 0.3)


def _conversion(method: str, target: DType) -> None:
    def representable(source: DType) -> Range | None:
        # C++ leaves it undefined what a float that is out of an integer type's range converts to.
        return Range(target.min / 2, target.max / 2) if source.inexact and target.kind == INTEGER else None

    unary(
        f"torch.Tensor.{method}",
        lambda x, memory_format=None: x.astype(bool) if target.kind == 0 else target.round(x),
        within=representable,
        # Wide types reach the half types by way of float32, and so may round twice.
        accuracy=ELEMENTWISE if target.real.bits == 16 and target.inexact else COPY,
        result=lambda _: target,
        options={"memory_format": _memory_format},
        # channels_last is documented for one rank only, and these two properties change the rank.
        exempt_when=lambda law, case: (
            "needs its rank" if law in ("batch", "vmap") and "memory_format" in case.kwargs else None
        ),
        aliasing=True,
    )


for _method, _target in {
    "bfloat16": "bfloat16", "bool": "bool", "byte": "uint8", "cdouble": "complex128", "cfloat": "complex64",
    "chalf": "complex32", "char": "int8", "double": "float64", "float": "float32", "half": "float16",
    "int": "int32", "long": "int64", "short": "int16",
}.items():  # fmt: skip
    _conversion(_method, DTYPES[_target])
