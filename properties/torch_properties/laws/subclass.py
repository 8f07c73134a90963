"""Composite compliance: with any subset of the tensors wrapped in a subclass, forward and backward give the plain result."""

import itertools
from dataclasses import replace

from torch_strategies.case import Case
from torch_strategies.draw import Draw
from torch_strategies.style import Style
from torch_strategies.torch_private import WRAPPER_SUBCLASS

from ._agree import agree, matches
from ._law import Law, Target
from ._paths import Backward, expected_gradients, sometimes_with_gradients, with_setup
from ._trial import Trial

EXHAUSTIVE, DRAWN = 4, 5


def prepare(draw: Draw, target: Target, case: Case) -> Case | None:
    if not case.tensors:
        return None
    picks = [
        draw.integer(1, 2 ** min(len(case.tensors), 30) - 1) for _ in range(DRAWN * (len(case.tensors) > EXHAUSTIVE))
    ]
    return with_setup(sometimes_with_gradients(draw, target, case), mode=draw.flag(0.3), picks=picks)


def _subsets(trial: Trial) -> list[list[str]]:
    names = [name for name, spec in trial.case.tensors.items() if not spec.host]
    picks = trial.setup["picks"] if len(names) > EXHAUSTIVE else sorted(range(1, 2 ** len(names)), key=int.bit_count)
    # What the op is documented to write into must be a subclass too, or the caller would be the one at fault.
    return [
        [n for bit, n in enumerate(names) if pick >> bit & 1 or n in trial.op.mutated(trial.case)] for pick in picks
    ]


def _stays_wrapped(trial: Trial, got: str, wrapped: list[str]) -> None:
    plain = [
        leaf for leaf in trial.leaves(got) if type(leaf.value) is trial.value("torch").Tensor and leaf.dtype.inexact
    ]
    free = [
        name
        for name in wrapped
        if (spec := trial.case.tensors[name]).differentiable and not (spec.fixed or spec.within)
    ]
    if not (plain and free) or trial.attempt(
        "shifted", trial.call({name: f"({name} + 1)" for name in free}), "the call"
    ):
        return
    for leaf in plain:
        if not matches(trial, f"shifted{leaf.path}", f"expected{leaf.path}"):
            message = "the result depends on a wrapped argument, but is a plain tensor"
            trial.require(f"isinstance({got}{leaf.path}, Wrapped)", "type of the result", message)


def check(trial: Trial) -> None:
    expected = trial.baseline("expected", trial.call())
    backward = Backward.of(trial, expected)
    has_gradients = expected_gradients(backward, expected)
    trial.do(WRAPPER_SUBCLASS, "Wrapped", "Mode", "unwrap")
    for name in trial.case.tensors:
        needs_grad = ".requires_grad_()" * (name in trial.setup.get("grad", ()))
        trial.run(f"{name}_wrapped", f"Wrapped({name}.detach()){needs_grad}", "wrapping")
    within = "with Mode():\n    " * trial.setup["mode"]
    for index, wrapped in zip(itertools.count(), _subsets(trial)):
        got, rename = f"got{index}", {name: f"{name}_wrapped" for name in wrapped}
        trial.do(f"{within}{got} = {trial.call(rename)}", got, check="the call on a subclass")
        agree(trial, f"unwrap({got})", expected, "the call on a subclass")
        _stays_wrapped(trial, got, wrapped)
        if has_gradients:
            parts = trial.leaves(got)
            kinds = [type(parts[place].value).__name__ for place in backward.incoming]
            incoming = [
                f"Wrapped({name})" if kind == "Wrapped" else name
                for name, kind in zip(backward.bind(), kinds, strict=True)
            ]
            trial.do(
                f"{within}grads{index} = {backward.source(got, rename, incoming)}",
                f"grads{index}",
                check="backward on a subclass",
            )
            agree(trial, f"unwrap(grads{index})", "expected_grads", "gradient on a subclass", gradient=True)


def _style(style: Style) -> Style:
    return replace(style.calm.small, odd_layouts=(0,))


LAW = Law("subclass", check, lambda op, has: "tensors" in has.features, prepare, style=_style, cost=6)
