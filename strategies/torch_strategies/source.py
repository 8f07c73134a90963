"""Cases as Python source. Tensors print bit for bit, with their strides, offset and lazy bits."""

import base64
import math
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .case import DEVICE, GENERATOR, Built, Case, Named, TensorSpec, variable
from .codec import period
from .dtype import Array, DType, float32
from .entry import Op
from .layout import Layout
from .torch_private import NEGATIVE_VIEW

LONGEST_LITERAL = 300


def filler(dtype: DType) -> Any:
    """What the unused slots of a strided tensor hold."""
    return math.nan if dtype.inexact else 77 if dtype.kind else True


def literal(value: Any, name: str = "", rename: Mapping[str, str] = {}, device: str = "cpu") -> str:
    """Source for an argument. A tensor is its variable, or what `rename` has for that."""
    kind = type(value)
    if kind is TensorSpec:
        return rename.get(name, name)
    if kind is float:
        return (
            repr(value)
            if math.isfinite(value)
            else {"nan": "math.nan", "inf": "math.inf"}.get(repr(value), "-math.inf")
        )
    if kind is complex:
        return f"complex({literal(value.real)}, {literal(value.imag)})"
    if kind is list or kind is tuple:
        items = ", ".join([literal(item, f"{name}_{index}", rename, device) for index, item in enumerate(value)])
        return f"[{items}]" if kind is list else f"({items},)" if len(value) == 1 else f"({items})"
    if kind is Built:
        return f"{value.path}({', '.join([*map(literal, value.args), *(f'{k}={literal(v)}' for k, v in value.kwargs.items())])})"
    if kind is Named and value == GENERATOR:
        return f"torch.Generator({'cpu' if device == 'meta' else device!r}).manual_seed(1)"
    if kind is Named:
        return repr(device) if value == DEVICE else str(value.path)
    return "..." if value is ... else repr(value)


def _shortest(values: Array, dtype: DType) -> Any:
    """Nested lists of the shortest decimals that round back to the same values."""
    if not dtype.inexact or dtype.real.bits == 64:
        return values.tolist()
    if values.dtype.kind == "c":
        return np.vectorize(complex, "D")(
            _shortest(values.real, dtype.real), _shortest(values.imag, dtype.real)
        ).tolist()
    short = values.astype(np.float64)
    for digits in range(9, 0, -1):
        rounded = np.array([float(f"{value:.{digits}g}") for value in values.ravel().tolist()]).reshape(values.shape)
        exact = (dtype.round(rounded) == values) & (dtype.round(float32.round(rounded)) == values)
        short = np.where(
            exact & (np.abs(rounded) <= dtype.max) & ((short % 1 != 0) | (abs(short) > 1e6)), rounded, short
        )
    return short.tolist()


def _dense(values: Array, dtype: DType) -> str:
    options = f", dtype={dtype}"
    if values.size == 0:
        return f"torch.zeros({values.shape}{options})"
    with np.errstate(all="ignore"):
        if values.size > 3 and (one := period(values.ravel())).size == 1:
            return f"torch.full({values.shape}, {literal(_shortest(one, dtype)[0])}{options})"
        if values.size <= LONGEST_LITERAL:
            return f"torch.tensor({literal(_shortest(values, dtype))}{options})"
    packed = base64.b64encode(zlib.compress(values.tobytes())).decode()
    raw = f"torch.frombuffer(bytearray(zlib.decompress(base64.b64decode({packed!r}))), dtype=torch.{values.dtype})"
    return f"{raw}.reshape({values.shape}).to({dtype}, copy=True)"


def tensor_source(spec: TensorSpec, device: str = "cpu") -> str:
    """An expression for the tensor that `build` makes."""
    layout, where = spec.layout, "" if device == "cpu" or spec.host else f".to({device!r})"
    shape = layout.stored_shape(spec.shape)
    values = spec.stored
    values = np.conj(values) if layout.conj else values
    text = _dense(np.asarray(np.negative(values) if layout.neg else values), spec.dtype) + where
    strides, slots = layout.placement(shape)
    if (strides, slots) != Layout().placement(shape):
        storage = f"torch.full(({slots},), {literal(filler(spec.dtype))}, dtype={spec.dtype}){where}"
        text = f"{storage}.as_strided({shape}, {strides}, {layout.offset}).copy_({text})"
    text += f".expand({spec.shape})" * (shape != spec.shape) + ".conj()" * layout.conj
    return NEGATIVE_VIEW.format(text) if layout.neg else text


def argument_sources(case: Case, rename: Mapping[str, str] = {}, device: str = "cpu") -> dict[str, str]:
    """Source for each argument. `rename` replaces tensors by variable name, and anything else by argument name."""
    return {name: rename.get(name) or literal(value, name, rename, device) for name, value in case.arguments.items()}


def module_source(op: Op, case: Case, **extra: str) -> str:
    """The expression that constructs a case's module."""
    init = {name: literal(value) for name, value in case.init.items()} | extra
    arguments = (f"*{value}" if name == "args" else f"{name}={value}" for name, value in init.items())
    return f"{op.name}({', '.join(arguments)})"


def call_source(
    op: Op, case: Case, rename: Mapping[str, str] = {}, device: str = "cpu", function: str = "", **extra: str
) -> str:
    """The call itself, through `function` if given (a leading dot makes it a method), with `extra` keywords.

    A module's call expects the module in the variable `module`.
    """
    sources = argument_sources(case, rename, device)
    positional = [sources[name] for name in case.args]
    keywords = {name: sources[name] for name in case.kwargs} | extra
    arguments = positional + [f"{name}={value}" for name, value in keywords.items()]
    template = op.template(case) if callable(op.template) else op.template
    state = ", ".join([f"{key!r}: {literal(spec, variable(key), rename)}" for key, spec in case.state.items()])
    if template and not function:
        module = f"(lambda *a, **k: torch.func.functional_call(module, {{{state}}}, a, k))" if state else "module"
        return template.format(**sources, arguments=", ".join(arguments), state=f"{{{state}}}", module=module)
    if op.kind == "module" and not function:
        if not state:
            return f"module({', '.join(arguments)})"
        named = ", {" + ", ".join([f"{name!r}: {value}" for name, value in keywords.items()]) + "}" if keywords else ""
        return f"torch.func.functional_call(module, {{{state}}}, ({', '.join(positional)},){named})"
    function = function or op.name
    if function.startswith(("torch.Tensor.", ".")):
        return f"{arguments[0]}.{function.rpartition('.')[2]}({', '.join(arguments[1:])})"
    return f"{function}({', '.join(arguments)})"


def observed_source(
    template: str | Callable[[Case], str], case: Case, result: str, rename: Mapping[str, str] = {}, device: str = "cpu"
) -> str:
    """`result` put through an op's `observe` or `identity`, in which it is `r`."""
    text = template(case) if callable(template) else template
    return f"(lambda r: {text.format(**argument_sources(case, rename, device))})({result})" if text else result
