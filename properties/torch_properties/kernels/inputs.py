"""The inputs of a user's function: from a signature with its keywords, or from a Hypothesis strategy."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from torch_strategies.build import to_array
from torch_strategies.case import Case, Named, TensorSpec
from torch_strategies.catalog import unknown
from torch_strategies.choices import weighted
from torch_strategies.draw import Draw
from torch_strategies.dtype import INTEGER, DType, dtype_named, float32, int64
from torch_strategies.entry import Batch
from torch_strategies.layout import ORDERS, Layout
from torch_strategies.signature import LONGEST, Signature
from torch_strategies.style import DEFAULT, EQUAL, LONG, MEDIUM, SHORT, Style
from torch_strategies.value import Range, Recipe

from .callee import Callee

Bounds = tuple[float | None, float | None]
# What kernels meet in models: no NaN or +inf, unless asked for as sentinels.
_ROUGH = weighted(
    ("normal", 3), ("ties", 1), ("zeros", 1), ("scaled", 4), ("offset", 2), ("overflow", 1), ("masked", 3)
)
_CALM = DEFAULT.palettes[0]
STYLE = Style(
    weighted((SHORT, 7), (EQUAL, 1), (MEDIUM, 9), (LONG, 3)),
    (*[_CALM] * 4, *[_ROUGH] * 5, ("large",), ("small",), ("offset",)),
    calm_palettes=(_CALM, _CALM, _CALM, ("normal", "normal", "masked")),
)
POOL_SIZE, MOST_ELEMENTS = 100, 1 << 15


def _by_argument(keyword: str, given: Any, names: Mapping[str, str], everywhere: Sequence[str]) -> dict[str, Any]:
    """A keyword's value for each argument, from a dict by name or from one value for `everywhere`."""
    if not isinstance(given, Mapping):
        return {} if given is None else dict.fromkeys(everywhere, given)
    for name in given:
        if name not in names:
            raise ValueError(f"{keyword}: {unknown('argument', str(name), names)}")
    return {names[name]: value for name, value in given.items()}


def _range(keyword: str, bounds: Any, lowest: float = -math.inf) -> Range:
    if isinstance(bounds, Sequence) and len(bounds) == 2:
        bounds = (lowest if bounds[0] is None else bounds[0], math.inf if bounds[1] is None else bounds[1])
    if not (
        isinstance(bounds, Sequence)
        and len(bounds) == 2
        and all(isinstance(b, int | float) for b in bounds)
        and bounds[0] <= bounds[1]
    ):
        raise ValueError(f"{keyword}: {bounds!r} must be a pair (lowest, highest)")
    return Range(*bounds)


def _limits(sizes: Any) -> dict[str, tuple[int, int]]:
    if not isinstance(sizes, Mapping):
        raise TypeError(f"sizes must be a dict such as {{'d': (1, 64)}}, not {sizes!r}")
    limits = {}
    for name, size in sizes.items():
        low, high, _ = _range(f"sizes[{name!r}]", (size, size) if isinstance(size, int) else size, 0)
        if low < 0:
            raise ValueError(f"sizes: {name} cannot be negative")
        limits[name] = (int(low), int(min(high, LONGEST)))
    return limits


def _choices(options: Any) -> dict[str, list[Any]]:
    if not isinstance(options, Mapping) or not all(isinstance(v, list) and v for v in options.values()):
        raise TypeError(
            f"options must give a list for each keyword, as in {{'causal': [False, True]}}, not {options!r}"
        )
    choices = {name: _plain_data(values, "options") for name, values in options.items()}
    if tensors := Case(kwargs=choices).tensors:
        raise TypeError(f"options: {next(iter(tensors))} is a tensor; put it in the signature, as in 'bias: (d)'")
    return choices


def _typical(spec: TensorSpec, within: Range | None, seed: int) -> Range | None:
    """Where the ordinary values go, if not evenly over their range."""
    if not spec.dtype.inexact:
        # Bytes are quantised values, which use every bit.
        return Range(spec.dtype.min, spec.dtype.max) if within is None and spec.dtype.bits == 8 else None
    if within is None or within.high - within.low < 20 or seed % 5 == 0:
        return None
    # A range such as (-1e4, 1e4) is meant to cut off the extremes, and not to make every value large.
    return Range(within.low if within.low > -5 else -math.inf, within.high if within.high < 5 else math.inf)


class FromSignature:
    """`names` maps each argument's name in the function to its variable.

    `variants` are settings of the options that, between them, have every value of each.
    """

    def __init__(self, text: str, callee: Callee, sizes: Any, values: Any, sentinels: Any, options: Any) -> None:
        limits = _limits(sizes or {})
        self.signature = signature = Signature(text, limits, MOST_ELEMENTS)
        for name in set(limits) - set(signature.many):
            raise ValueError(f"sizes: {unknown('size', name, signature.many)}")
        self.options = _choices(options or {})
        self.variants = [{name: value} for name, table in self.options.items() for value in table[1:]]
        self.variants += [{name: table[-1] for name, table in self.options.items()}] * (len(self.options) > 1)
        own, self._by_keyword = callee.bind(
            [(p.name, p.labelled) for p in signature.parameters] + [(name, True) for name in self.options], self.options
        )
        self.names = {name: callee.variable(name, name in self._by_keyword) for name in own if name not in self.options}
        labels = {p.name: variable for p, variable in zip(signature.parameters, self.names.values(), strict=True)}
        self._order = [self.names.get(name, name) for name in callee.in_order(own)]
        signature.parameters = tuple(replace(p, name=labels[p.name]) for p in signature.parameters)
        tensors = [p for p in signature.parameters if p.is_tensor]
        floats = [p.name for p in tensors if not p.bounds and (p.dtype is None or p.dtype.inexact)]
        integers = [p.name for p in tensors if p.dtype and p.dtype.kind == INTEGER]
        ranges = _by_argument("values", values, labels | self.names, floats)
        self.ranges = {name: _range("values", bounds) for name, bounds in ranges.items()}
        # Bare sentinels are for the integer arguments, such as a target with an ignore index, if there are any.
        marks = _by_argument("sentinels", sentinels, labels | self.names, integers or floats)
        self.sentinels = {name: tuple(mark) if isinstance(mark, Sequence) else (mark,) for name, mark in marks.items()}
        if not all(isinstance(mark, int | float) for each in self.sentinels.values() for mark in each):
            raise TypeError(f"sentinels must be numbers, not {sentinels!r}")

    def __call__(self, draw: Draw) -> Case:
        drawn = self.signature(draw).args | {name: draw.choice(table) for name, table in self.options.items()}
        for name, value in drawn.items():
            if isinstance(value, TensorSpec) and isinstance(value.values, Recipe):
                within = self.ranges.get(name, value.within)
                typical = _typical(value, within, value.values.seed)
                recipe = value.values._replace(sentinels=self.sentinels.get(name, ()), typical=typical)
                drawn[name] = replace(value, values=recipe, within=within)
            elif name in self.ranges:
                drawn[name] = draw.scalar(int64 if type(value) is int else None, within=self.ranges[name])
        return Case(
            args={name: drawn[name] for name in self._order if name not in self._by_keyword},
            kwargs={name: drawn[name] for name in self._by_keyword},
        )

    def admits(self, case: Case) -> bool:
        return all(name in case.arguments for name in self._order) and self.signature.admits(case.arguments)

    def batch(self, case: Case) -> Batch | None:
        """The first dim of the first argument, in every argument that starts with the same name."""
        parameters = [p for p in self.signature.parameters if p.sizes]
        if not parameters or any(p.kind == "dim" for p in self.signature.parameters):
            return None
        lead = parameters[0].sizes[0]
        # A piece must be a valid input too.
        if (
            len(lead.names) != 1
            or lead.factor != 1
            or lead.plus
            or self.signature.limits.get(lead.names[0], (0,))[0] > 1
        ):
            return None
        (name,) = lead.names
        users = [p for p in parameters if any(name in size.names for size in p.sizes)]
        if any(name in p.bounding for p in self.signature.parameters) or not all(
            p.is_tensor and p.sizes[0] == lead and sum(name in size.names or size.many for size in p.sizes) == 1
            for p in users
        ):
            return None
        specs = [case.tensors[p.name] for p in users]
        ranks = {spec.ndim - len(p.sizes) + 1 for p, spec in zip(users, specs, strict=True)}
        if len(ranks) > 1 or min(ranks) < 1 or len({spec.shape[0] for spec in specs}) > 1:
            return None
        return Batch({p.name: 0 for p in users})


def _layout_of(tensor: torch.Tensor) -> Layout:
    """The layout with the tensor's strides, or failing that another one that is not contiguous."""
    shape, places = tuple(tensor.shape), (None, *range(tensor.ndim))
    long = [dim for dim, size in enumerate(shape) if size > 1]
    for gap, expanded, order in itertools.product(places, places, ORDERS):
        layout = Layout(order, gap, min(int(tensor.storage_offset()), 3), expanded, tensor.is_conj(), tensor.is_neg())
        strides = layout.placement(layout.stored_shape(shape))[0]
        if all(tensor.stride(dim) == (0 if dim == expanded else strides[dim]) for dim in long):
            return layout
    return Layout("reversed", -1)


def _plain_data(value: Any, origin: str = "the strategy") -> Any:
    if isinstance(value, torch.Tensor):
        # Only the strategy knows which values are valid, so they may not be edited.
        return TensorSpec(
            tuple(value.shape), dtype_named(value.dtype), to_array(value).copy(), _layout_of(value), fixed=True
        )
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(_plain_data(item, origin) for item in value)
    if isinstance(value, torch.dtype | torch.memory_format):
        return dtype_named(value) if isinstance(value, torch.dtype) else Named(str(value))
    if value is None or type(value) in (bool, int, float, complex, str, slice):
        return value
    raise TypeError(
        f"{origin} gave a {type(value).__name__}; it may give tensors, numbers, strings, dtypes, None and lists of them"
    )


class FromStrategy:
    """A pool of the strategy's examples, smallest first. An example is a tuple of arguments, a dict of them, or just one."""

    def __init__(self, strategy: st.SearchStrategy[Any], callee: Callee, run_seed: int) -> None:
        self._strategy, self._callee, self._seed = strategy, callee, run_seed
        self.names = {name: callee.variable(name) for name in callee.positional}
        self.variants: list[dict[str, Any]] = []
        self.pool: dict[DType, list[Case]] = {}
        examples: list[Case] = []
        self._search(lambda case: bool(examples.append(case)), [Phase.generate])  # type: ignore[func-returns-value]
        for case in sorted(examples, key=lambda case: sum(spec.numel or 1 << 30 for spec in case.tensors.values())):
            assert case.dtype is not None
            self.pool.setdefault(case.dtype, []).append(case)

    def _case(self, example: Any) -> Case:
        if isinstance(example, dict):
            case = Case(kwargs={name: _plain_data(value) for name, value in example.items()})
            for name in case.tensors:
                self._callee.variable(name, by_keyword=True)
        else:
            values = example if isinstance(example, tuple) else (example,)
            names = [*self.names.values(), *(f"arg{place}" for place in range(len(self.names), len(values)))]
            case = Case(args=dict(zip(names, map(_plain_data, values), strict=False)))
        dtypes = [spec.dtype for spec in case.tensors.values()]
        case.dtype = next((dtype for dtype in dtypes if dtype.inexact), dtypes[0] if dtypes else float32)
        return case

    def _search(self, fails: Callable[[Case], bool], phases: list[Phase]) -> Case | None:
        found: list[Case] = []

        class Found(Exception):
            pass

        quiet = {
            "database": None,
            "deadline": None,
            "suppress_health_check": list(HealthCheck),
            "report_multiple_bugs": False,
        }

        @settings(settings.get_profile("default"), max_examples=POOL_SIZE, phases=phases, **quiet)  # type: ignore[arg-type]
        @seed(self._seed)
        @given(self._strategy)
        def test(example: Any) -> None:
            if fails(case := self._case(example)):
                found.append(case)
                raise Found

        try:
            test()
        except Exception:
            if not found:
                raise
        return found[-1] if found else None

    def smallest(self, fails: Callable[[Case], bool]) -> Case | None:
        """Hypothesis's own shrinking, which keeps to what the strategy can give."""
        return self._search(fails, [Phase.generate, Phase.shrink])

    def __call__(self, draw: Draw) -> Case:
        cases = self.pool[draw.dtype]
        case = draw.source.pick(cases[: 1 + len(cases) // 2] if draw.style.ordinary else cases, "size")
        return replace(case, args=dict(case.args), state={}, setup={})

    def admits(self, case: Case) -> bool:
        return True

    def batch(self, case: Case) -> None:
        """Only the strategy knows whether a piece of an example is valid."""


Inputs = FromSignature | FromStrategy
