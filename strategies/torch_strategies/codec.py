"""Cases to and from JSON data. Decoding accepts only plain data, so a saved case can never carry code."""

import keyword
import math
import re
from dataclasses import fields
from typing import Any

import numpy as np

from .case import Built, Case, Named, TensorSpec, variable
from .dtype import Array, DType, dtype_named
from .layout import ORDERS, PLAIN, Layout
from .value import Range

MAX_ELEMENTS = 1 << 26
_NAMED = re.compile(r"device|generator|torch(\.[A-Za-z]\w*)+")
_FLAGS = ("fixed", "scalable", "structure", "constant", "host")
_GROUPS = ("args", "kwargs", "init", "state", "setup")


def encode(case: Case) -> dict[str, Any]:
    data: dict[str, Any] = {"op": case.op, "dtype": case.dtype.name if case.dtype else None}
    for group in _GROUPS:
        if arguments := getattr(case, group):
            data[group] = {name: _encode(value) for name, value in arguments.items()}
    return data if case.training is None else data | {"training": case.training}


def decode(data: Any) -> Case:
    """The case that `encode` gave `data` for. Raises ValueError on anything else."""
    try:
        if unknown := set(data) - {field.name for field in fields(Case)}:
            raise ValueError(f"unknown field {min(unknown)!r}")
        groups = {group: {_name(k): _decode(v) for k, v in data.get(group, {}).items()} for group in _GROUPS}
        training = None if data.get("training") is None else bool(data["training"])
        return Case(op=str(data["op"]), training=training, dtype=dtype_named(data["dtype"]), **groups)
    except (KeyError, TypeError, AttributeError, IndexError, OverflowError) as error:
        raise ValueError(f"not a case: {type(error).__name__} {error}") from error


def _name(key: str) -> str:
    if not variable(key).isidentifier() or keyword.iskeyword(key):
        raise ValueError(f"{key!r} is not an argument name")
    return key


def _number(value: Any) -> Any:
    if isinstance(value, complex):
        return repr(value.real) + ("" if repr(value.imag)[0] == "-" else "+") + repr(value.imag) + "j"
    return repr(value) if isinstance(value, float) and not math.isfinite(value) else value


def _encode(value: Any) -> Any:
    match value:
        case TensorSpec():
            return _encode_tensor(value)
        case Layout():
            return {"layout": _encode_layout(value)}
        case DType():
            return {"dtype": value.name}
        case Named():
            return {"named": value.path}
        case Built():
            return {
                "built": value.path,
                "args": _encode(list(value.args)),
                "kwargs": {k: _encode(v) for k, v in value.kwargs.items()},
            }
        case tuple():
            return {"tuple": _encode(list(value))}
        case list():
            return [_encode(item) for item in value]
        case slice():
            return {"slice": [value.start, value.stop, value.step]}
        case complex():
            return {"complex": _number(value)}
        case float() if not math.isfinite(value):
            return {"float": repr(value)}
    return {"ellipsis": True} if value is ... else value


def _encode_layout(layout: Layout) -> dict[str, Any]:
    return {name: value for name, value, plain in zip(Layout._fields, layout, PLAIN, strict=True) if value != plain}


def period(flat: Array) -> Array:
    """The first element if all are alike bit for bit, or else all of them."""
    return flat[:1] if flat.tobytes() == flat[:1].tobytes() * flat.size else flat


def _encode_tensor(spec: TensorSpec) -> dict[str, Any]:
    values = [_number(value) for value in period(spec.array.ravel()).tolist()]
    data = {"tensor": list(spec.shape), "dtype": spec.dtype.name, "values": values}
    extras = {"layout": _encode_layout(spec.layout), "within": spec.within and list(map(_number, spec.within))}
    return data | {key: value for key, value in (extras | {f: getattr(spec, f) for f in _FLAGS}).items() if value}


def _decode(data: Any) -> Any:
    match data:
        case list():
            return [_decode(item) for item in data]
        case {"tensor": _}:
            return _decode_tensor(data)
        case {"layout": layout}:
            return _decode_layout(layout)
        case {"dtype": name}:
            return dtype_named(name)
        case {"named": str(path)} if _NAMED.fullmatch(path):
            return Named(path)
        case {"built": str(path), "args": list(items), "kwargs": dict(named)} if re.fullmatch(
            r"torch\.(nn\.[A-Z]\w*|ones|zeros)", path
        ):
            return Built(path, tuple(_decode(items)), {_name(key): _decode(value) for key, value in named.items()})
        case {"tuple": list(items)}:
            return tuple(_decode(items))
        case {"slice": list(bounds)}:
            return slice(*(None if bound is None else int(bound) for bound in bounds))
        case {"complex": text}:
            return complex(text)
        case {"float": text}:
            return float(text)
        case {"ellipsis": True}:
            return ...
        case None | bool() | int() | float() | str():
            return data
    raise ValueError(f"{data!r} is not an argument")


def _decode_layout(data: dict[str, Any]) -> Layout:
    layout = Layout(**data)
    numbers = (layout.gap or 0, layout.offset, layout.expanded or 0)
    if layout.order not in ORDERS or any(type(n) is not int for n in numbers) or not 0 <= layout.offset <= 1024:
        raise ValueError(f"{data!r} is not a layout")
    return layout._replace(shares=layout.shares and _name(layout.shares))


def _decode_range(low: Any, high: Any, nonzero: Any) -> Range:
    return Range(low if type(low) is int else float(low), high if type(high) is int else float(high), bool(nonzero))


def _decode_tensor(data: dict[str, Any]) -> TensorSpec:
    shape, dtype = tuple(map(int, data["tensor"])), dtype_named(data["dtype"])
    if math.prod(shape) > MAX_ELEMENTS:
        raise ValueError(f"a saved tensor may have at most {MAX_ELEMENTS} elements, not {math.prod(shape)}")
    number = (bool, int, float, complex)[dtype.kind]
    flat = dtype.round(np.array([number(value) for value in data["values"]], dtype.holder))
    values = np.full(shape, flat[0]) if flat.size == 1 else flat.reshape(shape)
    within = _decode_range(*data["within"]) if "within" in data else None
    flags = {flag: data[flag] for flag in _FLAGS if flag in data}
    return TensorSpec(shape, dtype, values, _decode_layout(data.get("layout", {})), within, **flags)
