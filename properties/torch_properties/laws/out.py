"""out= holds the functional result and is returned, whatever it held and however it is laid out."""

from typing import Any

import numpy as np

from torch_strategies.case import Case, TensorSpec
from torch_strategies.choices import weighted
from torch_strategies.draw import Draw
from torch_strategies.dtype import BOOL, COMPLEX, DType, float32, int64
from torch_strategies.layout import PLAIN, Layout
from torch_strategies.source import filler, literal

from ..compare.leaves import Leaf
from ._agree import agree, matches
from ._failure import Skipped
from ._law import Law, Target
from ._paths import with_setup
from ._trial import Trial

_MODES = weighted(
    ("poisoned", 3), ("strided", 7), ("empty", 3), ("wider", 2), ("lower", 1), ("input", 2), ("shifted", 1)
)


def prepare(draw: Draw, target: Target, case: Case) -> Case:
    # A random op may fill memory in any order, so only an out= like the functional result need get the same values.
    mode = "empty" if target.op.is_random(case) else draw.choice(_MODES)
    layout = draw.layout(expandable=False, chance=1.0)
    return with_setup(case, mode=mode, out=layout if mode == "strided" else PLAIN, pick=draw.integer(0, 5))


def _poisoned(shape: tuple[int, ...], dtype: DType, layout: Layout = PLAIN) -> TensorSpec:
    layout = layout._replace(conj=layout.conj and dtype.kind == COMPLEX, neg=layout.neg and dtype.inexact)
    return TensorSpec(shape, dtype, np.full(shape, filler(dtype), dtype.holder), layout)


def _holds_result(trial: Trial, parts: list[Leaf], specs: list[TensorSpec]) -> None:
    names = [trial.bind(f"out{index or ''}", spec) for index, spec in enumerate(specs)]
    out = names[0] if not parts[0].path else f"({', '.join(names)},)"
    strides = [trial.value(name).stride() for name in names]
    call = trial.bare_call(out=out)
    if trial.setup["mode"] != "strided":
        trial.run("returned", call, "the call with out=", writes=tuple(names))
    elif error := trial.attempt("returned", call, "the call with out=", writes=tuple(names)):
        if "contiguous" in str(error):
            raise Skipped("the op asks for a contiguous out=")
        trial.run("returned", call, "the call with out=", writes=tuple(names))
    for name, part in zip(names, parts, strict=True):
        # A list of outputs is filled, and nothing is returned.
        if trial.value("returned") is not None:
            trial.require(f"returned{part.path} is {name}", "returning out=", "out= is not what the call returns")
    agree(trial, trial.observed(out), trial.observed("expected"), "out=")
    for name, spec, stride in zip(names, specs, strides, strict=True):
        if trial.setup["mode"] == "strided" and spec.numel > 1:
            _keeps_its_memory(trial, name, spec, stride)


def _keeps_its_memory(trial: Trial, name: str, spec: TensorSpec, strides: tuple[int, ...]) -> None:
    long = [dim for dim, size in enumerate(spec.shape) if size > 1]
    kept = f"[{name}.stride(d) for d in {long}] == {[strides[dim] for dim in long]}"
    slots = spec.layout.placement(spec.shape)[1]
    if trial.require(kept, "strides of out=", "the call changes the strides of out=") and slots > spec.numel:
        trial.do(f"{name}.detach().fill_({literal(filler(spec.dtype))})", name)
        memory = f"{name}.as_strided(({slots},), (1,), 0)"
        untouched = f"{memory}.isnan()" if spec.dtype.inexact else f"({memory} == {filler(spec.dtype)})"
        trial.require(
            f"{untouched}.all()", "memory around out=", "the call writes to memory between the elements of out="
        )


def _wider(trial: Trial, part: Leaf) -> bool:
    wide = float32 if part.dtype.kind == BOOL else part.dtype.widest
    if wide is part.dtype or part.dtype.bits == wide.bits:
        return False
    trial.bind("out", _poisoned(part.shape, wide))
    if trial.attempt("returned", trial.bare_call(out="out"), "a wider out=", writes=("out",)):
        trial.comparisons += 1
        return True
    widened = {
        name: f"{name}.to({wide})" for name, spec in trial.case.tensors.items() if not (spec.within or spec.fixed)
    }
    extra: dict[str, Any] = {"dtype": repr(wide)} if trial.op.out_sets_dtype else {}
    computes_wide = trial.attempt("wide", trial.bare_call({} if extra else widened, **extra), "the call") is None
    if not (computes_wide and matches(trial, "out", "wide", same_dtype=False, precision=part.dtype)):
        agree(trial, "out", "expected", "a wider out=", same_dtype=False)
    return True


def _lower(trial: Trial, part: Leaf) -> bool:
    if not part.dtype.inexact or trial.op.out_sets_dtype or not part.value.numel():
        return False
    trial.bind("out", _poisoned(part.shape, part.dtype.real if part.dtype.kind == COMPLEX else int64))
    trial.refuses(trial.bare_call(out="out"), "an out= of a lower kind")
    return True


def _overlapping(trial: Trial, part: Leaf) -> bool:
    alike = [n for n, spec in trial.case.tensors.items() if (spec.shape, spec.dtype) == (part.shape, part.dtype)]
    if not alike or any(spec.layout.shares for spec in trial.case.tensors.values()):
        return False
    name = alike[trial.setup["pick"] % len(alike)]
    if trial.setup["mode"] == "input":
        trial.bind("out", trial.case.tensors[name].laid_out(trial.case.tensors[name].layout._replace(expanded=None)))
        rename = {name: "out"}
    else:
        trial.do(
            f"memory = torch.cat([{name}.reshape(-1), {name}.new_ones(1)])\nout = memory[1:].view({part.shape})",
            "memory",
            "out",
        )
        rename = {name: f"memory[:-1].view({part.shape})"}
    if trial.attempt("returned", trial.bare_call(rename, out="out"), "an out= that overlaps an input", writes=("out",)):
        trial.comparisons += 1
    else:
        agree(trial, "out", "expected", "an out= that overlaps an input")
    return True


_SPECIAL_MODES = {"wider": _wider, "lower": _lower, "input": _overlapping, "shifted": _overlapping}


def check(trial: Trial) -> None:
    parts, mode = trial.leaves(trial.baseline("expected", trial.bare_call())), trial.setup["mode"]
    if not parts:
        raise Skipped("the result is an empty list")
    simple = not parts[0].path and trial.observed("expected") == "expected"
    # torch says that it cannot write to more than one tensor with a lazy bit.
    layouts = {True: trial.setup["out"], False: trial.setup["out"]._replace(conj=False, neg=False)}
    if not (simple and mode in _SPECIAL_MODES and _SPECIAL_MODES[mode](trial, parts[0])):
        _holds_result(
            trial,
            parts,
            [_poisoned((0,) if mode == "empty" else p.shape, p.dtype, layouts[p is parts[0]]) for p in parts],
        )


LAW = Law("out", check, lambda op, has: "out" in has.features and not op.mutates, prepare)
