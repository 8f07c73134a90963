"""Comparing two results of a trial, and saying how they differ."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from torch_strategies.accuracy import Accuracy
from torch_strategies.case import SCALARS, TensorSpec
from torch_strategies.dtype import COMPLEX, INTEGER, Array, DType, float16, float32
from torch_strategies.source import literal
from torch_strategies.value import uniform

from ..compare.judge import Expectation, Verdict, identical, judge
from ..compare.leaves import Leaf, leaves
from ..compare.tolerance import Tolerance
from ._failure import Failed, Failure
from ._program import Step
from ._trial import Trial

Results = list[Array]


def nudged(values: Array, eps: float, seed: int, zero: float = 0.0, in_norm: bool = False) -> Array:
    """Each element moved by up to `eps` of its magnitude, in float64 or complex128. A zero counts as `zero` large."""
    noise = 2 * uniform(seed, values.size).reshape(values.shape) - 1
    if values.dtype.kind == "c":
        noise = noise + 1j * (2 * uniform(seed + 1, values.size).reshape(values.shape) - 1)
    wide = values.astype(noise.dtype)
    size = np.abs(wide).max((-2, -1), keepdims=True, initial=0) if in_norm and wide.ndim > 1 else np.abs(wide)
    moved = wide + noise * eps * np.where(wide == 0, zero, size)
    return np.where(np.isfinite(moved) & (moved != 0), moved, wide)


def moved(spec: TensorSpec, values: Array) -> TensorSpec:
    """`spec` with `values`, except where they would leave its range or overflow."""
    values = spec.dtype.round(values)
    valid = np.isfinite(values) & (spec.within.holds(values) if spec.within else True)
    return replace(spec, values=np.where(valid, values, spec.array))


class Nearby:
    """Results on inputs an ulp away, computed as they are asked for. `compute` takes a seed and the ulp."""

    def __init__(self, compute: Callable[[int, float], Results]) -> None:
        self._compute = compute
        self._results: list[Results | None] = []

    def of(self, index: int, shape: tuple[int, ...], count: int, eps: float) -> list[Array]:
        while len(self._results) < count:
            try:
                self._results.append(self._compute(1000 * (len(self._results) + 1), eps))
            except Exception:
                # Moving an input can take it out of the op's domain, and then it tells nothing about the spread.
                self._results.append(None)
        return [found[index] for found in self._results if found and index < len(found) and found[index].shape == shape]


def _as_computed(trial: Trial, spec: TensorSpec) -> TensorSpec:
    """An operand in the precision that it is promoted to, where its own would round a move away."""
    promoted, own = trial.op.compute_dtype(trial.case), spec.dtype
    if not (promoted and promoted.inexact):
        return spec
    coarser = own.eps > promoted.eps if own.inexact else own.kind == INTEGER and trial.op.elementwise
    return spec.holding(spec.array, dtype=promoted if own.kind == COMPLEX else promoted.real) if coarser else spec


def rerun_nearby(trial: Trial, expression: str, gradient: bool = False) -> Nearby:
    # Among tied elements the gradient may go to any, so ties of zeros and of expanded dims must come apart too.
    unties = gradient and not trial.op.elementwise

    def compute(seed: int, eps: float) -> Results:
        steps, seeds = trial.program.needed_for(expression), itertools.count(seed, 2)
        in_norm = trial.op.accuracy_of(trial.case).stable_in_norm

        def change(step: Step) -> TensorSpec:
            assert step.spec is not None
            spec = step.spec if gradient else _as_computed(trial, step.spec)
            if not spec.dtype.inexact:
                return spec
            spec = spec.laid_out(spec.layout._replace(expanded=None)) if unties else spec
            return moved(spec, nudged(spec.array, eps, next(seeds), 0.01 * unties, in_norm))

        return [leaf.array for leaf in leaves(trial.program.rerun(steps, expression, change))]

    return Nearby(compute)


def agree(
    trial: Trial,
    got: str,
    expected: str,
    check: str,
    *,
    gradient: bool = False,
    same_dtype: bool = True,
    accuracy: Accuracy | None = None,
    precision: DType | None = None,
) -> None:
    """Two expressions must have the same structure, shapes, dtypes and, within twice the bound, values.

    `precision` is a dtype that the computation passes through, although neither side has it.
    """
    ours, theirs = trial.leaves(got), trial.leaves(expected)
    if len(ours) != len(theirs):
        return wrong_structure(trial, got, check, len(ours), len(theirs))
    # A backward formula's cancellation shows only in the side that has it, so for gradients both are rerun.
    sides = [rerun_nearby(trial, side, gradient) for side in ((expected, got) if gradient else (expected,))]
    for index, (mine, other) in enumerate(zip(ours, theirs, strict=True)):
        source = expected + other.path
        if same_dtype and mine.is_tensor and mine.dtype is not other.dtype:
            wrong_dtype(trial, got + mine.path, source, check)
            continue
        comparison = Comparison(trial, got, mine, check, accuracy, gradient, (other.dtype, precision), paths=2)
        comparison.against(Expectation(other.array), sides, index, source, other.is_tensor)


def matches(trial: Trial, got: str, expected: str, **options: Any) -> bool:
    """Whether `agree` would hold."""
    recognise, trial.recognise = trial.recognise, None
    try:
        agree(trial, got, expected, "", **options)
    except Failed:
        return False
    finally:
        trial.recognise = recognise
    return True


def _same(got: str, expected: str) -> str:
    return f"assert {got} == {expected}, ({got}, {expected})"


def wrong_dtype(trial: Trial, got: str, expected: str, check: str) -> None:
    message = f"{check} has dtype {trial.value(got).dtype}, but should have {trial.value(expected).dtype}"
    trial.fail(Failure("mismatch", check, "dtype", message), _same(f"{got}.dtype", f"{expected}.dtype"))


def wrong_structure(trial: Trial, got: str, check: str, parts: int, due: int) -> None:
    failure = Failure("mismatch", check, "structure", f"{check} has {parts} parts, but should have {due}")
    count = "count = lambda r: sum(map(count, r)) if isinstance(r, (tuple, list)) else int(r is not None)"
    trial.fail(failure, f"{count}\n{_same(f'count({got})', str(due))}")


_SYMPTOMS = np.array(
    [
        ["finite", "finite against inf", "finite against nan"],
        ["finite against inf", "inf", "inf against nan"],
        ["finite against nan", "inf against nan", "nan"],
    ]
)


def _symptoms(got: Array, expected: Array) -> Array:
    """How each element is wrong, in words that are the same whichever side is."""
    ours, theirs = (np.where(np.isnan(side), 2, np.isinf(side)) for side in (got, expected))
    return np.where(identical(got, expected), "zero sign", _SYMPTOMS[ours, theirs])


class Comparison:
    """One leaf of the expression `got`, to be compared with what it should be."""

    def __init__(
        self,
        trial: Trial,
        got: str,
        leaf: Leaf,
        check: str,
        accuracy: Accuracy | None = None,
        gradient: bool = False,
        through: Sequence[DType | None] = (),
        paths: int = 1,
    ) -> None:
        self.trial, self.leaf, self.check, self.gradient, self.through, self.paths = (
            trial,
            leaf,
            check,
            gradient,
            through,
            paths,
        )
        self.source = got + leaf.path
        self.accuracy = accuracy or trial.op.accuracy_of(trial.case)

    @cached_property
    def got(self) -> Array:
        # Not sooner, because a result of a wrong shape may be too large to read.
        return self.leaf.array

    def against(
        self,
        expectation: Expectation,
        sides: Sequence[Nearby] = (),
        index: int = 0,
        source: str = "",
        is_tensor: bool = True,
    ) -> None:
        """`source` is the expression for the expected value, if the program has one."""
        trial, shape = self.trial, expectation.values.shape
        if self.leaf.shape != shape:
            message = f"{self.check} has shape {self.leaf.shape}, but should have {shape}"
            return trial.fail(
                Failure("mismatch", self.check, "shape", message), _same(f"{self.source}.shape", str(shape))
            )
        if (
            trial.device != "cpu"
            and self.leaf.is_tensor
            and not trial.op.host_result
            and not trial.on_device(self.source)
        ):
            return None
        expectation.nearby = lambda count: [side.of(index, shape, count, self._coarsest().eps) for side in sides]
        signed_zero = self.accuracy.signed_zero and not self.gradient

        def is_known(verdict: Verdict) -> bool:
            return trial.recognise is not None and trial.recognise(trial.case, self._failure(verdict))[1] is None

        verdict = judge(self.got, self.leaf.dtype, expectation, self._tolerance, signed_zero, is_known)
        trial.comparisons += verdict.informative
        if verdict.ratio:
            trial.ratios.append(verdict.ratio)
        if verdict.wrong is not None:
            failure = self._failure(verdict)
            trial.fail(failure, lambda unexplained: self._describe(failure, verdict, unexplained, source, is_tensor))

    def _involved(self) -> list[DType]:
        op, case = self.trial.op, self.trial.case
        promoted = op.compute_dtype(case)
        inputs = [promoted] if promoted and not self.gradient else [promoted, *(s.dtype for s in case.tensors.values())]
        options = [value for value in case.kwargs.values() if isinstance(value, DType)]
        return [
            d for d in (self.leaf.dtype, op.precision, *self.through, *inputs, *options) if d is not None and d.inexact
        ]

    def _coarsest(self) -> DType:
        return max(self._involved(), key=lambda dtype: dtype.eps, default=float32)

    def _operands(self) -> dict[str, Array]:
        arguments = self.trial.case.arguments
        scalars = {
            name: np.asarray(arguments[name])
            for name in self.trial.op.operands
            if isinstance(arguments.get(name), SCALARS)
        }
        return {name: spec.array for name, spec in self.trial.case.tensors.items()} | scalars

    def _pointwise(self) -> bool:
        shapes = [array.shape for array in self._operands().values()]
        return self.trial.op.elementwise and np.broadcast_shapes(*shapes) == self.got.shape

    def _tolerance(self) -> Tolerance | None:
        accuracy, case, pointwise = self.accuracy, self.trial.case, self._pointwise()
        promoted = self.trial.op.compute_dtype(case)
        integral = not self.leaf.dtype.inexact and not any(s.dtype.inexact for s in case.tensors.values())
        if not self.gradient and (accuracy.exact or (integral and not (promoted and promoted.inexact))):
            return None
        if self.gradient:
            # The incoming gradient is of order one, and a formula such as 1 - y * y is accurate relative to that.
            accuracy = accuracy.but(normwise=True, accumulates=not pointwise, floor=max(accuracy.floor, 1))
        named = self._operands()
        if self.gradient and accuracy.stable_in_norm:
            # A factor that does not scale with its matrix, such as Q, puts terms of one over its size into backward.
            sizes = [np.abs(a).max((-2, -1)).min() for a in named.values() if a.ndim > 1 and a.size]
            accuracy = accuracy.but(floor=max([accuracy.floor, *(1 / size for size in sizes if size > 0)]))
        if accuracy.accumulates and not any(spec.dtype.inexact for spec in case.tensors.values()):
            # An integer cannot move by an ulp, so no spread shows where the terms cancel.
            accuracy = accuracy.but(normwise=True)
        arrays = [
            np.where(a == -np.inf, 0, a) if self.gradient and name in accuracy.masks else a for name, a in named.items()
        ]
        sizes = [math.prod(np.broadcast_shapes(*(a.shape for a in arrays)))] if self.trial.op.elementwise else []
        per_output = max([array.size for array in arrays] + sizes, default=1) // max(self.got.size, 1)
        longest = 0 if self.trial.op.elementwise else max([n for array in arrays for n in array.shape], default=0)
        terms = max(1, per_output, longest, accuracy.terms(case) if accuracy.terms else 0)
        converted = any(isinstance(dtype, DType) and dtype.inexact for dtype in (promoted, *case.kwargs.values()))
        inputs = [array for array in arrays if array.dtype.kind in "fc" or converted]
        has_float16 = float16 in self._involved()
        return Tolerance(accuracy, self._coarsest(), terms, inputs, pointwise, self.gradient, self.paths, has_float16)

    def _failure(self, verdict: Verdict) -> Failure:
        wrong = verdict.wrong
        elements = {"got": self.got[wrong], "expected": np.asarray(verdict.expected)[wrong]}
        stored = self.leaf.dtype.round(elements["expected"])
        elements["symptom"] = _symptoms(elements["got"], stored)
        if self._pointwise():
            elements |= {
                name: np.broadcast_to(array, self.got.shape)[wrong] for name, array in self._operands().items()
            }
        return Failure("mismatch", self.check, "values", f"{self.check} has wrong values", elements=elements)

    def _describe(self, failure: Failure, verdict: Verdict, unexplained: Any, source: str, is_tensor: bool) -> str:
        """Complete `failure` from its clearest wrong element, and give the assertion that shows it."""
        assert verdict.wrong is not None
        got, expected = failure.elements["got"], failure.elements["expected"]
        allowed = np.broadcast_to(verdict.allowed, self.got.shape)[verdict.wrong]
        badness = np.nan_to_num(np.abs(got + 0.0 - expected) / (allowed + 1e-300), nan=np.inf, posinf=1e300)
        chosen = int(np.argmax(np.where(unexplained, badness, -1)))
        at = "".join(
            f"[{', '.join(map(str, row))}]" for row in np.argwhere(verdict.wrong)[chosen : chosen + 1] if len(row)
        )
        stored = self.leaf.dtype.round(expected[chosen]).item()
        mine, right, bound = got[chosen].item(), expected[chosen].item(), float(allowed[chosen])
        right = right if self.leaf.dtype.inexact and np.isfinite(stored) else stored
        failure.symptom = str(failure.elements["symptom"][chosen])
        failure.operands = {name: values[chosen] for name, values in failure.elements.items()}
        failure.got, failure.expected, failure.allowed = repr(mine), repr(right), f"{bound:.3g}"
        failure.message = (
            f"{self.check}{at and ' at ' + at} is {mine!r}, but should be {right!r}"
            + f" ± {bound:.2g}" * (bound > 0 and bool(np.isfinite(right)))
        )
        dense = ".to_dense()" * (self.leaf.is_tensor and "strided" not in str(self.leaf.value.layout))
        ours = f"{self.source}{dense}{at}.item()" if self.leaf.is_tensor else self.source
        theirs = (f"{source}{dense}{at}.item()" if is_tensor else source) if source else literal(right)
        # Two complex numbers can both be NaN and differ in their other part.
        if failure.symptom in ("zero sign", "nan"):
            condition = "str(actual) == str(correct)"
        else:
            bound = (
                max(bound, 32 * self.leaf.dtype.eps * max(abs(mine.real), abs(mine.imag)))
                if source and not np.isfinite(right) and np.isfinite(mine)
                else bound
            )
            close = (
                f"cmath.isclose(actual, correct, rel_tol=0, abs_tol={bound:.3g})"
                if 0 < bound < math.inf
                else "actual == correct"
            )
            both_nan = (mine != mine or right != right) if source else right != right
            condition = close + " or (actual != actual and correct != correct)" * both_nan
        return f'actual, correct = {ours}, {theirs}\nassert {condition}, f"got {{actual}}, expected {{correct}}"'
