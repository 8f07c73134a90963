"""A case: one call of an op or module as plain data, with no tensor in it."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .dtype import Array, DType, result_type, scalar_dtype
from .layout import PLAIN, Layout, Shape
from .value import Range, Recipe, expand

SCALARS = (bool, int, float, complex)


@dataclass(eq=False)
class TensorSpec:
    """A tensor to be built. `values` is a recipe or a literal array.

    The other fields say what keeps the call valid: values stay `within` a range; `fixed` values are tied to each other
    and may not be edited, unless `scalable`, by a positive factor; `structure` ("hermitian", "lower", "upper",
    "lower real diagonal" or "upper real diagonal") is what a derivative's direction must keep;
    a `constant` takes no gradient; a `host` tensor stays on the CPU.
    """

    shape: Shape
    dtype: DType
    values: Recipe | Array
    layout: Layout = PLAIN
    within: Range | None = None
    fixed: bool = False
    scalable: bool = False
    structure: str = ""
    constant: bool = False
    host: bool = False

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def differentiable(self) -> bool:
        return self.dtype.inexact and not self.constant

    @cached_property
    def array(self) -> Array:
        """The values, in `dtype.holder`. Treat it as read-only."""
        stored = self.layout.stored_shape(self.shape)
        if isinstance(self.values, Recipe):
            values = expand(self.values, stored, self.dtype, self.within)
        else:
            values = self.values if stored == self.shape else self.values[tuple(map(slice, stored))]
        return values if stored == self.shape else np.broadcast_to(values, self.shape)

    @property
    def stored(self) -> Array:
        """The distinct elements: `array` without the repeats of an expanded dim."""
        return np.asarray(self.array[tuple(map(slice, self.layout.stored_shape(self.shape)))])

    def holding(self, values: Any, **changes: Any) -> "TensorSpec":
        """This tensor with literal `values`, whose shape it takes."""
        array = changes.get("dtype", self.dtype).round(values)
        return replace(self, shape=array.shape, values=array, **changes)

    def laid_out(self, layout: Layout) -> "TensorSpec":
        """The same values in another layout, which must not be expanded."""
        return replace(self, values=self.array, layout=layout)


@dataclass(frozen=True)
class Named:
    """A public constant or class of torch, such as `Named("torch.channels_last")`."""

    path: str


@dataclass(frozen=True)
class Built:
    """An object of torch.nn, or a placeholder of torch.ones or torch.zeros, such as `Built("torch.nn.Linear", (3, 4), {"bias": False})`."""

    path: str
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)


class _Omit:
    """An argument that is left at its default."""


OMIT: Any = _Omit()
DEVICE = Named("device")  # the device under test, for ops that take `device=`
GENERATOR = Named("generator")  # a seeded generator on that device


@dataclass(eq=False)
class Case:
    """`args` are passed by position and `kwargs` by name. Lists and tuples may hold tensors.

    A module's case also has constructor arguments (`init`), parameters and buffers (`state`) and a mode.
    The constructor takes `init` by name, except for a list called "args", which it takes by position.
    `setup` holds what a property chose on top, such as the layout of out=.
    """

    op: str = ""
    args: dict[str, Any] = field(default_factory=dict)
    kwargs: dict[str, Any] = field(default_factory=dict)
    init: dict[str, Any] = field(default_factory=dict)
    state: dict[str, TensorSpec] = field(default_factory=dict)
    training: bool | None = None
    setup: dict[str, Any] = field(default_factory=dict)
    dtype: DType | None = None

    def options(self, **kwargs: Any) -> "Case":
        """This case with more keyword arguments; `OMIT` ones are dropped."""
        return replace(self, kwargs=self.kwargs | without_omitted(kwargs))

    @cached_property
    def arguments(self) -> dict[str, Any]:
        return self.args | self.kwargs

    @cached_property
    def tensors(self) -> dict[str, TensorSpec]:
        """Every tensor by variable name: `weight`, or `tensors_0` for the first in the list `tensors`."""
        groups = (self.args, self.kwargs, self.state)
        return {name: spec for group in groups for key, value in group.items() for name, spec in _specs(key, value)}

    def map_tensors(self, change: Callable[[str, TensorSpec], Any]) -> "Case":
        def mapped(group: Mapping[str, Any]) -> dict[str, Any]:
            return {key: map_value(variable(key), value, change) for key, value in group.items()}

        return replace(self, args=mapped(self.args), kwargs=mapped(self.kwargs), state=mapped(self.state))

    def with_tensors(self, changed: Mapping[str, TensorSpec]) -> "Case":
        """This case with some tensors replaced. Sharing ends where two tensors no longer match."""
        tensors = self.tensors | dict(changed)

        def settled(name: str, _: TensorSpec) -> TensorSpec:
            spec = tensors[name]
            owner = tensors.get(spec.layout.shares)
            if owner is None or (name not in changed and spec.layout.shares not in changed):
                return spec
            same = owner.dtype is spec.dtype and np.array_equal(owner.array, spec.array, equal_nan=True)
            return replace(
                spec, layout=(owner.layout if same else spec.layout)._replace(shares=spec.layout.shares * same)
            )

        return self.map_tensors(settled)

    def with_argument(self, name: str, value: Any) -> "Case":
        if name in self.args:
            return replace(self, args=self.args | {name: value})
        return replace(self, kwargs=self.kwargs | {name: value})


def args(**positional: Any) -> Case:
    """Start a case from its positional arguments, named as in the op's documentation."""
    return Case(args=without_omitted(positional))


def without_omitted(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not OMIT}


def variable(key: str) -> str:
    """The variable name for an argument or a `state_dict` key."""
    name = key.replace(".", "_")
    return f"layer{name}" if name[0].isdigit() else name


def _specs(key: str, value: Any) -> Iterator[tuple[str, TensorSpec]]:
    if type(value) is TensorSpec:
        yield variable(key), value
    elif type(value) in (list, tuple):
        for index, item in enumerate(value):
            if type(item) is not int:
                yield from _specs(f"{key}_{index}", item)


def map_value(name: str, value: Any, change: Callable[[str, TensorSpec], Any]) -> Any:
    if type(value) is TensorSpec:
        return change(name, value)
    if type(value) in (list, tuple):
        return type(value)(map_value(f"{name}_{index}", item, change) for index, item in enumerate(value))
    return value


def common_dtype(*operands: Any) -> DType:
    """What tensors and Python scalars promote to together."""
    specs = [operand for operand in operands if isinstance(operand, TensorSpec)]
    return result_type(
        (spec.dtype for spec in specs if spec.shape),
        (spec.dtype for spec in specs if not spec.shape),
        (scalar_dtype(operand) for operand in operands if isinstance(operand, SCALARS)),
    )
