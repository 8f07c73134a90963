"""The inputs of a user's function: from a signature with its keywords, or from a Hypothesis strategy."""

import itertools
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
from torch_strategies.dtype import DType, dtype_named, float32
from torch_strategies.entry import Batch
from torch_strategies.layout import ORDERS, Layout
from torch_strategies.signature import Signature
from torch_strategies.style import DEFAULT, EQUAL, LONG, MEDIUM, SHORT, Style
from torch_strategies.value import Range, Recipe

from .subject import safe_name

Bounds = tuple[float, float]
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
POOL_SIZE = 100


def _by_argument(keyword: str, given: Any, names: Mapping[str, str], everywhere: Sequence[str]) -> dict[str, Any]:
    """A keyword's value for each argument, from a dict by name or from one value for `everywhere`."""
    if not isinstance(given, Mapping):
        return {} if given is None else dict.fromkeys(everywhere, given)
    for name in given:
        if name not in names:
            raise ValueError(f"{keyword}: {unknown('argument', str(name), names)}")
    return {names[name]: value for name, value in given.items()}


def _range(keyword: str, bounds: Any) -> Range:
    if not (
        isinstance(bounds, Sequence)
        and len(bounds) == 2
        and all(isinstance(b, int | float) for b in bounds)
        and bounds[0] <= bounds[1]
    ):
        raise ValueError(f"{keyword}: {bounds!r} must be a pair (lowest, highest)")
    return Range(*bounds)


class FromSignature:
    """`names` maps each argument's name in the function to its variable."""

    def __init__(self, text: str, spelled: Sequence[str], taken: str, sizes: Any, values: Any, sentinels: Any) -> None:
        limits = {
            name: (size, size) if isinstance(size, int) else _range(f"sizes[{name!r}]", size)[:2]
            for name, size in (sizes or {}).items()
        }
        self.signature = signature = Signature(
            text, {name: (int(low), int(high)) for name, (low, high) in limits.items()}
        )
        single = {size.name for p in signature.parameters for size in p.sizes if size.name and not size.many}
        single |= {bound for p in signature.parameters for bound in p.bounds or () if isinstance(bound, str)}
        for name, (low, _) in limits.items():
            if name not in single or low < 0:
                raise ValueError(
                    f"sizes: {unknown('size', name, single) if name not in single else f'{name} cannot be negative'}"
                )
        own = [*spelled, *(parameter.name for parameter in signature.parameters[len(spelled) :])]
        self.names = {name: safe_name(name, [taken]) for name in own[: len(signature.parameters)]}
        labels = {p.name: variable for p, variable in zip(signature.parameters, self.names.values(), strict=True)}
        signature.parameters = tuple(replace(p, name=labels[p.name]) for p in signature.parameters)
        floats = [p.name for p in signature.parameters if p.kind in ("", "float") and not p.bounds]
        integers = [p.name for p in signature.parameters if p.kind.startswith(("int", "uint"))]
        ranges = _by_argument("values", values, labels | self.names, floats)
        self.ranges = {name: _range("values", bounds) for name, bounds in ranges.items()}
        # Bare sentinels are for the integer arguments, such as a target with an ignore index, if there are any.
        marks = _by_argument("sentinels", sentinels, labels | self.names, integers or floats)
        self.sentinels = {name: tuple(mark) if isinstance(mark, Sequence) else (mark,) for name, mark in marks.items()}

    def __call__(self, draw: Draw) -> Case:
        case = self.signature(draw)
        for name, value in case.args.items():
            if isinstance(value, TensorSpec) and isinstance(value.values, Recipe):
                recipe = value.values._replace(sentinels=self.sentinels.get(name, ()))
                case.args[name] = replace(value, values=recipe, within=self.ranges.get(name, value.within))
            elif name in self.ranges:
                case.args[name] = draw.scalar(within=self.ranges[name])
        return case

    def batch(self, case: Case) -> Batch | None:
        """The first dim of the first argument, in every argument that starts with the same name."""
        parameters = [p for p in self.signature.parameters if p.sizes]
        if not parameters or any(p.kind == "dim" for p in self.signature.parameters):
            return None
        lead = parameters[0].sizes[0]
        users = [p for p in parameters if any(size.name == lead.name for size in p.sizes)]
        specs = [case.tensors[p.name] for p in users]
        ranks = {spec.ndim - len(p.sizes) + 1 for p, spec in zip(users, specs, strict=True)}
        leads = all(
            p.sizes[0] == lead and sum(size.name == lead.name or size.many for size in p.sizes) == 1 for p in users
        )
        if not leads or len(ranks) > 1 or min(ranks) < 1 or len({spec.shape[0] for spec in specs}) > 1:
            return None
        return Batch({p.name: 0 for p in users})


def _layout_of(tensor: torch.Tensor) -> Layout:
    """The layout with the tensor's strides, or failing that another one that is not contiguous."""
    shape, places = tuple(tensor.shape), (None, *range(tensor.ndim))
    long = [dim for dim, size in enumerate(shape) if size > 1]
    for gap, expanded, order in itertools.product(places, places, ORDERS):
        layout = Layout(order, gap, min(tensor.storage_offset(), 3), expanded, tensor.is_conj(), tensor.is_neg())
        strides = layout.placement(layout.stored_shape(shape))[0]
        if all(tensor.stride(dim) == (0 if dim == expanded else strides[dim]) for dim in long):
            return layout
    return Layout("reversed", -1)


def _plain_data(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        # Only the strategy knows which values are valid, so they may not be edited.
        return TensorSpec(
            tuple(value.shape), dtype_named(value.dtype), to_array(value).copy(), _layout_of(value), fixed=True
        )
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(_plain_data, value))
    if isinstance(value, torch.dtype | torch.memory_format):
        return dtype_named(value) if isinstance(value, torch.dtype) else Named(str(value))
    if value is None or type(value) in (bool, int, float, complex, str, slice):
        return value
    raise TypeError(
        f"the strategy gave a {type(value).__name__}; it may give tensors, numbers, strings, dtypes, None and lists of them"
    )


class FromStrategy:
    """A pool of the strategy's examples, smallest first. An example is a tuple of arguments, a dict of them, or just one."""

    def __init__(self, strategy: st.SearchStrategy[Any], spelled: Sequence[str], taken: str, run_seed: int) -> None:
        self._strategy, self._spelled, self._taken, self._seed = strategy, spelled, taken, run_seed
        self.names = {name: safe_name(name, [taken]) for name in spelled}
        self.pool: dict[DType, list[Case]] = {}
        examples: list[Case] = []
        self._search(lambda case: bool(examples.append(case)), [Phase.generate])  # type: ignore[func-returns-value]
        for case in sorted(examples, key=lambda case: sum(spec.numel or 1 << 30 for spec in case.tensors.values())):
            assert case.dtype is not None
            self.pool.setdefault(case.dtype, []).append(case)

    def _case(self, example: Any) -> Case:
        if isinstance(example, dict):
            case = Case(kwargs={name: _plain_data(value) for name, value in example.items()})
            if clash := [name for name in case.tensors if safe_name(name) != name]:
                raise ValueError(
                    f"pass {clash[0]!r} by position: the properties use that name for a variable of their own"
                )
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


Inputs = FromSignature | FromStrategy
