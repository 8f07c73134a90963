"""Reducing a concrete case: fewer dims and elements, plain layouts, default options and round values."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from torch_strategies.case import Case, TensorSpec, variable
from torch_strategies.codec import period
from torch_strategies.dtype import Array
from torch_strategies.layout import PLAIN, Layout

from .bench import SameFailure
from .shrink import weight

Candidates = Iterator[Case]
MOST_SINGLE_EDITS = 24


def simpler_layouts(layout: Layout) -> Iterator[Layout]:
    if layout != PLAIN:
        yield PLAIN
    for name, plain in PLAIN._asdict().items():
        if (simpler := layout._replace(**{name: plain})) not in (layout, PLAIN):
            yield simpler


def plainer_layouts(case: Case) -> Candidates:
    for name, spec in case.tensors.items():
        for layout in simpler_layouts(spec.layout):
            yield case.with_tensors({name: spec.laid_out(layout)})
    for name, value in case.setup.items():
        for layout in simpler_layouts(value) if isinstance(value, Layout) else ():
            yield replace(case, setup=case.setup | {name: layout})


def without(group: dict[str, Any], name: str) -> dict[str, Any]:
    return {key: value for key, value in group.items() if key != name}


def _fewer_options(case: Case) -> Candidates:
    if grad := case.setup.get("grad"):
        yield replace(case, setup={key: value for key, value in case.setup.items() if not key.startswith("grad")})
        for name in grad if len(grad) > 1 else ():
            yield replace(case, setup=case.setup | {"grad": tuple(other for other in grad if other != name)})
    for name in case.kwargs:
        fewer = replace(case, kwargs=without(case.kwargs, name))
        if all(not spec.layout.shares or spec.layout.shares in fewer.tensors for spec in fewer.tensors.values()):
            yield fewer
    # Constructor arguments decide which parameters there are, so only a module that has none can lose one here.
    for name in () if case.state else case.init:
        yield replace(case, init=without(case.init, name))


def _edited(case: Case, edits: dict[str, Array]) -> Candidates:
    """The case with new values, if that changes it and keeps it valid."""
    specs = case.tensors
    sharers = {name: edits[spec.layout.shares] for name, spec in specs.items() if spec.layout.shares in edits}
    changed = {name: specs[name].holding(values) for name, values in (sharers | edits).items()}
    if any(spec.shape != changed[name].shape for name in changed if (spec := specs[name]) in case.state.values()):
        return
    valid = all(
        not specs[n].fixed and (not s.within or s.within.holds(s.array).all() or s.shape != specs[n].shape)
        for n, s in changed.items()
    )
    if valid and any(
        s.shape != specs[n].shape or s.array.tobytes() != specs[n].array.tobytes() for n, s in changed.items()
    ):
        yield case.with_tensors(changed)


def _filled_with(case: Case, operands: dict[str, Any]) -> Candidates:
    edits = {name: np.full(spec.shape, operands[name]) for name, spec in case.tensors.items() if name in operands}
    yield from _edited(case, edits)


def _all_ones(case: Case) -> Candidates:
    yield from _edited(
        case,
        {variable(key): np.ones(spec.shape) for key, spec in case.state.items() if not (spec.fixed or spec.within)},
    )


def _along_any_dim(reshaped: Candidates) -> Candidates:
    for case in reshaped:
        yield case
        yield from (case.with_argument("dim", dim) for dim in (0, -1) if "dim" in case.arguments)


def _fewer_dims(case: Case, free: bool) -> Candidates:
    specs = case.tensors if free else {}
    deepest = max((spec.ndim for spec in specs.values()), default=0)
    if deepest > 1:
        yield from _along_any_dim(_edited(case, {name: s.array.ravel() for name, s in specs.items() if s.ndim}))
    for axis in range(-deepest, 0):
        short = {n: s.array.squeeze(axis) for n, s in specs.items() if s.ndim >= -axis and s.shape[axis] == 1}
        for edits in (short, *({name: values} for name, values in short.items() if len(short) > 1)):
            yield from _along_any_dim(_edited(case, edits))


def _groups_of_dims(case: Case) -> list[tuple[int, list[tuple[str, int]]]]:
    """Dims that may have to shrink together: all of one length, those that line up from the right, pairs, each alone."""
    dims = [
        (name, axis - s.ndim, size) for name, s in case.tensors.items() for axis, size in enumerate(s.shape) if size > 1
    ]
    groups = []
    for size in sorted({size for _, _, size in dims}, reverse=True):
        alike = [(name, axis) for name, axis, length in dims if length == size]
        lined_up = [[dim for dim in alike if dim[1] == axis] for _, axis in alike]
        pairs = [[a, b] for a in alike for b in alike if a < b] if len(alike) <= 5 else []
        for group in (alike, *lined_up, *pairs, *([dim] for dim in alike)):
            groups += [(size, group)] * ((size, group) not in groups)
    return groups


def _shorter(size: int) -> Iterator[Array]:
    """The indices left by cutting less and less off either end, and then by cutting pieces out of the middle."""
    every = np.arange(size)
    for cut in dict.fromkeys([size - 1, *(size >> shift for shift in range(1, size.bit_length()))]):
        yield from (every[:-cut], every[cut:])
    for count in dict.fromkeys([min(size - 2, 1), min(size - 2, 3), min(size - 2, 8)]):
        yield from (np.delete(every, piece) for piece in (np.array_split(every[1:-1], count) if count else ()))


def _fewer_elements(case: Case, free: bool) -> Candidates:
    groups = _groups_of_dims(case)
    bounds = {
        spec.within.high + gap
        for spec in case.tensors.values()
        if spec.within and not spec.dtype.inexact
        for gap in (0, 1)
    }
    for size, group in groups:
        # Cutting one of several equal dims, or one that indices point into, could make a call that is invalid but not refused.
        if not free and (
            # A module's constructor arguments fix sizes that only a replay of its choices can change.
            size in case.init.values()
            or size in bounds
            or (len(group) == 1 and any(n == size and len(other) > 1 for n, other in groups))
        ):
            continue
        for kept in _shorter(size):
            edits: dict[str, Array] = {}
            for name, axis in group:
                edits[name] = edits.get(name, case.tensors[name].array).take(kept, axis)
            yield from _edited(case, edits)


def _significant(values: Array, digits: int) -> Array:
    if values.dtype.kind == "c":
        return np.asarray(
            np.vectorize(complex, "D")(_significant(values.real, digits), _significant(values.imag, digits))
        )
    return np.array([float(f"{value:.{digits}g}") for value in values.ravel().tolist()]).reshape(values.shape)


def _ugliness(spec: TensorSpec) -> tuple[int, int]:
    flat = period(spec.array.ravel())
    lengths = (
        1 + (value != 1) if value in (0, 1) else 2 + len(f"{value:.6g}".replace(".", ""))
        for value in np.unique(flat)[:64].tolist()
    )
    return min(int((flat != 1).sum()), 10**6) * 4 + sum(lengths), flat.size


def _rounder(spec: TensorSpec) -> Iterator[Array]:
    values = spec.array
    yield from (np.full(spec.shape, constant) for constant in (1, 0, *np.unique(values)[[0, -1]]))
    if spec.dtype.inexact and values.size <= 4096:
        yield from (np.round(values), _significant(values, 1), _significant(values, 2), _significant(values, 3))
    flat = values.ravel()
    if 1 < period(flat).size <= MOST_SINGLE_EDITS:
        parts = [slice(place, place + 1) for place in range(flat.size)]
    else:
        odd = np.flatnonzero(flat != 1)
        parts = [
            slice(p[0], p[-1] + 1) for count in (2, 4, 8) for p in np.array_split(odd, count) if p.size and odd.size > 1
        ]
    for part in parts:
        for simple in (
            1,
            *([_significant(flat[part], 1)] if spec.dtype.inexact and flat.size <= MOST_SINGLE_EDITS else ()),
        ):
            edited = flat.copy()
            edited[part] = simple
            yield edited.reshape(spec.shape)


def _rounder_values(name: str) -> Callable[[Case], Candidates]:
    def candidates(case: Case) -> Candidates:
        spec = case.tensors.get(name)
        if spec is not None and spec.numel and not spec.fixed and not spec.layout.shares:
            for values in _rounder(spec):
                yield from (c for c in _edited(case, {name: values}) if _ugliness(c.tensors[name]) < _ugliness(spec))

    return candidates


def reduce_case(case: Case, fails: SameFailure) -> Case:
    # The shapes of several tensors are tied together, unless all that they have to do is broadcast.
    free = fails.bench.target.op.elementwise or (len(case.tensors) == 1 and not case.init)
    reshapes = [partial(edit, free=free) for edit in (_fewer_elements, _fewer_dims)]

    def exhaust(candidates: Callable[[Case], Candidates], at_most: int = 1000) -> None:
        nonlocal case
        for _ in range(at_most):
            better = None if fails.spent else next((c for c in candidates(case) if fails.spent or fails(c)), None)
            if better is None or fails.spent:
                return
            case = better

    with np.errstate(all="ignore"):
        case = case.map_tensors(lambda _, spec: spec.holding(spec.array))
        exhaust(lambda current: _filled_with(current, fails.failure.operands), 1)
        exhaust(_all_ones, 1)
        for lap in range(3):
            before = weight(case), sum(spec.ndim for spec in case.tensors.values())
            exhaust(plainer_layouts)
            exhaust(_fewer_options)
            for candidates in reshapes:
                exhaust(candidates)
            for name in case.tensors:
                exhaust(_rounder_values(name), 40)
            if before == (weight(case), sum(spec.ndim for spec in case.tensors.values())) and lap:
                break
    return case
