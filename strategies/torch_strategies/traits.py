"""One vocabulary for describing a case: in coverage figures, in known bugs' conditions and in a finding's needs."""

import re
from typing import Any

import numpy as np

from .case import SCALARS, Case, Named, TensorSpec, variable
from .dtype import DType
from .layout import Layout
from .style import GRAIN
from .value import Recipe

ASPECTS = ("abs", "real", "imag", "nonzero", "dtype", "kind", "ndim", "numel", "layout", "len")
_SIZE = re.compile(r"size\[(-?\d)\]")


def largest(case: Case) -> int:
    return max([spec.numel for spec in case.tensors.values()], default=0)


def coverage(case: Case) -> set[str]:
    """The traits that the report counts, found without expanding any values."""
    specs = case.tensors.values()
    size = largest(case)
    found = {f"dtype {case.dtype.name}"} if case.dtype else set()
    found.add(
        "past the threading grain" if size > GRAIN else "16 or more elements" if size >= 16 else "under 16 elements"
    )
    for spec in specs:
        if spec.layout != Layout():
            found.update(f"layout {tag}" for tag in spec.layout.tags(spec.shape))
        if not spec.shape or 0 in spec.shape:
            found.add("empty" if spec.shape else "0-d")
        found.add(f"values {spec.values.distribution if isinstance(spec.values, Recipe) else 'constructed'}")
        if spec.dtype is not case.dtype and spec.within is None and not spec.fixed:
            found.add("mixed dtypes")
    if options := len(case.kwargs) + len(case.init):
        found.add("several options" if options > 1 else "one option")
    return found


def subjects(case: Case) -> dict[str, Any]:
    """Everything in a case that has a name."""
    state = {variable(key): spec for key, spec in case.state.items()}
    whole = {"dtype": case.dtype, "numel": largest(case), "training": case.training}
    named = case.setup | case.init | state | case.arguments | case.tensors
    return named | whole | ({"dtype_argument": named["dtype"]} if "dtype" in named else {})


def is_aspect(aspect: str) -> bool:
    return aspect in ASPECTS or bool(_SIZE.fullmatch(aspect))


def measure(subject: Any, aspect: str = "") -> Any:
    """One aspect of an argument: an array of numbers, a list of words, or a single value.

    With no aspect it is the argument's own value, or a tensor's elements.
    """
    spec = subject if isinstance(subject, TensorSpec) else None
    if aspect == "kind":
        return "tensor" if spec else "none" if subject is None else type(subject).__name__
    if aspect == "layout" or isinstance(subject, Layout):
        # A layout that a property chose has no shape yet, so describe it on one where every part shows.
        tags = spec.layout.tags(spec.shape) if spec else subject.tags((2, 2, 2, 2)) if type(subject) is Layout else []
        return tags or ["plain"]
    if aspect in ("dtype", "ndim", "numel"):
        return measure(getattr(spec, aspect)) if spec else None
    if aspect == "len":
        return len(subject) if isinstance(subject, list | tuple) else None
    if match := _SIZE.fullmatch(aspect):
        return spec.shape[int(match[1])] if spec and -spec.ndim <= int(match[1]) < spec.ndim else None
    if isinstance(subject, DType | Named):
        return str(subject.path if isinstance(subject, Named) else subject).removeprefix("torch.")
    values = spec.array if spec else subject
    if not aspect or not isinstance(values, (*SCALARS, np.ndarray)):
        return values
    numbers = np.asarray(values)
    if aspect == "nonzero":
        return numbers[numbers != 0]
    return getattr(np, aspect)(numbers.astype(np.result_type(numbers, np.float64)))
