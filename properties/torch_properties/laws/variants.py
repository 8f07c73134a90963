"""Function, method, operator and aliases agree, in values and in every input's gradient."""

from collections.abc import Iterator
from dataclasses import replace

from torch_strategies.case import Case
from torch_strategies.draw import Draw
from torch_strategies.source import argument_sources

from ._agree import agree
from ._forms import method_of, self_first, self_name
from ._law import Law, Target
from ._paths import Backward, agree_in_gradients, expected_gradients, sometimes_with_gradients
from ._trial import Trial


def _variants(trial: Trial) -> Iterator[tuple[str, str]]:
    op, case = trial.op, trial.case
    for alias in op.aliases:
        yield "the alias", trial.call(function=alias)
    if trial.target.has("method") and self_name(op, case):
        for method in filter(None, map(method_of, (op.name, *op.aliases))):
            if method == method_of(op.name) or hasattr(trial.value("torch").Tensor, method[1:]):
                yield "the method", trial.call(case=self_first(op, case), function=method)
    if op.operator and not case.kwargs:
        operands = [text if text.isidentifier() else f"({text})" for text in argument_sources(case).values()]
        yield "the operator", trial.observed(op.operator.format(*operands))


def check(trial: Trial) -> None:
    expected = trial.baseline("expected", trial.call())
    backward = Backward.of(trial, expected)
    has_gradients = expected_gradients(backward, expected)
    for index, (label, call) in enumerate(_variants(trial)):
        got = trial.run(f"got{index or ''}", call, label)
        agree(trial, got, expected, label)
        if has_gradients:
            agree_in_gradients(backward, got, label)


def prepare(draw: Draw, target: Target, case: Case) -> Case | None:
    op = target.op
    if op.operator and case.kwargs and draw.flag():
        # An operator takes no options.
        case = replace(case, kwargs={})
    if op.aliases or (op.operator and not case.kwargs) or (target.has("method") and self_name(op, case)):
        return sometimes_with_gradients(draw, target, case)
    return None


LAW = Law(
    "variants", check, lambda op, has: bool(op.aliases or op.operator or "method" in has.features), prepare, cost=1.5
)
