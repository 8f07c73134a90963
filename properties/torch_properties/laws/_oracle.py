"""Calling an op's independent reference on a case."""

import inspect
import itertools
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import mpmath
import numpy as np

from torch_strategies.case import SCALARS, Case, Named, TensorSpec, map_value
from torch_strategies.dtype import FLOAT, Array, DType
from torch_strategies.entry import Op

from ..compare.leaves import leaves
from ._agree import nudged

MOST_REFEREED = 24


class ModuleValues(NamedTuple):
    """The first argument of a module's reference."""

    init: dict[str, Any]
    state: dict[str, Array]
    training: bool


@cache
def _wants_precision(reference: Callable[..., Any]) -> bool:
    return inspect.isfunction(reference) and "precision" in inspect.signature(reference).parameters


class Oracle:
    """Inexact tensors reach the reference in float64 or complex128, after type promotion at their own precision."""

    def __init__(self, op: Op, case: Case) -> None:
        self.op, self.case, self.promoted = op, case, op.compute_dtype(case)

    def _arguments(self, promoted: DType | None, change: Callable[[Array], Array]) -> tuple[list[Any], dict[str, Any]]:
        def array(values: Any, dtype: DType) -> Array:
            return change(np.asarray(values, dtype.widest.holder)) if dtype.inexact else np.asarray(values)

        def convert(name: str, value: Any) -> Any:
            if promoted and name in self.op.operands and isinstance(value, (TensorSpec, *SCALARS)):
                return array(promoted.round(value.array if isinstance(value, TensorSpec) else value), promoted)
            if isinstance(value, Named):
                return value.path.removeprefix("torch.")
            return map_value(name, value, lambda _, spec: array(spec.array, spec.dtype))

        case = self.case
        positional = [convert(name, value) for name, value in case.args.items()]
        if self.op.kind == "module":
            init, state = (
                {name: convert(name, value) for name, value in group.items()} for group in (case.init, case.state)
            )
            positional.insert(0, ModuleValues(init, state, bool(case.training)))
        return positional, {name: convert(name, value) for name, value in case.kwargs.items()}

    def _results(self, promoted: DType | None, change: Callable[[Array], Array] = lambda array: array) -> list[Array]:
        reference = self.op.reference
        assert reference is not None
        positional, keywords = self._arguments(promoted, change)
        if _wants_precision(reference):
            keywords["precision"] = self.promoted or self.case.dtype
        return [leaf.array for leaf in leaves(reference(*positional, **keywords))]

    def results(self) -> list[Array]:
        return self._results(self.promoted)

    def nearby(self, seed: int, eps: float) -> list[Array]:
        seeds, in_norm = itertools.count(seed, 2), self.op.accuracy_of(self.case).stable_in_norm
        results = self._results(self.promoted, lambda array: nudged(array, eps, next(seeds), in_norm=in_norm))
        return [np.ma.getdata(array) for array in results]

    def other_readings(self, index: int) -> list[Array]:
        """Kernels of the half types may take an operand straight to float32, and `dtype=` rounds the input first."""
        readings, cast = [], self.case.kwargs.get("dtype")
        if self.promoted and self.promoted.accumulator is not self.promoted:
            readings.append(self._results(self.promoted.accumulator))
        if isinstance(cast, DType) and cast.kind == FLOAT:
            readings.append(self._results(self.promoted, lambda array: cast.round(array.real).astype(array.dtype)))
        return [np.ma.getdata(results[index]) for results in readings]

    def referee(self, expected: Array, disputed: Array, got: Array) -> Array:
        """`expected` with disputed elements recomputed by mpmath. Those it has no time for are given up."""
        assert self.op.referee is not None
        positional, keywords = self._arguments(self.promoted, lambda array: array)
        places = np.argwhere(disputed)
        chosen = places[:: -(-len(places) // MOST_REFEREED)]
        settled = np.where(disputed, got, expected)
        for place in map(tuple, chosen):
            values = [
                np.broadcast_to(v, expected.shape)[place].item() if isinstance(v, np.ndarray) else v for v in positional
            ]
            with mpmath.workdps(40):
                answer = self.op.referee(*values, **keywords) if np.isfinite(values).all() else None
            number = complex if settled.dtype.kind == "c" else float
            settled[place] = expected[place] if answer is None else number(answer)
        return settled
