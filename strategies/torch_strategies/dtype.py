"""Dtypes and type promotion, described without torch so that they can judge it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
BOOL, INTEGER, FLOAT, COMPLEX = range(4)


@dataclass(frozen=True, eq=False)
class DType:
    """A torch dtype. `holder` is the NumPy dtype that holds its values exactly."""

    name: str
    kind: int
    bits: int
    holder: np.dtype[Any]
    min: float
    max: float
    eps: float = 0.0
    tiny: float = 0.0

    @property
    def inexact(self) -> bool:
        return self.kind >= FLOAT

    @property
    def real(self) -> "DType":
        return DTYPES[f"float{self.bits // 2}"] if self.kind == COMPLEX else self

    @property
    def widest(self) -> "DType":
        return (bool_, int64, float64, complex128)[self.kind]

    @property
    def accumulator(self) -> "DType":
        """What kernels compute in: float32 for the half types."""
        return promote(self, float32) if self.inexact else self

    def round(self, values: Any) -> Array:
        """`values` as this dtype would store them: integers wrap, floats round to nearest even."""
        array = np.asarray(values)
        if array.dtype.kind == "c" and self.kind in (INTEGER, FLOAT):
            array = array.real
        with np.errstate(all="ignore"):
            held = array.astype(self.holder)
            if self is bfloat16:
                bits = held.view(np.uint32)
                even = (bits + np.uint32(0x7FFF) + ((bits >> 16) & 1)) & np.uint32(0xFFFF0000)
                return np.where(held != held, np.float32("nan"), even.view(np.float32))
            if self is complex32:
                return held.reshape(-1).view(np.float32).astype(np.float16).astype("f").view("F").reshape(held.shape)
        return held

    def __repr__(self) -> str:
        return f"torch.{self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return dtype_named, (self.name,)


def _integer(name: str) -> DType:
    info = np.iinfo(name)
    return DType(name, INTEGER, info.bits, np.dtype(name), info.min, info.max)


def _inexact(name: str, kind: int, bits: int, holder: str, part: str) -> DType:
    info = np.finfo(part)
    return DType(
        name, kind, bits, np.dtype(holder), float(info.min), float(info.max), float(info.eps), float(info.tiny)
    )


_BFLOAT16_MAX = (2 - 2.0**-7) * 2.0**127
float32 = _inexact("float32", FLOAT, 32, "float32", "float32")
float64 = _inexact("float64", FLOAT, 64, "float64", "float64")
float16 = _inexact("float16", FLOAT, 16, "float16", "float16")
bfloat16 = DType("bfloat16", FLOAT, 16, np.dtype("float32"), -_BFLOAT16_MAX, _BFLOAT16_MAX, 2.0**-7, 2.0**-126)
complex32 = _inexact("complex32", COMPLEX, 32, "complex64", "float16")
complex64 = _inexact("complex64", COMPLEX, 64, "complex64", "float32")
complex128 = _inexact("complex128", COMPLEX, 128, "complex128", "float64")
int64, int32, int16, int8, uint8 = map(_integer, ("int64", "int32", "int16", "int8", "uint8"))
bool_ = DType("bool", BOOL, 8, np.dtype(bool), 0, 1)

FLOATS = (float32, float64, float16, bfloat16)
COMPLEXES = (complex64, complex128)
INTEGERS = (int64, int32, int16, int8, uint8)
# torch documents these as having limited support, and promotes them with no other integer.
WIDE_UNSIGNED = tuple(map(_integer, ("uint16", "uint32", "uint64")))
INEXACT = FLOATS + COMPLEXES
REALS = (*FLOATS, *INTEGERS, bool_)
PROMOTABLE = (*FLOATS, *INTEGERS, bool_, *COMPLEXES)
ALL = PROMOTABLE + WIDE_UNSIGNED
DTYPES = {dtype.name: dtype for dtype in (*ALL, complex32)}


def dtype_named(name: object) -> DType:
    """The dtype for "float32", "torch.float32" or `torch.float32`."""
    return DTYPES[str(name).removeprefix("torch.")]


def complex_of(dtype: DType) -> DType:
    return {float16: complex32, bfloat16: complex64, float32: complex64, float64: complex128}.get(dtype, dtype)


@cache
def promote(a: DType, b: DType) -> DType:
    """The smallest dtype of the higher kind that holds both."""
    low, high = sorted((a, b), key=lambda dtype: (dtype.kind, dtype.bits))
    if low is high or low.kind == BOOL or (high.inexact and not low.inexact):
        return high
    if high.kind == COMPLEX:
        return complex_of(promote(low.real, high.real))
    if low.bits < high.bits:
        return high
    return float32 if high.inexact else DTYPES[f"int{min(2 * high.bits, 64)}"]


def scalar_dtype(value: complex) -> DType:
    """The dtype that a Python scalar counts as in promotion."""
    return {bool: bool_, int: int64, float: float32, complex: complex64}[type(value)]


def result_type(dimensioned: Iterable[DType], zero_dim: Iterable[DType] = (), scalars: Iterable[DType] = ()) -> DType:
    """Promotion as torch documents it: a later group counts only if it is of a higher kind."""
    groups = [reduce(promote, group) for group in map(tuple, (scalars, zero_dim, dimensioned)) if group]
    return reduce(_outranked_by, groups)


def _outranked_by(weak: DType, strong: DType) -> DType:
    if weak.kind <= strong.kind:
        return strong
    return complex_of(strong) if strong.kind == FLOAT else weak


def can_cast(source: DType, target: DType) -> bool:
    return source.kind <= target.kind
