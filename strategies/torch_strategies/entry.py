"""A catalog entry: how to call an op, and what its documentation promises."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from .accuracy import ACCUMULATING, Accuracy
from .case import Case, TensorSpec, common_dtype
from .draw import Draw
from .dtype import ALL, DType, float32
from .value import Recipe

T = TypeVar("T")
Generator = Callable[[Draw], Case]
Option = Sequence[Any] | Callable[[Draw, Case], Any]


class Batch(NamedTuple):
    """Independent samples lie along `dims` of the named tensors, and along `out` (one, or one each) of the results.

    With `optional`, the op also takes a single sample without that dim.
    """

    dims: Mapping[str, int]
    out: int | tuple[int, ...] = 0
    optional: bool = False


def leading(*names: str, min_rank: int = 1, optional: bool = False) -> Callable[[Case], Batch | None]:
    """Samples lie along dim 0 of those of `names` that are present, if the first has `min_rank` dims."""

    def batch(case: Case) -> Batch | None:
        first = case.tensors[names[0]]
        present = {name: case.tensors[name] for name in names if name in case.tensors}
        if first.ndim < min_rank or any(spec.shape[:1] != first.shape[:1] for spec in present.values()):
            return None
        return Batch(dict.fromkeys(present, 0), 0, optional and first.ndim == min_rank)

    return batch


@dataclass(frozen=True, eq=False)
class Op:
    """One op or module. docs/extending.md explains each field."""

    name: str
    generate: Generator
    reference: Callable[..., Any] | None = None
    accuracy: Accuracy | Callable[[Case], Accuracy] = ACCUMULATING
    dtypes: Sequence[DType] = ALL
    kind: str = "op"
    family: str = ""
    # How it is called.
    template: str | Callable[[Case], str] = ""
    observe: str | Callable[[Case], str] = ""
    aliases: Sequence[str] = ()
    operator: str = ""
    self_argument: str = ""
    functional: Callable[[Case], str] | None = None
    loop: str | Callable[[Case], str] = ""
    objects: Mapping[str, Any] = field(default_factory=dict)
    # What it computes.
    operands: Sequence[str] = ()
    elementwise: bool = False
    int_to_float: bool | Callable[[Case], bool] = False
    promotes: Callable[[DType], DType] | None = None
    result: Callable[[DType], DType] | None = None
    returns: Callable[[Case], DType | Sequence[DType | None]] | None = None
    identity: str | Callable[[Case], str] = ""
    twin: "Op | None" = None
    precision: DType | None = None
    referee: Callable[..., Any] | None = None
    defaults: Callable[[DType], dict[str, Any]] | None = None
    batch: Callable[[Case], Batch | None] | None = None
    # What its documentation allows.
    random: bool | Callable[[Case], bool] = False
    finite_only: bool = False
    aliasing: bool = False
    mutates: Sequence[str] | Callable[[Case], Sequence[str]] = ()
    out_sets_dtype: bool = False
    host_result: bool = False
    refusals: Mapping[str, str] = field(default_factory=dict)
    exempt: Mapping[str, str] = field(default_factory=dict)
    exempt_when: Callable[[str, Case], str | None] | None = None
    traits: Callable[[Case], Mapping[str, Any]] | None = None
    undrawn: Mapping[str, str] = field(default_factory=dict)
    cost: float = 1.0

    def draw(self, draw: Draw) -> Case:
        case = self.generate(draw)
        case.op, case.dtype = self.name, draw.dtype
        return _sometimes_shared(draw, case) if draw.odd_layouts and not self.mutated(case) else case

    def is_random(self, case: Case) -> bool:
        return _for_case(self.random, case)

    def mutated(self, case: Case) -> list[str]:
        return [name for name in _for_case(self.mutates, case) if name in case.tensors] if self.mutates else []

    def accuracy_of(self, case: Case) -> Accuracy:
        return _for_case(self.accuracy, case)

    def compute_dtype(self, case: Case) -> DType | None:
        """What the op's operands promote to, if it has any."""
        if not self.operands:
            return None
        dtype = common_dtype(*map(case.arguments.get, self.operands))
        if self.promotes:
            return self.promotes(dtype)
        return float32 if not dtype.inexact and _for_case(self.int_to_float, case) else dtype


def _for_case(fact: T | Callable[[Case], T], case: Case) -> T:
    return fact(case) if callable(fact) else fact


def _sometimes_shared(draw: Draw, case: Case) -> Case:
    if len(case.tensors) < 2 or not draw.flag(0.08, "shared"):
        return case
    (first_name, first), *rest = case.tensors.items()
    for name, spec in rest:
        if interchangeable(first, spec):
            return case.with_tensors({name: replace(first, layout=first.layout._replace(shares=first_name))})
    return case


def interchangeable(a: TensorSpec, b: TensorSpec) -> bool:
    """Whether the call stays valid with `a`'s values in place of `b`'s."""

    def constraints(spec: TensorSpec) -> tuple[Any, ...]:
        sentinels = spec.values.sentinels if isinstance(spec.values, Recipe) else ()
        return spec.shape, spec.dtype, spec.within, spec.constant, spec.host, sentinels

    return not (a.fixed or b.fixed) and constraints(a) == constraints(b)


def with_options(generate: Generator, options: Mapping[str, Option]) -> Generator:
    """Add keyword arguments, each from a list of values or from a function of the case so far."""

    def generate_with_options(draw: Draw) -> Case:
        case = generate(draw)
        for name, option in options.items():
            case = case.options(**{name: option(draw, case) if callable(option) else draw.option(*option)})
        return case

    return generate_with_options if options else generate
